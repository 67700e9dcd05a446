"""What the ranker learns from: train posts, each encoded by evidence that has not seen it, and a prior."""

from functools import partial

import numpy as np
import polars as pl

from geocnn.data.fields import Period, groups_of, post_keys
from geocnn.errors import TooFewPostsError
from geocnn.io.schema import EXTRA
from geocnn.kernels.hashing import keys_of
from geocnn.models.base import Batch, concatenated, take
from geocnn.models.fusion.encoder import CHUNK, Encoder
from geocnn.models.fusion.holdouts import TrainingSet, holdouts
from geocnn.models.fusion.regulars import regulars
from geocnn.sentinels import ELSEWHERE, NONE
from geocnn.threads import threaded_map


def out_of_fold_examples(encoder: Encoder, training: TrainingSet) -> Batch:
    """Encoded posts with the right logit of each as `target`, and with what `--precision` needs to know of them."""
    parts: list[Batch] = []
    for holdout in holdouts(training):
        encode = partial(_examples, encoder.refit(holdout), Period.of(training.posts[holdout.known]))
        held = training.posts[holdout.held]
        posts = _with_gaps(held, training.config.field_dropout, training.random).with_columns(group=groups_of(held))
        parts += threaded_map(encode, posts.iter_slices(CHUNK))
    if not parts:
        raise TooFewPostsError("fusion needs at least two train posts")
    return concatenated([*parts, _regulars(encoder, training)])


def _regulars(encoder: Encoder, training: TrainingSet) -> Batch:
    """Examples from invented users, added to the evidence as `update` would add them."""
    invented = regulars(training.data, training.random)
    posts = invented.posts.with_columns(key=post_keys(invented.posts), group=groups_of(invented.posts))
    posts = posts.with_columns(pl.when(pl.Series(training.random.random(posts.height) < 0.5)).then("created_at"))
    batch = _examples(encoder.updated(invented, radius=0), Period(), posts) | {"truth": np.full(posts.height, NONE)}
    size = encoder.recipe.size
    # A list that fits on a shortlist has no REST. Evidence that knows no users could learn only noise from them.
    is_usable = ((batch["target"] < size) | (training.data.landmarks.height > size)) & ("own_visits" in encoder.sources)
    return take(batch, is_usable)


def _examples(encoder: Encoder, period: Period, posts: pl.DataFrame) -> Batch:
    batch, truth, size = encoder.encode(posts), posts["landmark"].to_numpy(), encoder.recipe.size
    is_listed = batch["landmarks"] == truth[:, None]
    off_list = np.where(truth == ELSEWHERE, size, size + 1)
    return batch | {
        "pairs": np.ascontiguousarray(batch["pairs"]),  # training takes them post by post
        "target": np.where(is_listed.any(axis=1), is_listed.argmax(axis=1), off_list),
        "truth": truth,
        "is_stranger": encoder.history.visits.users.find(keys_of(posts["user_id"])) == NONE,
        "days_outside": period.days_outside(posts),
        "group": posts["group"].to_numpy(),
    }


def _with_gaps(posts: pl.DataFrame, share: float, random: np.random.Generator) -> pl.DataFrame:
    """Blank some fields, one by one or all at once, since a post to be placed may have nothing but its text."""
    fields = [
        "user_id",
        "created_at",
        "source",
        "user_location",
        *(name for name in posts.columns if name.startswith(EXTRA)),
    ]
    is_bare = random.random(posts.height) < share / 2
    shown = {name: ~is_bare & (random.random(posts.height) >= share / 2) for name in fields}
    return posts.with_columns(pl.when(pl.Series(is_shown)).then(posts[name]) for name, is_shown in shown.items())
