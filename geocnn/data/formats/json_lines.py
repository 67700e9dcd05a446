"""One JSON record a line. Polars picks the fields of a uniform block; `records` reads whatever else."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce
from typing import Any

import polars as pl

from geocnn.data.formats.flat import canonical_names
from geocnn.data.formats.platforms import PLATFORMS, Platform, platform_of
from geocnn.data.formats.records import mapping, paths_of, read_records
from geocnn.data.schema import Schema
from geocnn.data.source import LINE, Source, count_lines, whole_lines

TOO_DEEP = "a record is nested deeper than the limit of about 1,000 levels"
DECODER = json.JSONDecoder(parse_int=str)  # ids of any length stay as written
SMALL_BYTES = 20_000  # below this, starting polars takes longer than parsing in Python
MARK_KEYS = {mark for platform in PLATFORMS for mark in platform.marks if "." not in mark}


def read_json_lines(blocks: Iterable[bytes], schema: Schema, source: Source) -> Iterator[pl.DataFrame]:
    for first, block in whole_lines(blocks, source):
        chunk = None
        if len(block) > SMALL_BYTES and schema.of_posts:
            with suppress(pl.exceptions.PolarsError):  # the plain reader will name the line
                chunk = _read_uniform(block, first, schema, source)
        if chunk is None:
            numbered = enumerate(block.split(b"\n"), first)
            chunk = read_records(_parse(numbered, source, block.endswith(b"\n")), schema, source)
        yield chunk


def _parse(lines: Iterable[tuple[int, bytes]], source: Source, finished: bool = True) -> Iterator[tuple[int, Any]]:
    for number, line in lines:
        try:
            if text := line.decode("utf-8-sig").strip():
                yield number, DECODER.decode(text.removesuffix(","))
        except RecursionError:
            source.reject(number, TOO_DEEP)
        except ValueError as error:
            if not finished and number > 1:
                source.cut_off()
            elif isinstance(error, json.JSONDecodeError):
                source.reject(number, f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})")
            else:
                source.reject(number, "the text is not UTF-8")


def _read_uniform(block: bytes, first: int, schema: Schema, source: Source) -> pl.DataFrame | None:
    """Read a block in bulk if it is flat, or mostly one platform's."""
    sample = _parse(
        enumerate(block[:SMALL_BYTES].split(b"\n")[:-1] or [block[: block.find(b"\n")]]),
        Source("", skip_bad=True),
    )
    platform = next(filter(None, (platform_of(record) for _, record in sample if isinstance(record, dict))), None)
    chunk = _pick_platform(block, platform, schema) if platform else _pick_flat(block, schema)
    if chunk is None:
        return None
    if chunk.height == count_lines(block) and not chunk["text"].has_nulls():
        return chunk.with_columns(pl.col(LINE) + first)
    lines = block.split(b"\n")
    filled = pl.Series([index for index, line in enumerate(lines) if line and not line.isspace()])
    if len(filled) != chunk.height:
        return None
    chunk = chunk.with_columns((filled + first).alias(LINE))
    odd = chunk["text"].is_null()
    others = read_records(_parse(((first + at, lines[at]) for at in filled.filter(odd)), source), schema, source)
    return pl.concat([chunk.filter(~odd), others], how="diagonal").sort(LINE, maintain_order=True)


def _pick_flat(block: bytes, schema: Schema) -> pl.DataFrame | None:
    types = pl.scan_ndjson(block, infer_schema_length=None).collect_schema()
    if any(kind.is_nested() for kind in types.values()) or schema.complaint(types) or MARK_KEYS & types.keys():
        return None
    if schema.match(types.keys() - schema.match(types).values()):
        return None  # a column goes by two names, and each record may use either
    cells = pl.read_ndjson(block, schema=dict.fromkeys(schema.match(types).values(), pl.String))
    cells = cells.with_columns(_mend_emoji(pl.all()), pl.int_range(pl.len()).alias(LINE))
    return canonical_names(cells, list(types), schema)


def _pick_platform(block: bytes, platform: Platform, schema: Schema) -> pl.DataFrame:
    """Rows that are not this platform's come back with no text."""
    columns = mapping(platform, schema)
    columns["text"] = pl.when(pl.coalesce(platform.marks).is_not_null()).then(_mend_emoji(columns["text"]))
    paths = {path: path.split(".") for path in paths_of(columns.values())}
    records = pl.read_ndjson(block, schema=_type_of(list(paths.values())).to_schema())
    cells = records.lazy().select(**{path: reduce(_step, steps[1:], pl.col(steps[0])) for path, steps in paths.items()})
    return cells.select(
        pl.int_range(pl.len()).alias(LINE),
        **{name: column.cast(pl.String) for name, column in columns.items()},
    ).collect(engine="in-memory")


def _mend_emoji(text: pl.Expr) -> pl.Expr:
    return text.str.replace_all("\0", "\ufffd", literal=True)  # polars reads half an emoji as NUL


def _step(value: pl.Expr, step: str) -> pl.Expr:
    return value.list.get(int(step), null_on_oob=True) if step.isdigit() else value.struct.field(step)


def _type_of(paths: list[list[str]]) -> Any:
    """The nested type that holds just these paths, so that other fields take no memory."""
    if not all(paths):
        return pl.String
    if paths[0][0].isdigit():
        return pl.List(_type_of([path[1:] for path in paths]))
    keys = dict.fromkeys(path[0] for path in paths)
    return pl.Struct({key: _type_of([path[1:] for path in paths if path[0] == key]) for key in keys})
