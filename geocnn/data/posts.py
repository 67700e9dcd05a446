"""Posts, from files or from Python values, as the canonical table."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, tee
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from geocnn.config import Reading
from geocnn.data.cells import Cells, may_have
from geocnn.data.formats.detect import read_cells
from geocnn.data.formats.flat import CHUNK_ROWS, from_typed, unguarded
from geocnn.data.formats.records import read_listed, text_column
from geocnn.data.schema import KEPT, POST_TYPES, POSTS, Schema
from geocnn.data.source import LINE, Source, find_files
from geocnn.data.times import Clock
from geocnn.errors import InputError
from geocnn.threads import refuse_fork


def _canonical(cells: Cells, clock: Clock, schema: Schema) -> pl.DataFrame:
    text = cells.chunk["text"] if "text" in cells else cells.nulls()
    text = text.fill_null("") if text.has_nulls() else text
    is_repost = text.str.starts_with("RT @") if may_have(text, "^RT @") else pl.Series([False] * len(text))
    lat, lon = cells.point()
    source = cells.value("source")
    columns = {
        "id": cells.identifier("id"),
        "user_id": cells.user("user_id"),
        "created_at": clock.read(cells),
        "text": unescaped(text),
        "source": _app_name(source) if "source" in cells else source,
        "user_location": cells.profile_location("user_location"),
        "has_media": cells.flag("has_media"),
        "is_repost": is_repost | cells.flag("is_repost").fill_null(False) if "is_repost" in cells else is_repost,
        "lat": lat,
        "lon": lon,
        "landmark_id": cells.identifier("landmark_id"),
    }
    for name in schema.kept:
        if name in POST_TYPES:
            columns[KEPT + name] = _spelled(columns[name])
        else:
            columns[KEPT + name] = cells.chunk[KEPT + name].cast(pl.String) if KEPT + name in cells else cells.nulls()
    return cells.keep(columns)


def _spelled(cells: pl.Series) -> pl.Series:
    return cells.dt.to_string("%FT%TZ") if cells.dtype == pl.Datetime else cells.cast(pl.String)


def unescaped(text: pl.Series) -> pl.Series:
    """Twitter writes these three as entities, and most exports leave them in."""
    return (
        text.str.replace_many(["&amp;", "&lt;", "&gt;"], ["&", "<", ">"])
        if may_have(text, "&") and text.str.contains("&", literal=True).any()
        else text
    )


def _app_name(source: pl.Series) -> pl.Series:
    """Twitter wraps the app's name in a link. There are few apps, so each is unwrapped once."""
    if not (may_have(source, "^<") and source.str.starts_with("<").any()):
        return source
    links = source.unique()
    return source.replace_strict(links, links.str.replace_all("<[^>]*>", "").str.replace_all("&amp;", "&"))


def parse_chunks(
    chunks: Iterator[pl.DataFrame], source: Source, schema: Schema, reading: Reading
) -> Iterator[tuple[Cells, Clock]]:
    """Each chunk that has rows, with the clock that reads this file's times."""

    def ahead() -> Iterator[Cells]:
        nonlocal chunks
        if source.rereadable:  # reading twice keeps memory flat
            later = read_cells(Source(source.path, skip_bad=True), schema)
        else:
            chunks, later = tee(chunks)
        return (Cells(chunk, source) for chunk in later)

    clock = Clock(reading, ahead)
    while (chunk := next(chunks, None)) is not None:
        if chunk.height:
            yield Cells(chunk, source), clock


