"""The social network around the posts. Every table is optional."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from geocnn.config import Reading
from geocnn.data.cells import Cells
from geocnn.data.formats.detect import read_cells
from geocnn.data.landmarks import index_of
from geocnn.data.posts import parse_chunks, unescaped
from geocnn.data.schema import LANDMARK, POST_TYPES, TEXT, TIME, USER, Schema
from geocnn.data.source import Source, find_files
from geocnn.data.times import Clock
from geocnn.errors import InputError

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
OPTIONAL = ("created_at", "network")


def _empty(name: str) -> pl.DataFrame:
    return pl.DataFrame(schema={column: POST_TYPES.get(column, pl.String) for column in TABLES[name]})


@dataclass(frozen=True)
class Network:
    """The tables by name, with `landmark`, a row of the list, in place of landmark_id."""

    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)

    def __getitem__(self, name: str) -> pl.DataFrame:
        return self.tables.get(
            name, _empty(name).with_columns(landmark=pl.lit(0, pl.Int64)).drop("landmark_id", strict=False)
        )

    def replacing(self, **tables: pl.DataFrame) -> "Network":
        return Network({**self.tables, **tables})

    @staticmethod
    def of(tables: Mapping[str, pl.DataFrame], landmarks: pl.DataFrame) -> "Network":
        placed = dict(tables)
        for name, table in tables.items():
            if "landmark_id" in table:
                table = table.with_columns(landmark=index_of(table["landmark_id"], landmarks))
                placed[name] = table.drop("landmark_id").drop_nulls("landmark")
            if table.height and not placed[name].height:
                raise InputError(
                    f"--{name}: no landmark_id is in the list of landmarks; the first is {table['landmark_id'][0]!r}"
                )
            unlisted = table.height - placed[name].height
            log.info(
                f"{placed[name].height:>9,} {name}"
                + f" ({unlisted:,} more at landmarks that are not in the list)" * bool(unlisted)
            )
        return Network(placed)


def read_tables(paths: Mapping[str, str | None], reading: Reading) -> dict[str, pl.DataFrame]:
    """Read each of TABLES that has a path."""
    tables = {}
    for name, columns in TABLES.items():
        if pattern := paths.get(name):
            schema = Schema(
                {column: ALIASES[column] for column in columns},
                tuple((column,) for column in columns if column not in OPTIONAL),
            )
            chunks = [_empty(name)]
            for source in (Source(path, reading.skip_bad) for path in find_files([pattern])):
                chunks += [
                    _parse(*chunk, columns)
                    for chunk in parse_chunks(read_cells(source, schema), source, schema, reading)
                ]
                for cause, rows in source.passed_over.items():
                    log.info(f"{rows:>9,} left out of {source.name}: {cause}")
            tables[name] = pl.concat(chunks)
    return tables


def _parse(cells: Cells, clock: Clock, columns: tuple[str, ...]) -> pl.DataFrame:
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
