"""Learning the weights of the shortlist's votes, and then those of the screen, from held-out posts."""

from dataclasses import replace

import numpy as np
import polars as pl

from geocnn.models.fusion.context import Context
from geocnn.models.fusion.encoder import Encoder
from geocnn.models.fusion.query import Query
from geocnn.sentinels import NONE

POSTS = 2000  # of each case


def tuned(encoder: Encoder, cases: list[tuple[Encoder, pl.DataFrame, Context | None]]) -> Encoder:
    """Each case has an encoder, posts that it has not seen, and their context."""
    trials = [
        (refit, Query.of(posts, refit.history, context=context))
        for refit, held, context in cases
        if (posts := held.filter(pl.col("landmark") >= 0).head(POSTS)).height
    ]
    if not trials:
        return encoder
    recipe = encoder.recipe.tuned(*np.concatenate([_votes(*trial) for trial in trials], axis=1))
    parts = zip(*(_screened(replace(refit, recipe=recipe), query) for refit, query in trials), strict=True)
    screen = encoder.screen.tuned(*(np.concatenate(each, axis=-2) for each in parts))
    return replace(encoder, recipe=recipe, screen=screen)


def _votes(encoder: Encoder, query: Query) -> np.ndarray:
    """[2, post, vote]: what each of the recipe's votes gives a post's own `landmark`, and all landmarks."""
    offered, truth = encoder.votes(query), query.posts["landmark"].to_numpy()
    votes = (offered[name]() for name in encoder.recipe.weights)
    return np.stack([(each.at(truth[:, None])[:, 0], each.totals()) for each in votes], axis=2)


def _screened(encoder: Encoder, query: Query) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The arguments of `Screen.tuned`, for those posts whose own `landmark` is on their shortlist."""
    shortlist = encoder.shortlist(query)
    features = encoder.screened(query, shortlist, encoder.by_region(query))
    is_true = shortlist.landmarks == query.posts["landmark"].to_numpy()[:, None]
    rows = is_true.any(axis=1)
    return features[:, rows], shortlist.landmarks[rows] != NONE, is_true[rows]
