"""One JSON record a line. DuckDB picks the fields of a block in bulk; `records` reads the lines that are left."""

import json
from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from geocnn.io.formats.flat import canonical_names
from geocnn.io.formats.platforms import PLATFORM_KEYS, Platform, platform_of
from geocnn.io.formats.records import checked, mapping, paths_of, read_records
from geocnn.io.schema import Schema
from geocnn.io.source import LINE, SMALL_BYTES, Source, whole_lines
from geocnn.threads import threaded_map

TOO_DEEP = "a record is nested deeper than the limit of about 1,000 levels"
DECODER = json.JSONDecoder(parse_int=lambda digits: int(digits) if len(digits) < 100 else digits)  # int() has a limit


def read_json_lines(blocks: Iterable[bytes], schema: Schema, source: Source) -> Iterator[pl.DataFrame]:
    """Chunks of cells from the blocks of a file."""
    source.block_factor = 4  # most of these bytes are fields that we ignore
    for chunk, left, finished in threaded_map(partial(_read_bulk, schema), whole_lines(blocks, source)):
        others = read_records(_parse(left, source, finished), schema, source)
        if chunk is None or not others.height:
            yield others if chunk is None else chunk
        else:
            yield pl.concat([chunk, others], how="diagonal").sort(LINE, maintain_order=True)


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


def _read_bulk(
    schema: Schema, numbered: tuple[int, bytes]
) -> tuple[pl.DataFrame | None, Iterable[tuple[int, bytes]], bool]:
    """The posts of the block's main platform, its other lines, and whether its last line is whole."""
    first, block = numbered
    finished, chunk = block.endswith(b"\n"), None
    lines = _lines(block) if len(block) > SMALL_BYTES and schema.of_posts and finished else None
    if lines is not None:
        start = enumerate(block[: block.index(b"\n", SMALL_BYTES)].split(b"\n"))
        sample = [record for _, record in _parse(start, Source("", skip_bad=True)) if isinstance(record, dict)]
        if platform := next(filter(None, map(platform_of, sample)), None):
            chunk = checked(_pick_platform(lines, platform, schema), platform, sample, schema)
        else:
            chunk = _pick_flat(lines, schema)
    if lines is None or chunk is None:
        return None, enumerate(block.split(b"\n"), first), finished
    odd = chunk["text"].is_null()
    left = [(first + at, lines[at].as_py().encode()) for at in odd.arg_true()]
    return chunk.with_columns(pl.col(LINE) + first).filter(~odd), left, finished


def _lines(block: bytes) -> pa.Array | None:
    """The lines, without a copy; None if they are not all UTF-8, or if one may be nested too deep."""
    content = np.frombuffer(block, np.uint8)
    pieces = ((start, content[start : start + (1 << 18)]) for start in range(0, len(content), 1 << 18))  # fit the cache
    marks = np.concatenate(
        [start + np.flatnonzero((piece == ord("\n")) | (piece | 32 == ord("{"))) for start, piece in pieces]
    )
    ends = np.flatnonzero(content[marks] == ord("\n"))
    lines = pa.LargeStringArray.from_buffers(
        len(ends), pa.py_buffer(np.append(0, marks[ends] + 1)), pa.py_buffer(block)
    )
    try:
        lines.validate(full=True)
    except pa.ArrowInvalid:
        return None
    return lines if np.diff(ends, prepend=0).max() < 900 else None


@cache
def _database() -> Any:
    import duckdb

    return duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})


def _select(lines: pa.Array, expression: str) -> pl.Series:
    with _database().cursor() as cursor:
        return pl.Series(cursor.from_arrow(pa.table({"line": lines})).select(expression).to_arrow_table()[0])


def _pick(lines: pa.Array, paths: dict[str, list[str]]) -> pl.DataFrame:
    """The value at each path, as text. A line that is not JSON has none."""
    pointers = (
        "/" + "/".join(step.replace("~", "~0").replace("/", "~1") for step in steps) for steps in paths.values()
    )
    quoted = ", ".join("'" + pointer.replace("'", "''") + "'" for pointer in pointers)
    values = _select(lines, f"try(json_extract_string(line, [{quoted}]))").list.to_array(len(paths))
    return values.arr.to_struct(list(paths)).struct.unnest().with_columns(pl.int_range(pl.len()).alias(LINE))


def _pick_platform(lines: pa.Array, platform: Platform, schema: Schema) -> pl.DataFrame:
    columns = mapping(platform, schema)
    columns["text"] = pl.when(pl.coalesce(platform.marks).is_not_null()).then(columns["text"])
    cells = _pick(lines, {path: path.split(".") for path in paths_of(columns.values())})
    return cells.select(LINE, **{name: column.cast(pl.String) for name, column in columns.items()})


def _pick_flat(lines: pa.Array, schema: Schema) -> pl.DataFrame | None:
    names = (
        _select(lines, "try(json_keys(line))")
        .explode(empty_as_null=False)
        .drop_nulls()
        .unique(maintain_order=True)
        .to_list()
    )
    found = schema.match(names)
    two_names = schema.match(set(names) - set(found.values()))  # of one column, and each record may use either
    if schema.complaint(names) or two_names or PLATFORM_KEYS & set(names) or schema.named.keys() - found.keys():
        return None
    return canonical_names(_pick(lines, {name: [name] for name in found.values()}), names, schema)
