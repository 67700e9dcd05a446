"""Counting where terms are written, for the sources that go by regions. A user has one vote a term."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from geocnn.kernels.hashing import KeyIndex, keys_of
from geocnn.kernels.ragged import Ragged
from geocnn.kernels.sparse import Sparse
from geocnn.models.fusion.history import History
from geocnn.models.fusion.pairs import Features
from geocnn.models.fusion.regions import Regions
from geocnn.text.tokens import Tokens


def is_handle(tokens: Tokens) -> np.ndarray:
    """[token]: whether it is an @handle."""
    return (tokens.spelling.values[tokens.spelling.offsets[:-1]] == ord("@")) & (tokens.spelling.lengths > 1)


def uses_of(terms: Ragged, posts: pl.DataFrame) -> pl.DataFrame:
    """A row for each of the `terms` of each post that has a place: post, user, landmark and term."""
    authors = posts.select("landmark", user=keys_of(posts["user_id"].fill_null(posts["id"]))).with_row_index("post")
    return authors[terms.rows].with_columns(term=terms.values).filter(pl.col("landmark") >= 0)


def with_votes(uses: pl.DataFrame, known: np.ndarray | None) -> pl.DataFrame:
    """The uses of the `known` posts, or of all, each with its part of the user's `vote`."""
    uses = uses if known is None else uses.filter(np.isin(uses["post"], known))
    return uses.with_columns(vote=1 / pl.len().over("term", "user"))


def by_region(votes: pl.DataFrame, regions: Regions) -> tuple[KeyIndex, Sparse]:
    """The terms, which are keys, and their votes [term, region]."""
    terms = KeyIndex.of(keys := votes["term"].to_numpy())
    region = regions.of_place[votes["landmark"].to_numpy()]
    return terms, Sparse.of_pairs(
        terms.find(keys), region, (len(terms), len(regions)), weights=votes["vote"].to_numpy()
    )


def lifts(votes: Sparse, history: History) -> Features:
    """From votes [row, region]: their total and, at each width, how many there are for the people who live around."""

    def lift(width: str) -> np.ndarray:
        return np.log1p(history.regions.smoothed(votes, width) / history.once(_people_around)[width])

    found: Features = {f"lift_{width}": partial(lift, width) for width in history.regions.widths}
    return found | {"log_votes": lambda: np.log1p(votes.totals())}


def of_authors(features: Features, row: np.ndarray) -> Features:
    """Features that have a row a user, as those of the posts whose `row` is given."""

    def of_posts(feature: Callable[[], np.ndarray]) -> np.ndarray:
        return feature()[row]

    return {f"user_{name}": partial(of_posts, feature) for name, feature in features.items()}


def people(history: History) -> np.ndarray:
    """[region]: its share of the users, each spread over their visits."""
    visits = history.visits
    weights = np.where(visits.user >= 0, 1 / np.bincount(visits.user + 1)[visits.user + 1], 1) * (visits.place >= 0)
    counts = np.bincount(history.regions.of_place[visits.place], weights, len(history.regions)) + 0.1
    return (counts / counts.sum()).astype(np.float32)


def _people_around(history: History) -> dict[str, np.ndarray]:
    shares = history.once(people)[None]
    votes = Sparse.evenly(np.arange(shares.size)[None], shares, shares.size)
    return {width: history.regions.smoothed(votes, width) for width in history.regions.widths}
