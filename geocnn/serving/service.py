"""A run as a small HTTP service. It keeps no log of requests."""

from dataclasses import fields
from ipaddress import ip_address
from socket import socket
from typing import Any

import anyio
import msgspec
import polars as pl
import torch
import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import HTMLResponse

from geocnn import __version__, web
from geocnn.config import PredictOptions, ReadOptions, help_of, split_settings
from geocnn.errors import InputError
from geocnn.geotagger import Geotagger
from geocnn.io.formats.json_lines import DECODER, TOO_DEEP
from geocnn.io.posts import PostReader

MAX_BODY_BYTES = 32 << 20
MAX_POSTS = 10_000
MAX_EXPLAINED = 1000
MAX_ROWS = 200_000  # of an answer: posts x top

OPTIONS = {
    field.name: field for kind in (PredictOptions, ReadOptions) for field in fields(kind) if field.name != "skip_bad"
}
LISTS = ("keep", "column")
OPENAPI = {
    "parameters": [
        {
            "name": "keep",
            "in": "query",
            "description": "input fields to copy",
            "schema": {"type": "array", "items": {"type": "string"}},
        },
        *(
            {
                "name": name,
                "in": "query",
                "description": help_of(field),
                "schema": {"type": "string"} if name == "area" else msgspec.json.schema(field.type),
            }
            for name, field in OPTIONS.items()
        ),
    ],
    "requestBody": {
        "required": True,
        "content": {
            "application/json": {
                "schema": {},
                "example": [{"text": "Penguins at feeding time", "created_at": "2019-02-25T11:50:07Z"}],
            }
        },
    },
}


def _answer(tagger: Geotagger, body: bytes, options: dict[str, Any]) -> str:
    try:
        posts = DECODER.decode(body.decode())
    except RecursionError:
        raise HTTPException(400, TOO_DEEP) from None
    except ValueError as error:
        raise HTTPException(400, f"the body is not valid JSON: {error}") from None
    if isinstance(posts, dict) and "posts" in posts:  # options may stand beside the posts
        options |= {name: value for name, value in posts.items() if name not in ("posts", "cursor")}
        posts = posts["posts"]
    keep = options.pop("keep", [])
    if not isinstance(keep, list) or not all(isinstance(name, str) for name in keep):
        raise InputError("keep: expected a list of field names")
    if "skip_bad" in options:
        raise InputError("skip_bad: not offered here, as nothing would tell you what was skipped")
    reading, asked = split_settings(options, ReadOptions, PredictOptions)

    reader, chunks = PostReader(reading, keep, tagger.metadata.config.extra), []
    most = min(MAX_EXPLAINED if asked.explain else MAX_POSTS, MAX_ROWS // min(asked.top, tagger.landmarks.height))
    for chunk in reader.values(posts):
        chunks.append(chunk)
        if reader.rows > most:
            raise HTTPException(413, f"more than {most:,} posts, the limit with these options")
    return pl.concat(tagger.stream(reader, chunks, asked)).write_json()


def create_app(tagger: Geotagger) -> FastAPI:
    """The routes of docs/service.md, answered by `tagger`."""
    app = FastAPI(title="geocnn", version=__version__, redoc_url=None)
    about = {
        "model": tagger.metadata.name,
        "landmarks": tagger.landmarks.height,
        "timezone": tagger.metadata.timezone,
        "synthetic": tagger.metadata.synthetic,
        "calibrated": tagger.metadata.calibrated,
    }
    home = web.page("service", "geocnn", about | {"backdrop": web.backdrop(tagger.landmarks)})
    cores = anyio.CapacityLimiter(pl.thread_pool_size())  # more threads would add memory and no speed

    @app.post("/predict", openapi_extra=OPENAPI)
    async def predict(request: Request) -> Response:
        """Rank landmarks for one post or a list: strings, canonical records, or a platform's own JSON."""
        too_large, body = HTTPException(413, f"the body is larger than {MAX_BODY_BYTES >> 20} MB"), bytearray()
        if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise too_large
        async for piece in request.stream():
            body += piece
            if len(body) > MAX_BODY_BYTES:
                raise too_large
        query = request.query_params
        options = {name: query.getlist(name) if name in LISTS else query[name] for name in query}
        try:
            rows = await anyio.to_thread.run_sync(_answer, tagger, bytes(body), options, limiter=cores)
        except InputError as error:
            raise HTTPException(422, str(error).encode(errors="replace").decode()) from None
        return Response(rows, media_type="application/json")

    @app.get("/health")
    async def health() -> dict[str, Any]:
        return {"status": "ok", **about}

    @app.get("/", response_class=HTMLResponse, include_in_schema=False)
    async def page() -> str:
        return home

    return app


def serve(tagger: Geotagger, listener: socket) -> None:
    """Answer on a socket until interrupted."""
    torch.set_num_threads(1)  # requests share the cores instead
    tagger.predict("warm up", explain=True)
    app = create_app(tagger)
    if ip_address(host := listener.getsockname()[0]).is_loopback:  # or any web page could reach it, by DNS rebinding
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=["localhost", host, f"[{host}]"])
    uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="warning")).run([listener])
