"""What the ranker learns from: train posts, each encoded by evidence that has not seen it, and a prior."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from geocnn.data.fields import Period, groups_of, post_keys
from geocnn.data.labels import NO_POINT, STATUSES
from geocnn.errors import TooFewPostsError
from geocnn.io.schema import EXTRA
from geocnn.kernels.hashing import keys_of
from geocnn.models.base import Batch, concatenated
from geocnn.models.fusion.context import Context
from geocnn.models.fusion.encoder import CHUNK, Encoder
from geocnn.models.fusion.holdouts import Holdout, TrainingSet, holdouts
from geocnn.models.fusion.named_posts import named_posts
from geocnn.models.fusion.regulars import regulars
from geocnn.models.fusion.shortlist import ShortlistRecipe
from geocnn.sentinels import ELSEWHERE, NONE
from geocnn.threads import threaded_map

log = logging.getLogger(__name__)

# The holdouts, by way and number, that are also shown with a context: whether it is `past`, and its share of geotags.
CONTEXTS = {
    ("time", 0): [(True, 1.0), (False, 0.3)],
    ("time", 1): [(True, 0.3)],
    ("user", 0): [(False, 0.3), (False, 0.0)],
    ("user", 1): [(True, 0.3)],
}
CONTEXT_POSTS = 24_000  # shown with a context that has every geotag; with fewer geotags, a quarter as many
TUNING_POSTS = 2000  # of each way and context, from which the shortlist's weights are learned


def out_of_fold_examples(encoder: Encoder, training: TrainingSet) -> tuple[Encoder, Batch]:
    """The encoder with its shortlist tuned, and encoded posts with the right logit of each as `target`.

    The posts that `--precision` may go by also have their `truth`, and all that it needs to know of them.
    """
    splits = list(holdouts(training))
    firsts = {holdout.way: (encoder.refit(holdout), holdout) for holdout in splits if holdout.number == 0}
    encoder = replace(encoder, recipe=_tuned_recipe(encoder.recipe, firsts.values()))

    parts: list[Batch] = []
    for holdout in splits:
        refit = firsts.pop(holdout.way)[0] if holdout.number == 0 else encoder.refit(holdout)
        refit, period = replace(refit, recipe=encoder.recipe), Period.of(training.posts[holdout.known])
        for held, context in _cases(refit, holdout):
            posts = _with_gaps(held, training.config.field_dropout, training.random)
            encode = partial(_examples, refit, period=None if context else period, context=context)
            parts += threaded_map(encode, posts.iter_slices(CHUNK))
    _log_recall(parts, encoder.recipe.size)
    parts += [_examples(*case) for case in _invented(encoder, training)]
    if not parts:
        raise TooFewPostsError("fusion needs at least two train posts, or landmarks with names")
    return encoder, concatenated(parts)


def _tuned_recipe(recipe: ShortlistRecipe, refits: Iterable[tuple[Encoder, Holdout]]) -> ShortlistRecipe:
    """The recipe with the weights that suit these holdouts, each with the encoder that has not seen it."""
    votes = []
    for encoder, holdout in refits:
        for held, context in _cases(encoder, holdout):
            posts = held.filter(pl.col("landmark") >= 0).head(TUNING_POSTS)
            votes += [encoder.votes_for(posts, context)] if posts.height else []
    return recipe.tuned(*np.concatenate(votes, axis=1)) if votes else recipe


def _cases(encoder: Encoder, holdout: Holdout) -> Iterator[tuple[pl.DataFrame, Context | None]]:
    """The held posts alone, and then some of them with the other hidden ones as their context."""
    training = holdout.training
    held = training.posts[holdout.held]
    held = held.with_columns(group=groups_of(held))
    yield held, None
    for is_past, tagged in CONTEXTS.get((holdout.way, holdout.number), []) if "stream" in encoder.sources else []:
        rows = training.posts[holdout.hidden]
        is_tagged = pl.Series(training.random.random(rows.height) < tagged)
        status = pl.when(is_tagged).then("label_status").otherwise(pl.lit(NO_POINT, STATUSES))
        rows = rows.with_columns(pl.when(is_tagged).then("landmark"), label_status=status)
        most = CONTEXT_POSTS if tagged == 1 else min(CONTEXT_POSTS // 4, rows.height // 2 + 1)
        asked = training.posts[holdout.hidden[:most] if is_past else holdout.hidden[-most:]]
        asked = asked.with_columns(key=post_keys(asked))
        yield asked, Context.of(encoder.history, replace(training.data, posts=rows), is_past)


def _invented(encoder: Encoder, training: TrainingSet) -> Iterator[tuple[Encoder, pl.DataFrame]]:
    """The priors: posts that name a place, and regulars, who are added to the evidence as `update` would add them."""
    data, random = training.data, training.random
    if mentions := encoder.sources.get("mentions"):
        posts = named_posts(data, random)
        posts = posts.filter(mentions.posts_with(posts["phrase"].to_numpy()) < 2)  # real posts speak for the others
        if posts.height:
            yield encoder, posts
    if "own_visits" in encoder.sources:
        invented = regulars(data, random)
        posts = invented.posts.with_columns(key=post_keys(invented.posts))
        posts = posts.with_columns(pl.when(pl.Series(random.random(posts.height) < 0.5)).then("created_at"))
        yield encoder.updated(invented, radius=0), posts


def _examples(
    encoder: Encoder, posts: pl.DataFrame, period: Period | None = None, context: Context | None = None
) -> Batch:
    """`period` is that of the evidence, for posts that `--precision` may go by."""
    batch, truth, size = encoder.encode(posts, context=context), posts["landmark"].to_numpy(), encoder.recipe.size
    is_listed = batch["landmarks"] == truth[:, None]
    off_list = np.where(truth == ELSEWHERE, size, size + 1)
    return batch | {
        "pairs": np.ascontiguousarray(batch["pairs"]),  # training takes them post by post
        "target": np.where(is_listed.any(axis=1), is_listed.argmax(axis=1), off_list),
        "truth": truth if period else np.full_like(truth, NONE),
        "is_stranger": encoder.history.visits.users.find(keys_of(posts["user_id"])) == NONE,
        "days_outside": (period or Period()).days_outside(posts),
        "group": posts["group"].to_numpy() if period else np.zeros(len(truth), np.int16),
    }


def _log_recall(parts: list[Batch], size: int) -> None:
    targets = np.concatenate([[], *(part["target"][part["truth"] >= 0] for part in parts)])
    if len(targets):
        log.info(
            f"Shortlist: {size} landmarks, which hold the true one for {np.mean(targets < size):.1%} of held-out posts."
        )


def _with_gaps(posts: pl.DataFrame, share: float, random: np.random.Generator) -> pl.DataFrame:
    """Blank some fields, one by one or all at once, or else the text, since a post to be placed may lack any."""
    fields = [
        "user_id",
        "created_at",
        "source",
        "user_location",
        *(name for name in posts.columns if name.startswith(EXTRA)),
    ]
    is_bare = random.random(posts.height) < share / 2
    shown = {name: ~is_bare & (random.random(posts.height) >= share / 2) for name in fields}
    has_words = pl.Series(is_bare | (random.random(posts.height) >= share / 4))
    posts = posts.with_columns(pl.when(has_words).then("text").otherwise(pl.lit("")).alias("text"))
    return posts.with_columns(pl.when(pl.Series(is_shown)).then(posts[name]) for name, is_shown in shown.items())
