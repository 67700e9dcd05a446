"""Reading the tables of the social network."""

import logging
from collections.abc import Mapping
from typing import Any

import polars as pl

from geocnn.config import ReadOptions
from geocnn.io.cells import Cells
from geocnn.io.formats.detect import read_cells
from geocnn.io.formats.values import paths_in, read_values
from geocnn.io.names import LANDMARK, TEXT, TIME, USER, looks_like
from geocnn.io.posts import parse_chunks, unescaped
from geocnn.io.schema import POST_TYPES, Schema
from geocnn.io.source import Source, find_files
from geocnn.io.times import TWITTER, TimeParser

log = logging.getLogger(__name__)

ALIASES = {
    "user_id": f"{USER} user1 source from",
    "landmark_id": f"{LANDMARK} placeid locationid spotid venue landmark",
    "created_at": f"{TIME} checkintime",
    "text": f"{TEXT} tip",
    "friend_id": "friendid friend user2 target to",
    "linked_user_id": "linkeduserid linkedid",
    "network": "network",
}
TABLES = {
    "checkins": ("user_id", "landmark_id", "created_at"),
    "tips": ("user_id", "landmark_id", "text"),
    "friends": ("user_id", "friend_id", "network"),
    "mayors": ("user_id", "landmark_id"),
    "anchors": ("user_id", "linked_user_id"),
}
NUMBER, TWITTER_TIME = r"-?\d+(\.\d+)?", TWITTER.pattern
HEADLESS = {  # the public files of Gowalla, Brightkite and Foursquare
    "checkins": {
        rf"\d+\t[\d-]{{10}}T[\d:]{{8}}Z\t{NUMBER}\t{NUMBER}\t\w+": "user_id created_at lat lon landmark_id",
        rf"\d+\t\w+\t\w+\t[^\t]*(\t{NUMBER}){{3}}\t{TWITTER_TIME}": (
            "user_id landmark_id kind category lat lon offset created_at"
        ),
        rf"\d+\t\w+\t{TWITTER_TIME}\t{NUMBER}": "user_id landmark_id created_at offset",
    },
    "friends": {r"\d+\t\d+": "user_id friend_id"},
}
OPTIONAL = ("created_at", "network")


def empty_table(name: str) -> pl.DataFrame:
    return pl.DataFrame(schema={column: POST_TYPES.get(column, pl.String) for column in TABLES[name]})


def read_tables(inputs: Mapping[str, Any], reading: ReadOptions) -> dict[str, pl.DataFrame]:
    """Read each of TABLES for which `inputs` has a path, a glob or a frame."""
    return {name: _read_table(name, inputs[name], reading) for name in TABLES if inputs.get(name) is not None}


def _read_table(name: str, given: Any, reading: ReadOptions) -> pl.DataFrame:
    columns, chunks = TABLES[name], [empty_table(name)]
    required = tuple((column,) for column in columns if column not in OPTIONAL)
    schema = Schema({column: ALIASES[column] for column in columns}, required, headless=HEADLESS.get(name, {}))
    paths = paths_in(given)
    for path in find_files(paths) if paths else [name]:
        source = Source(path, reading.skip_bad, "line" if paths else "row", reading.encoding)
        cells = read_cells(source, schema) if paths else read_values(given, schema, source)
        chunks += [_parse(*chunk, columns) for chunk in parse_chunks(cells, source, schema, reading)]
        for cause, rows in source.skipped.items():
            log.info(f"{rows:>9,} left out of {source.name}: {cause}")
        for cause, rows in source.missing.items():
            log.warning(f"{source.name}: {rows:,} rows {cause}.")
    for unused in sorted(schema.found.unused) if "created_at" in set(columns) - set(schema.found.read_as) else ():
        if looks_like("created_at", unused):
            log.warning(f"{name}: {unused} looks like a time, and is not read; to read it, rename it to created_at.")
    return pl.concat(chunks)


def _parse(cells: Cells, clock: TimeParser, columns: tuple[str, ...]) -> pl.DataFrame:
    parsed = {}
    for column in columns:
        if column == "created_at":
            parsed[column] = clock.read(cells)
        elif column == "text":
            parsed[column] = unescaped(cells.words(column).fill_null(""))
        elif column == "network":
            parsed[column] = network = cells.value(column).str.to_lowercase().fill_null("posts")
            cells.refuse(~network.is_in(["posts", "venues"]), network, "network is {}; expected posts or venues")
        else:
            parsed[column] = ids = cells.identifier(column)
            anonymous = column == "user_id" and "text" in columns  # a tip's words count without an author
            cells.refuse(ids.is_null() & (not anonymous), ids, f"{column} is missing")
            cells.refuse(
                ids.is_not_null() & cells.user(column).is_null(),
                ids,
                f"{column} is {{}}, as a spreadsheet has rounded it",
            )
    return cells.keep(parsed)
