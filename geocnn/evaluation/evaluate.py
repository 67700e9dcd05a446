"""Score runs, on their own test rows or on other posts."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from geocnn.config import Reading
from geocnn.data.labels import LABELLED, UNLISTED, label
from geocnn.data.landmarks import points_of
from geocnn.data.posts import PostReader
from geocnn.errors import InputError
from geocnn.evaluation.metrics import scores
from geocnn.outcomes import DEPTH, Outcomes
from geocnn.run_folder import RunFolder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    path: str
    run: RunFolder
    outcomes: Outcomes

    def summary(self) -> dict[str, Any]:
        about, truth, points = self.run.about, self.outcomes.truth, points_of(self.run.landmarks)
        majority = np.broadcast_to(about.popular, (len(truth), len(about.popular)))
        return {
            "run": self.path,
            "model": about.name,
            **scores(truth, self.outcomes.ranked, points),
            "synthetic": not about.config.posts,
            "majority_class": scores(truth, majority, points),
        }


def evaluate(
    paths: Sequence[str], posts: Sequence[str] = (), reading: Reading | None = None
) -> list[Evaluation]:
    runs = [RunFolder(path) for path in paths]
    if not posts:
        return [
            Evaluation(path, run, run.part("test", Outcomes)) for path, run in zip(paths, runs, strict=True)
        ]

    from geocnn.geotagger import Geotagger  # stored results need no torch

    reader, evaluations, accounts = PostReader(reading), [], set()
    table = reader.whole(reader.files(posts))
    for path, run in zip(paths, runs, strict=True):
        files = f"{', '.join(posts)} and {path}"
        labelled = label(table, run.landmarks, run.about.config, files)
        if (account := labelled.account(reader.passed_over)) not in accounts:
            accounts.add(account)
            log.info(account.replace(f"left out: {UNLISTED}", f"counted as misses: {UNLISTED}"))
        scored = labelled.posts.filter(pl.col("fate").is_in([LABELLED, UNLISTED]))
        if scored["landmark"].is_null().all():
            raise InputError(f"{files}: no post is at one of the run's landmarks")
        evaluations.append(
            Evaluation(path, run, Outcomes.of(scored, Geotagger.load(path).rank_all(scored, DEPTH)))
        )
    return evaluations
