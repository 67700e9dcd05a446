"""Answers to posts that a model has not learned from, of each kind that `--precision` tells apart."""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from geocnn.data.dataset import Dataset
from geocnn.data.labels import CHECK_IN
from geocnn.data.splits import positions
from geocnn.errors import InputError
from geocnn.features.fields import NO_TIME, seconds_of
from geocnn.geotagger import Geotagger
from geocnn.models.base import NONE, Batch, Model, take
from geocnn.precision import HeldOut, Period
from geocnn.ranking import rank

log = logging.getLogger(__name__)

LATEST = 0.25  # share of the posts that is held out by time
EVERY = 8  # one user in so many is held out, and as many other posts
MOST = 50_000  # posts that are ranked


def backtest(tagger: Geotagger, examples: Batch, data: Dataset, train: Callable[[Dataset], Model]) -> HeldOut:
    """From the model's `examples` if it held them out itself, or else from one that `train` fits to part of `data`."""
    if "truth" in examples:
        return _from_examples(tagger, take(examples, examples["truth"] != NONE))
    posts, seed = data.placed, tagger.about.config.seed
    is_held = positions(posts, "random", seed) % EVERY == 0
    if posts["user_id"].is_not_null().any():
        is_held |= positions(posts, "user", seed + 1) % EVERY == 0
    seconds = seconds_of(posts)
    if len(timed := seconds[seconds != NO_TIME]):
        is_held |= seconds > np.quantile(timed, 1 - LATEST)
    known, held = posts.filter(~is_held), posts.filter(is_held)
    past = replace(data, posts=pl.concat([known, data.posts.filter(fate=CHECK_IN)])).until(known["created_at"].max())
    if past.labelled.height < 2:
        return HeldOut.empty()
    log.info("Training on part of the posts, to learn what --precision can promise for strangers and later posts.")
    try:
        model = train(past)
    except InputError:  # too few posts for this model
        return HeldOut.empty()
    held = held.sample(min(MOST, held.height), seed=seed)
    trial = Geotagger(model, data.landmarks, replace(tagger.about, period=Period.of(known))).trial(held)
    # A model that keeps no users has still learned their words, so only true strangers may speak for strangers.
    return replace(trial, is_stranger=~held["user_id"].is_in(known["user_id"].implode()).fill_null(False).to_numpy())


def _from_examples(tagger: Geotagger, examples: Batch) -> HeldOut:
    ranking = rank(tagger.model, examples, 1, tagger.about.calibration, landmarks=tagger.landmarks.height)
    right = ranking.landmarks[:, 0] == examples["truth"]
    return HeldOut(
        ranking.probabilities[:, 0], right, *(examples[name] for name in ("is_stranger", "days_outside", "group"))
    )
