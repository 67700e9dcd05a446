"""Labels by name: a post belongs to a venue close by that its text (Cao et al.) or its venue tag names."""

import numpy as np
import polars as pl

from geocnn import geo
from geocnn.data.gazetteer import Gazetteer, sureness
from geocnn.data.places import points_of
from geocnn.data.venue_tags import tagged_name
from geocnn.text.normalize import plain_words
from geocnn.text.phrases import Words

RADIUS_DEGREES = 0.0008
TAG_REACH_M = 300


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


def tagged_venues(posts: pl.DataFrame, landmarks: pl.DataFrame) -> pl.Series:
    """For each post, a landmark within TAG_REACH_M that its venue tag names: the best named, then the nearest."""
    found = pl.Series(dtype=pl.Int64).clear(posts.height)
    tags = posts.select("lat", "lon", tag=tagged_name(posts["text"])).with_row_index("post").drop_nulls()
    if tags.is_empty():
        return found
    spots = tags.drop("post").unique(maintain_order=True)
    gazetteer, words = Gazetteer.of(landmarks), Words.of(spots["tag"])
    matches = gazetteer.index.find(words)
    meanings = gazetteer.meanings[matches.phrases.values]
    match, landmark = meanings.columns.rows, meanings.columns.values
    spot = matches.phrases.rows[match]
    # The point tells a chain's branches apart, so each that is as well named as the best has the phrase's whole chance.
    pairs = pl.DataFrame({"spot": spot, "match": match, "landmark": landmark, "share": meanings.values}).with_columns(
        chance=pl.col("share")
        / pl.max("share").over("match")
        * pl.sum("share").over("match")
        * sureness(matches, words)[match],
        of_tag=matches.words[match] / words.keys.lengths[spot],
        metres=geo.distance(points_of(spots)[spot], points_of(landmarks)[landmark]),
    )
    pairs = pairs.filter(pl.col("chance") >= 0.6, pl.col("of_tag") >= 0.6, pl.col("metres") <= TAG_REACH_M)
    best = pairs.sort(-pl.col("of_tag"), -pl.col("chance"), "metres", "landmark").unique("spot", keep="first")
    named = tags.join(spots[best["spot"]].with_columns(best["landmark"]), ["lat", "lon", "tag"])
    return found.scatter(named["post"], named["landmark"])
