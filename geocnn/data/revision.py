"""A run's list of landmarks, revised by a newer one."""

import logging
from typing import Any

import polars as pl

from geocnn import geo
from geocnn.config import ReadOptions
from geocnn.data.places import points_of, rows_of
from geocnn.errors import InputError
from geocnn.io.formats.values import paths_in
from geocnn.io.landmarks import read_landmarks

log = logging.getLogger(__name__)

SAME_PLACE_M = 100


def merged(known: pl.DataFrame, given: Any, reading: ReadOptions) -> pl.DataFrame:
    """The known landmarks keep their rows, and take any new name, category or position. New ones follow them."""
    numbers = [int(name) for name in known["id"] if name.isdecimal() and len(name) < 16]
    listed = read_landmarks(given, reading, first_number=max(numbers, default=0) + 1)
    listed = listed.with_columns(row=rows_of(listed["id"], known))
    _check_ids(known, listed.drop_nulls("row"), str(given) if paths_in(given) else "landmarks")
    listed = listed.with_columns(row=listed["row"].fill_null(_rows_by_place(known, listed)))

    again = listed.drop_nulls("row").unique("row", keep="first", maintain_order=True)
    revised = known.with_row_index("row").cast({"row": pl.Int64}).update(again.drop("id"), on="row").drop("row")
    new = listed.filter(pl.col("row").is_null()).drop("row")
    changed = revised.to_struct().ne_missing(known.to_struct()).sum()
    log.info(f"{new.height:>9,} new landmarks, and {changed:,} renamed, moved or recategorised")
    return pl.concat([revised, new])


def _check_ids(known: pl.DataFrame, again: pl.DataFrame, path: str) -> None:
    """An id under another name and at another place is that of a list which was numbered on its own."""
    before = known[again["row"]]
    is_far = pl.Series(geo.distance(points_of(again), points_of(before)) > SAME_PLACE_M)
    is_renamed = again["name"].str.to_lowercase().ne_missing(before["name"].str.to_lowercase())
    for landmark in again["id"].filter(is_far & is_renamed).head(1):
        raise InputError(
            f"{path}: the run has landmark {landmark!r} at another place; "
            "keep its name to move it, and give new landmarks new ids"
        )


def _rows_by_place(known: pl.DataFrame, listed: pl.DataFrame) -> pl.Series:
    """For each of `listed`, the known landmark that it is under another id, or null."""
    old = known.with_row_index("match").cast({"match": pl.Int64})
    new = listed.with_row_index("at").filter(pl.col("row").is_null())
    old = old.filter(~pl.col("match").is_in(listed["row"].drop_nulls().implode()))
    rows = pl.Series(dtype=pl.Int64).clear(listed.height)
    # Unchanged; then moved a little; and, in a list that gives most of the old one again, renamed on the spot.
    for columns in (["name", "lat", "lon"], ["name"], ["lat", "lon"]):
        if "name" not in columns and 2 * old.join(new, columns, "anti").height >= known.height:
            break
        pairs = new.select("at", *columns).join(old.select("match", *columns), columns, nulls_equal=len(columns) == 3)
        metres = geo.distance(points_of(listed[pairs["at"]]), points_of(known[pairs["match"]]))
        pairs = pairs.with_columns(metres=metres).filter(metres <= SAME_PLACE_M).sort("metres", "at", "match")
        pairs = pairs.unique("at", keep="first", maintain_order=True)
        pairs = pairs if len(columns) == 3 else pairs.unique("match", keep="first")
        rows.scatter(pairs["at"], pairs["match"])
        new, old = new.join(pairs, "at", "anti"), old.join(pairs, "match", "anti")
    return rows
