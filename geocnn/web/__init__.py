"""Self-contained pages. Data goes in as JSON and is only ever shown as text, never as markup."""

import json
from base64 import b64encode
from hashlib import sha256
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import polars as pl

HERE = Path(__file__).parent


def page(name: str, title: str, data: dict[str, Any]) -> str:
    """The page that the script `name` draws from `data`."""
    script = "\n".join((HERE / f"{part}.js").read_text("utf-8") for part in ("parts", "charts", "map", name))
    return Template((HERE / "page.html").read_text("utf-8")).substitute(
        title=title,
        style=(HERE / "page.css").read_text("utf-8"),
        data=json.dumps(data, default=lambda value: value.tolist(), separators=(",", ":")).replace("<", r"\u003c"),
        script=script,
        digest=b64encode(sha256(script.encode()).digest()).decode(),
    )


def backdrop(landmarks: pl.DataFrame) -> np.ndarray:
    """Every listed landmark, which draws the city's shape where there are no tiles."""
    return landmarks.select("lat", "lon").gather_every(1 + landmarks.height // 10_000).to_numpy().round(5)


def places(landmarks: pl.DataFrame) -> pl.DataFrame:
    return landmarks.select("id", pl.col("name").fill_null(pl.col("id")), "lat", "lon")
