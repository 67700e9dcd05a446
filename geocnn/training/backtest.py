"""Answers to posts that a model has not learned from, of each kind that `--precision` tells apart."""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from geocnn.data.dataset import Dataset
from geocnn.data.fields import NO_TIME, Period, seconds_of
from geocnn.data.splits import positions
from geocnn.errors import TooFewPostsError
from geocnn.inference.precision import HeldOut
from geocnn.inference.predictor import Predictor
from geocnn.inference.ranking import rank
from geocnn.models.base import Batch, Model, take
from geocnn.sentinels import NONE

log = logging.getLogger(__name__)

LATEST = 0.25  # share of the posts that is held out by time
USERS, OTHERS = 4, 8  # one user in so many is held out, and one in so many of all posts
MOST = 50_000  # posts that are ranked


def backtest(predictor: Predictor, examples: Batch, data: Dataset, train: Callable[[Dataset], Model]) -> HeldOut:
    """From the model's `examples` if it held them out itself, or else from one that `train` fits to part of `data`."""
    if "truth" in examples:
        is_real = examples["truth"] != NONE
        return _from_examples(predictor, take(examples, is_real)) if is_real.any() else HeldOut.empty()
    posts, seed = data.with_targets, predictor.model.config.seed
    is_held = positions(posts, "random", seed) % OTHERS == 0
    if posts["user_id"].is_not_null().any():
        is_held |= positions(posts, "user", seed + 1) % USERS == 0
    seconds = seconds_of(posts)
    if len(timed := seconds[seconds != NO_TIME]):
        is_held |= seconds > np.quantile(timed, 1 - LATEST)
    known, held = posts.filter(~is_held), posts.filter(is_held)
    past = data.learning_from(known, is_past=True)
    if past.labelled.height < 2:
        return HeldOut.empty()
    log.info("Training on part of the posts, to learn what --precision can promise for strangers and later posts.")
    try:
        model = train(past)
    except TooFewPostsError:
        return HeldOut.empty()
    held = held.sample(min(MOST, held.height), seed=seed)
    trial = replace(predictor, model=model, period=Period.of(known)).trial(held)
    # A model that keeps no users has still learned their words, so only true strangers may speak for strangers.
    return replace(trial, is_stranger=~held["user_id"].is_in(known["user_id"].implode()).fill_null(False).to_numpy())


def _from_examples(predictor: Predictor, examples: Batch) -> HeldOut:
    ranking = rank(predictor.model, examples, 1, predictor.calibration)
    right = ranking.landmarks[:, 0] == examples["truth"]
    return HeldOut(
        ranking.probabilities[:, 0], right, examples["is_stranger"], examples["days_outside"], examples["group"]
    )
