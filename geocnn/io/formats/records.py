"""Records (parsed JSON, or dicts from Python) to cells, each by its own platform's mapping."""

import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from types import NoneType
from typing import Any

import numpy as np
import polars as pl

from geocnn.io.cells import nulls
from geocnn.io.formats.flat import canonical_names
from geocnn.io.formats.platforms import Platform, Record, has_path, is_flat, is_notice, lookup, platform_of, unwrap
from geocnn.io.schema import Schema
from geocnn.io.source import LINE, Source


def cell(value: Any) -> str | None:
    """Any value as text. Half of an emoji, left where a text was truncated, becomes U+FFFD."""
    if type(value) is str and value.isascii():
        return value
    text = (
        json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str, skipkeys=True)
        if isinstance(value, dict | list | bool)
        else str(value)
    )
    if value is None or (not isinstance(value, str) and text in ("nan", "NaT", "<NA>")):
        return None
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def text_column(values: list[Any], name: str = "") -> pl.Series:
    """Any values as cells."""
    kinds = set(map(type, values))
    if kinds == {NoneType}:
        return nulls(pl.String, len(values)).alias(name)
    if all(issubclass(kind, str | NoneType) for kind in kinds):
        with suppress(UnicodeError):
            return pl.Series(name, values, pl.String)
    return pl.Series(name, [value if value is None else cell(value) for value in values], pl.String)


def mapping(platform: Platform, schema: Schema) -> dict[str, pl.Expr]:
    """The platform's columns, with those that the user named by their paths."""
    return {**platform.columns, **{column: pl.col(path) for column, path in schema.named.items()}}


def checked(chunk: pl.DataFrame, platform: Platform, records: list[Record], schema: Schema) -> pl.DataFrame:
    """A platform's chunk without each column that the user named and none of its `records` has, which is an error."""
    if schema.unused is not None and not schema.unused:
        schema.note_unused(_text_paths(records[0]), paths_of(mapping(platform, schema).values()))
    empty = [column for column in schema.named if column != "text" and chunk[column].is_null().all()]
    return chunk.drop(name for name in empty if not any(has_path(record, schema.named[name]) for record in records))


def _text_paths(record: Record) -> list[str]:
    """The paths of the texts in a record, and in the records directly below it."""
    below = {
        f"{key}.{name}": each
        for key, inner in record.items()
        if isinstance(inner, dict)
        for name, each in inner.items()
    }
    return [path for path, value in (record | below).items() if isinstance(value, str)]


def paths_of(columns: Iterable[pl.Expr]) -> set[str]:
    """The paths into a record that these expressions read."""
    return {path for column in columns for path in column.meta.root_names()}


def _pick(records: list[Record], paths: Iterable[str]) -> pl.DataFrame:
    columns = []
    for path in paths:
        steps = path.split(".")
        values = [record[path] if path in record else lookup(record, steps) for record in records]
        columns.append(text_column(values, path))
    return pl.DataFrame(columns)


def _flat(records: list[Record], lines: list[int] | np.ndarray, names: tuple[str, ...], schema: Schema) -> pl.DataFrame:
    cells = _pick(records, set(schema.match(names).values()))
    return canonical_names(cells.hstack([pl.Series(LINE, lines)]), names, schema)


def read_listed(records: list[Any], first: int, schema: Schema, source: Source) -> pl.DataFrame:
    """One chunk, from records that are numbered on from `first`. If all are flat and alike, none is looked into."""
    if set(map(type, records)) == {dict} and len(layouts := set(map(tuple, records))) == 1:
        names = layouts.pop()
        named = set(map(type, names)) == {str} and {*schema.named.values()} <= {*names}
        if named and is_flat(names) and not schema.complaint(names):
            return _flat(records, np.arange(first, first + len(records)), names, schema)
    records = [{"text": item} if item is None or isinstance(item, str) else item for item in records]
    return read_records(enumerate(records, first), schema, source)


def read_records(numbered: Iterable[tuple[int, Any]], schema: Schema, source: Source) -> pl.DataFrame:
    """One chunk, from records with their line numbers."""
    groups: dict[Platform | tuple[str, ...], list[tuple[int, int, Record]]] = defaultdict(list)
    complaints: dict[tuple[str, ...], str | None] = {}
    posts = (
        (line, post) for line, outer in numbered for post in (unwrap(outer) if isinstance(outer, dict) else [outer])
    )
    for order, (line, record) in enumerate(posts):
        if not isinstance(record, dict):
            source.reject(line, f"expected a record with named fields, found {repr(record)[:30]}")
        elif schema.of_posts and (platform := platform_of(record)):
            groups[platform].append((order, line, record))
        else:
            nested = (path for path in schema.named.values() if "." in path and has_path(record, path))
            names = (*map(str, record), *nested)
            if names not in complaints:
                complaints[names] = schema.complaint(names)
            if not (complaint := complaints[names]):
                groups[names].append((order, line, record))
            elif is_notice(record):
                source.skipped["not a post"] += 1
            else:
                source.reject(line, complaint)
    chunks, orders = [], []
    for kind, members in groups.items():
        order_, lines, records = map(list, zip(*members, strict=True))
        if isinstance(kind, Platform):
            columns = mapping(kind, schema)
            chunk = _pick(records, paths_of(columns.values())).select(**columns).cast(pl.String)
            chunks.append(checked(chunk.with_columns(pl.Series(LINE, lines)), kind, records, schema))
        else:
            chunks.append(_flat(records, lines, kind, schema))
        orders += order_
    if len(chunks) < 2:
        return chunks[0] if chunks else pl.DataFrame(schema={LINE: pl.Int64})
    return pl.concat(chunks, how="diagonal")[pl.Series(orders).arg_sort()]
