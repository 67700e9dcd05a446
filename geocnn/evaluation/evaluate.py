"""Score runs, on their own test rows or on other posts."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from geocnn.config import Reading, Scope
from geocnn.data.dataset import AWAY, as_modelled, load_dataset
from geocnn.data.labels import ELSEWHERE, LABELLED, UNLISTED, label
from geocnn.data.landmarks import points_of
from geocnn.data.posts import PostReader
from geocnn.data.scope import allowed_by
from geocnn.errors import InputError
from geocnn.evaluation.metrics import over_all, scores, trust
from geocnn.features.fields import post_keys
from geocnn.outcomes import DEPTH, Outcomes
from geocnn.precision import HeldOut, Period
from geocnn.profile import Profile, traits_of
from geocnn.run_folder import RunFolder

log = logging.getLogger(__name__)

LEARNED = "is itself a training post"


@dataclass(frozen=True)
class Evaluation:
    path: str
    run: RunFolder
    outcomes: Outcomes
    allowed: np.ndarray | None = None
    on_own_rows: bool = True

    @cached_property
    def profile(self) -> Profile:
        return self.run.part("profile", Profile)

    @cached_property
    def summary(self) -> dict[str, Any]:
        about, scored, points = self.run.about, self.outcomes.at_landmarks, points_of(self.run.landmarks)
        sizes = self.profile.sizes * (1 if self.allowed is None else self.allowed)
        popular = np.argsort(-sizes, kind="stable")[:DEPTH]
        majority = np.tile(np.where(sizes[popular] > 0, popular, -1), (len(scored.truth), 1))
        return {
            "run": self.path,
            "model": about.name,
            **scores(scored.truth, scored.ranked, points),
            **over_all(self.outcomes),
            **trust(self.outcomes),
            "before_update": about.updated and self.on_own_rows,
            "learned_posts": int(np.sum(scored.traits.get(LEARNED, 0))),
            "synthetic": about.synthetic,
            "majority_class": scores(scored.truth, majority, points),
            "appendix": about.appendix if self.on_own_rows and self.allowed is None else [],
        }


def evaluate(paths: Sequence[str], posts: Sequence[str], reading: Reading, scope: Scope) -> list[Evaluation]:
    runs, reader = [RunFolder(path) for path in paths], PostReader(reading)
    table = reader.whole(reader.files(posts)) if posts else None
    evaluations = []
    for path, run in zip(paths, runs, strict=True):
        allowed = allowed_by(scope, run.landmarks)
        if table is None and allowed is None:
            evaluations.append(Evaluation(path, run, run.part("test", Outcomes)))
            continue
        from geocnn.geotagger import Geotagger, load_model  # stored results need no torch

        rows, traits = _test_rows(run) if table is None else _labelled(table, run, reader, ", ".join(posts))
        if allowed is not None:
            inside = rows["landmark"].is_in(np.flatnonzero(allowed).tolist()).fill_null(False).to_numpy()
            rows, traits = rows.filter(inside), {name: has[inside] for name, has in traits.items()}
        if not (rows["landmark"] >= 0).any():
            raise InputError(
                f"{path}: none of the posts is at one of its landmarks{'' if allowed is None else ' in scope'}"
            )
        tagger = Geotagger.load(path)
        if table is None and "scored" in run:
            about = replace(run.about, period=run.part("scored_period", Period))
            tagger = Geotagger(load_model(run, "scored"), run.landmarks, about, run.part("scored_held_out", HeldOut))
        outcomes = tagger.score(rows, traits, allowed)
        evaluations.append(Evaluation(path, run, outcomes, allowed, table is None))
    return evaluations


def _labelled(
    posts: pl.DataFrame, run: RunFolder, reader: PostReader, files: str
) -> tuple[pl.DataFrame, dict[str, np.ndarray]]:
    labelled = label(posts, run.landmarks, run.about.config, f"{files} and {run.path}", run.about.piles)
    log.info(labelled.account(reader.passed_over).replace(f"left out: {UNLISTED}", f"counted as misses: {UNLISTED}"))
    rows = labelled.posts.filter(pl.col("fate").is_in([LABELLED, UNLISTED, ELSEWHERE]))
    rows = rows.with_columns(landmark=pl.when(fate=ELSEWHERE).then(AWAY).otherwise("landmark"))
    learned = run.part("profile", Profile).learned.find(post_keys(as_modelled(rows, run.about.config))) >= 0
    return rows, traits_of(rows, None) | {LEARNED: learned}


def _test_rows(run: RunFolder) -> tuple[pl.DataFrame, dict[str, np.ndarray]]:
    """Ranks within a scope cannot be had from stored ones, so the test rows are read again."""
    config = run.about.config
    if run.about.updated or config.folds > 1 or (config.refit and "scored" not in run):
        raise InputError(f"{run.path}: its model may have learned from its test rows; give other --posts")
    try:
        data = load_dataset(config)
    except InputError as error:
        raise InputError(f"{run.path}: its test rows cannot be read again ({error}); give --posts") from None
    if data.fingerprint() != run.about.fingerprint:
        raise InputError(f"{run.path}: {', '.join(config.posts)} has changed since training; give --posts")
    return next(data.folds(config)).part("test").placed, run.part("test", Outcomes).traits
