"""What the ranker learns from: train posts, each encoded by evidence that has not seen it, and a prior."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from geocnn.data.fields import Period, groups_of, post_keys
from geocnn.data.places import points_of
from geocnn.io.schema import EXTRA
from geocnn.models.base import Batch
from geocnn.models.fusion.context import Context
from geocnn.models.fusion.encoder import Encoder
from geocnn.models.fusion.holdouts import Holdout, TrainingSet, holdouts
from geocnn.models.fusion.named_posts import NO_POINT, named_posts, town_posts
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.regulars import regulars
from geocnn.models.fusion.tuning import tuned
from geocnn.models.fusion.user_visits import has_visits
from geocnn.progress import reported
from geocnn.sentinels import NONE
from geocnn.threads import threaded_map

# The holdouts, by way and number, that are also shown with a context: whether it is `past`, and its share of geotags.
CONTEXTS = {
    ("time", 0): [(True, 1.0), (False, 0.3)],
    ("time", 1): [(True, 0.3)],
    ("user", 0): [(False, 0.3), (False, 0.0)],
    ("user", 1): [(True, 0.3)],
}
CONTEXTS_WITH_CELLS = {  # `locate` mostly has a context without geotags, as it has learned from them
    ("random", 0): [(False, 0.0)],
    ("time", 0): [(False, 0.0), (True, 0.3)],
    ("time", 1): [(False, 0.0), (False, 0.3)],
    ("user", 0): [(False, 0.0), (False, 0.3)],
    ("user", 1): [(False, 0.0), (True, 1.0)],
    ("user", 2): [(False, 0.0), (True, 0.0)],
    ("user", 3): [(False, 0.0)],
}
CONTEXT_POSTS = 24_000  # shown with a context that has every geotag; with fewer geotags, a quarter as many
CHUNK = 1024


def out_of_fold_examples(encoder: Encoder, training: TrainingSet) -> tuple[Encoder, Iterator[Batch]]:
    """The encoder with its weights tuned, and batches of encoded posts with the right logit of each as `target`.

    The posts that `--precision` may go by also have their `truth`, and all that it needs to know of them.
    """
    splits = list(holdouts(training))
    firsts = {holdout.way: (encoder.refit(holdout), holdout) for holdout in splits if holdout.number == 0}
    encoder = tuned(encoder, [(refit, *case) for refit, holdout in firsts.values() for case in _cases(refit, holdout)])

    def batches() -> Iterator[Batch]:
        line = f"Trying the evidence on held-out posts: {{}} of {len(splits)} rounds"
        for holdout in reported((splits.pop(0) for _ in range(len(splits))), line):  # each goes when it is done with
            refit = firsts.pop(holdout.way)[0] if holdout.number == 0 else encoder.refit(holdout)
            refit = replace(refit, recipe=encoder.recipe, screen=encoder.screen)
            period = Period.of(training.posts[holdout.known])
            for held, context in _cases(refit, holdout):
                posts = _with_gaps(held, training.config.field_dropout, training.random)
                yield from threaded_map(
                    partial(_examples, refit, period=period, context=context), posts.iter_slices(CHUNK)
                )
        yield from (_examples(*case) for case in _invented(encoder, training))

    return encoder, batches()


def _cases(encoder: Encoder, holdout: Holdout) -> Iterator[tuple[pl.DataFrame, Context | None]]:
    """The held posts alone, and then some of them with the other hidden ones as their context."""
    training = holdout.training
    held = training.posts[holdout.held]
    yield held.with_columns(group=groups_of(held)), None
    contexts = CONTEXTS_WITH_CELLS if encoder.history.has_cells else CONTEXTS
    if not ("stream" in encoder.sources and (cases := contexts.get((holdout.way, holdout.number)))):
        return
    hidden = training.posts[holdout.hidden]
    terms = encoder.digest(hidden)
    for is_past, tagged in cases:
        rows = hidden.filter(training.random.random(hidden.height) < tagged)
        most = CONTEXT_POSTS if tagged == 1 else min(CONTEXT_POSTS // 4, hidden.height // 2 + 1)
        most = min(most, len(holdout.held)) if encoder.history.has_cells else most
        asked = hidden.head(most) if is_past else hidden.tail(most)
        yield (
            asked.with_columns(key=post_keys(asked)),
            Context.of(encoder.history, replace(training.data, posts=rows), terms, is_past),
        )


def _invented(encoder: Encoder, training: TrainingSet) -> Iterator[tuple[Encoder, pl.DataFrame]]:
    """The priors: posts that name a place, and regulars, who are added to the evidence as `update` would add them."""
    data, random = training.data, training.random
    if mentions := encoder.sources.get("mentions"):
        posts = named_posts(data, random)
        posts = posts.filter(mentions.posts_with(posts["phrase"].to_numpy()) < 2)  # real posts speak for the others
        if posts.height:
            yield encoder, posts
    if (towns := encoder.sources.get("towns")) and (posts := town_posts(data, towns, random)).height:
        yield encoder, posts
    if "own_visits" in encoder.sources:
        invented = regulars(data, random)
        posts = invented.posts.with_columns(key=post_keys(invented.posts))
        posts = posts.with_columns(pl.when(pl.Series(random.random(posts.height) < 0.5)).then("created_at"), **NO_POINT)
        yield encoder.updated(invented, radius=0), posts


def _examples(
    encoder: Encoder, posts: pl.DataFrame, period: Period | None = None, context: Context | None = None
) -> Batch:
    """`period` is that of the evidence, for real posts; invented ones have none."""
    query, size = Query.of(posts, encoder.history, context=context), encoder.recipe.size
    batch, truth, point = encoder.encode(query, with_regions=True), posts["landmark"].to_numpy(), points_of(posts)
    is_listed = batch["landmarks"] == truth[:, None]
    off_list = np.where(encoder.history.is_unlisted[truth], size, size + 1)
    if "regions" in batch:
        batch["region_fit"] = encoder.discs.log_density(batch["regions"], point)
        batch |= {name: batch[name].astype(np.float16) for name in ("region_features", "region_prior", "region_fit")}
    is_trial = period is not None and context is None
    by_pair = np.ascontiguousarray(batch["pairs"].values, np.float16)  # training takes a post's rows together
    return batch | {
        "pairs": batch["pairs"].with_values(by_pair),
        "target": np.where(is_listed.any(axis=1), is_listed.argmax(axis=1), off_list),
        "point": point,
        "is_real": np.full(len(truth), period is not None),
        "truth": truth if is_trial else np.full_like(truth, NONE),
        "is_stranger": ~has_visits(query),
        "days_outside": (period or Period()).days_outside(posts),
        "group": posts["group"].to_numpy() if is_trial else np.zeros(len(truth), np.int16),
    }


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
