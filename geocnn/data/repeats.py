"""Finding the posts that stand in the input twice, which would otherwise land on both sides of a split."""

import polars as pl

from geocnn.io.cells import ROUNDED

DISTINCTIVE_BYTES = 16  # shorter texts, such as "good morning", are written by many people


def repeated(posts: pl.DataFrame) -> pl.Series:
    """Whether each canonical post is a copy of another. Of some copies, the first that has a place is the original."""
    has_place = posts["lat"].is_not_null() | posts["landmark_id"].is_not_null()
    order = (~has_place).to_frame("unplaced").select(pl.arg_sort_by("unplaced", maintain_order=True)).to_series()
    identities = posts.select(by_id=_by_id(posts), by_content=_by_content())[order]
    is_copy = identities.select(pl.any_horizontal(pl.all().is_not_null() & ~pl.all().is_first_distinct())).to_series()
    return is_copy.clone().scatter(order, is_copy)


def _by_id(posts: pl.DataFrame) -> pl.Expr:
    if posts["id"].hash().n_unique() == posts.height:
        return pl.lit(None, pl.UInt64)
    # Different posts share an id that a spreadsheet has rounded, so there the author and time must agree too.
    rounded = pl.col("id").str.contains(rf"{ROUNDED}|^\d{{13,}}000$")
    return pl.struct("id", "text", pl.when(rounded).then(pl.col("user_id", "created_at", "lat"))).hash()


def _by_content() -> pl.Expr:
    """A hash of the user, time and text, and of the place if one of those is missing; null if that says too little."""
    text = pl.col("text").str.strip_chars()
    is_signed = pl.col("user_id").is_not_null() & pl.col("created_at").is_not_null()
    has_words = text != ""
    place = pl.when(~(is_signed & has_words)).then(pl.struct(pl.col("lat", "lon").round(3), "landmark_id").hash())
    is_distinctive = (has_words & pl.col("lat").is_not_null()) | (text.str.len_bytes() >= DISTINCTIVE_BYTES)
    return pl.when(is_signed | is_distinctive).then(pl.struct("user_id", "created_at", text, place=place).hash())