class PostReader:
    """Reads posts chunk by chunk, numbers those without an id, and counts what it passes over."""

    def __init__(self, reading: Reading | None = None, keep: Sequence[str] = ()) -> None:
        refuse_fork()
        self.reading = reading or Reading()
        self.schema = POSTS.asking(self.reading.column, keep)
        self.passed_over: Counter[str] = Counter()
        self.rows = 0
        self._unseen = dict(self.schema.named)

    def files(self, patterns: Iterable[str | Path]) -> Iterator[pl.DataFrame]:
        """Chunks from files, folders, globs, or `-` for standard input."""
        paths = find_files(patterns)
        for path in paths:
            source = self._source(path)
            for posts in self._parse(read_cells(source, self.schema), source):
                if source.has_header and len(paths) == 1:  # no need to read on
                    self.check_named(path)
                yield posts
        self.check_named(paths[0])

    def unnumbered(self, path: str) -> Iterator[pl.DataFrame]:
        """One file of many, for a worker that does not know how many rows come before it."""
        source = self._source(path)
        return self._parse(read_cells(source, self.schema), source, numbered=False)

    def _source(self, path: str) -> Source:
        return Source(path, self.reading.skip_bad, passed_over=self.passed_over)

    def values(self, posts: Any) -> Iterator[pl.DataFrame]:
        """Chunks from a string, a record, a list of either, or a pandas or polars DataFrame."""
        source = Source("posts", self.reading.skip_bad, "row", self.passed_over)
        yield from self._parse(_value_cells(posts, self.schema, source), source)
        self.check_named(source.path)

    def whole(self, chunks: Iterable[pl.DataFrame]) -> pl.DataFrame:
        return pl.concat([self.empty(), *chunks])

    def empty(self) -> pl.DataFrame:
        return pl.DataFrame(schema={**POST_TYPES, **{KEPT + name: pl.String for name in self.schema.kept}})

    def _parse(self, chunks: Iterator[pl.DataFrame], source: Source, numbered: bool = True) -> Iterator[pl.DataFrame]:
        for cells, clock in parse_chunks(chunks, source, self.schema, self.reading):
            for column in self._unseen.keys() & cells.chunk.columns:
                del self._unseen[column]
            posts = _canonical(cells, clock, self.schema)
            if numbered and posts["id"].has_nulls():
                numbers = pl.Series("id", np.arange(self.rows, self.rows + posts.height)).cast(pl.String)
                given = posts["id"]
                posts.replace_column(0, given.zip_with(given.is_not_null(), numbers) if "id" in cells else numbers)
            self.rows += posts.height
            yield posts

    def absorb(self, other: "PostReader") -> None:
        """Count in what a copy of this reader has read elsewhere."""
        self.rows += other.rows
        self.passed_over += other.passed_over
        self._unseen = {column: name for column, name in self._unseen.items() if column in other._unseen}

    def check_named(self, path: str) -> None:
        """Once all is read, every column that the user named must have come up."""
        for name in self._unseen.values() if self.rows else ():
            raise Source(path).error(f"no column is named {name!r}")


def _value_cells(posts: Any, schema: Schema, source: Source) -> Iterator[pl.DataFrame]:
    pandas = sys.modules.get("pandas")
    if isinstance(posts, pl.DataFrame) or (pandas and isinstance(posts, pandas.DataFrame)):
        names = {str(name): at for at, name in enumerate(posts.columns)}
        if complaint := schema.complaint(names):
            raise source.error(complaint)
        table = pl.DataFrame({name: _column(posts, names[name]) for name in schema.match(names).values()})
        for start in range(0, table.height, CHUNK_ROWS):
            yield from_typed(unguarded(table.slice(start, CHUNK_ROWS)), list(names), start, schema)
        return
    if isinstance(posts, bytes) or not isinstance(posts, Iterable):
        raise InputError(f"posts must be a text, a record, or a list or table of them, not {type(posts).__name__}")
    items, start = iter([posts] if isinstance(posts, str | Mapping) else posts), 0
    while batch := list(islice(items, CHUNK_ROWS)):
        if any(issubclass(kind, Mapping | list | tuple) for kind in set(map(type, batch))):
            yield read_listed(batch, start, schema, source)
        else:
            yield pl.DataFrame({"text": text_column(batch), LINE: np.arange(start, start + len(batch))})
        start += len(batch)


def _column(table: Any, at: int) -> pl.Series:
    if isinstance(table, pl.DataFrame):
        return table.to_series(at)
    column = table.iloc[:, at]
    if getattr(column.dtype, "tz", None):
        column = column.dt.tz_convert("UTC")
    return text_column(column.tolist()) if column.dtype.kind == "O" and column.dtype != "str" else pl.Series(column)
