"""Telling a field that describes a post's author from one that holds the post's own place.

Exporters use `location` for both. A model that read the second kind would score perfectly, and be of no use on
posts that have no geotag.
"""

import logging
from collections.abc import Iterable

import polars as pl

log = logging.getLogger(__name__)

FEWEST = 3  # values or users that must show a pattern


def leaking_fields(posts: pl.DataFrame, landmarks: pl.DataFrame, fields: Iterable[str]) -> list[str]:
    """Those of the `fields` that give away the `landmark` of these labelled posts. Each is logged with its cause."""
    found = []
    for field in fields:
        rows = posts.select("user_id", "landmark", value=pl.col(field).str.to_lowercase()).drop_nulls("value")
        if _names_the_landmark(rows, landmarks["name"]):
            cause = "it names each post's own landmark"
        elif _fixes_the_landmark(rows):
            cause = "each of its values belongs to one landmark"
        elif field == "user_location" and _moves_with_the_user(rows):
            cause = "it changes as a user goes from place to place"
        else:
            continue
        log.info(f"The model will not read {field}: {cause}, as a post's own place tag does.")
        found.append(field)
    return found


def _names_the_landmark(rows: pl.DataFrame, names: pl.Series) -> bool:
    rows = rows.with_columns(name=names.str.to_lowercase().gather(rows["landmark"]))
    named = rows.filter(pl.col("name").str.len_bytes() > 3, pl.col("value").str.contains(pl.col("name"), literal=True))
    return named["landmark"].n_unique() >= FEWEST and named.height > 0.3 * rows.height


def _fixes_the_landmark(rows: pl.DataFrame) -> bool:
    """Whether two people with one value are at one landmark far more often than any two people are."""
    rows = rows.filter(pl.col("user_id").is_null() | pl.struct(pl.all()).is_first_distinct())
    shared = rows.filter(pl.len().over("value") > 1)
    if shared["value"].n_unique() < FEWEST or shared["landmark"].n_unique() < FEWEST:
        return False
    agreeing = shared.select(((pl.len().over("value", "landmark") - 1) / (pl.len().over("value") - 1)).mean()).item()
    by_chance = shared.select((pl.len().over("landmark") / pl.len()).mean()).item()
    return agreeing - by_chance > 0.5 * (1 - by_chance)


def _moves_with_the_user(rows: pl.DataFrame) -> bool:
    users = rows.drop_nulls("user_id").group_by("user_id").agg(pl.col("landmark", "value").n_unique())
    travellers = users.filter(pl.col("landmark") > 1)
    return travellers.height >= FEWEST and (travellers["value"] > 1).sum() > travellers.height / 2
