"""Cao et al.'s labels: a post belongs to a venue close by whose name it mentions."""

import numpy as np
import polars as pl

from geocnn.data.places import points_of
from geocnn.text.normalize import plain_words

RADIUS_DEGREES = 0.0008


def _content_words(texts: pl.Series) -> pl.Series:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    words = plain_words(texts).str.extract_all(r"\p{Han}|[\w--\p{Han}]+")
    return words.list.eval(pl.element().filter(~pl.element().is_in(list(ENGLISH_STOP_WORDS)))).list.unique()


def named_venues(posts: pl.DataFrame, landmarks: pl.DataFrame) -> pl.Series:
    """For each post, a venue in reach with half its name or more in the text: the best named, then the nearest."""
    from scipy.spatial import KDTree

    near = KDTree(points_of(posts)).sparse_distance_matrix(
        KDTree(points_of(landmarks)), RADIUS_DEGREES, output_type="ndarray"
    )
    pairs = pl.DataFrame(
        {name: np.ascontiguousarray(near[key]) for name, key in (("post", "i"), ("venue", "j"), ("degrees", "v"))}
    )
    name, text = (
        _content_words(landmarks["name"]).gather(pairs["venue"]),
        _content_words(posts["text"]).gather(pairs["post"]),
    )
    pairs = pairs.with_columns(share=(name.list.set_intersection(text).list.len() / name.list.len()).fill_nan(0))
    best = pairs.filter(pl.col("share") >= 0.5).sort(-pl.col("share"), "degrees", "venue").unique("post", keep="first")
    return pl.Series(dtype=pl.Int64).clear(posts.height).scatter(best["post"], best["venue"])
