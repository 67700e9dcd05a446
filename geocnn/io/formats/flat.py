"""Tables of one row a post, whatever their format, and the habits of the tools that write them."""

from collections.abc import Callable, Sequence

import polars as pl

from geocnn.io.names import plain_name
from geocnn.io.schema import Schema
from geocnn.io.source import LINE

CHUNK_ROWS = 30_000
FORMULA = r"('*[=+\-@\t\r])"  # a spreadsheet runs a cell that starts so, unless an apostrophe goes first
OfCells = Callable[[pl.Series], pl.Series]


def unguarded(table: pl.DataFrame) -> pl.DataFrame:
    """Take off the apostrophes that kept a spreadsheet from running cells."""
    return with_changed(
        table, lambda cells: cells.str.starts_with("'"), lambda cells: cells.str.replace(f"^'{FORMULA}", "$1")
    )


def with_changed(table: pl.DataFrame, is_due: OfCells, change: OfCells) -> pl.DataFrame:
    """With a slow `change` made to just those cells of text for which it `is_due`, which are few."""
    due = ((cells, is_due(cells).arg_true()) for cells in table.get_columns() if cells.dtype == pl.String)
    changed = [cells.clone().scatter(rows, change(cells[rows])) for cells, rows in due if len(rows)]
    return table.with_columns(changed) if changed else table


def canonical_names(table: pl.DataFrame, names: Sequence[str], schema: Schema) -> pl.DataFrame:
    """Rename the columns that `schema` knows. `names` are all that the file has, which tell its tool."""
    found = dict(schema.match(names))
    schema.note_unused(names, found.values())
    schema.found.read_as |= found
    if found.get("time") == found.get("created_at"):
        found.pop("time", None)
    columns = {column: table[name] for column, name in found.items()}
    if "referenced_tweets.retweeted.id" in names or {"author_id", "geo.coordinates.coordinates"} <= set(names):
        # twarc spells out line breaks
        columns["text"] = columns["text"].str.replace_many([r"\n", r"\r"], ["\n", "\r"])
    if {"status_id", "screen_name"} <= set(names):
        # rtweet puts an x before ids, and its lat_lng() falls back on the middle of a bounding box
        for column in columns.keys() & {"id", "user_id"}:
            columns[column] = columns[column].cast(pl.String).str.replace(r"^x(\d+)$", "$1")
        if "lon_lat" in columns:
            columns = {column: cells for column, cells in columns.items() if column not in ("lat", "lon")}
    if {"conversation_id", "tweet"} <= set(names) and "utc_offset" in columns:
        columns["collector_offset"] = columns.pop("utc_offset")  # twint's is that of the day on which it ran
    if not {"rawContent", "renderedContent", "sourceLabel"}.isdisjoint(names) and "place" in columns:
        columns["box"] = columns.pop("place")  # see points.py
    if schema.of_posts and plain_name(found.get("lon_lat", "")) == "coordinates" and "lon_lat" not in schema.renamed:
        columns["either_order"] = columns.pop("lon_lat")
    return pl.DataFrame([*(cells.alias(column) for column, cells in columns.items()), table[LINE]])
