"""The figures behind the two report pages. They hold counts by landmark: no user, and no post."""

from collections import Counter
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from geocnn import web
from geocnn.config import DEPTH
from geocnn.data.fields import local_hours
from geocnn.data.places import points_of
from geocnn.evaluation.evaluate import Evaluation
from geocnn.evaluation.metrics import KS, calibrated_rows, errors_m, hits_within, interval, reliability
from geocnn.evaluation.tables import caveats
from geocnn.runs.run import RunMetadata
from geocnn.runs.scored_rows import ScoredRows

if TYPE_CHECKING:
    from geocnn.inference.predictor import Predictor
    from geocnn.inference.ranking import Ranking

CONFUSIONS = 12


def evaluation_page(evaluations: list[Evaluation]) -> str:
    """The HTML of `evaluate --report`."""
    runs = [_run(evaluation) for evaluation in evaluations]
    summaries = [evaluation.summary for evaluation in evaluations]
    data = {"runs": runs, "synthetic": any(each["synthetic"] for each in summaries), "caveats": caveats(summaries)}
    return web.page("evaluation", "geocnn evaluation", data)


def _run(evaluation: Evaluation) -> dict[str, Any]:
    landmarks, profile, test = evaluation.run.landmarks, evaluation.run.profile, evaluation.rows.at_landmarks
    hits, metres = hits_within(test.truth, test.ranked), errors_m(test.truth, test.ranked, points_of(landmarks))
    intervals = {f"accuracy@{k}": interval(hits[:, k - 1]) for k in KS}
    if len(metres):
        intervals["mean_distance_m"] = interval(metres[:, 0].round())

    listed = test.where(test.truth >= 0)
    wrong = listed.where(~listed.right & (listed.ranked[:, 0] >= 0))
    pairs = Counter(zip(landmarks["id"].gather(wrong.truth), landmarks["id"].gather(wrong.ranked[:, 0]), strict=True))
    confusions = [(*pair, size) for pair, size in pairs.most_common(CONFUSIONS)]
    places = web.places(landmarks).with_columns(
        trained=profile.sizes * (1 if evaluation.allowed is None else evaluation.allowed),
        tested=np.bincount(listed.truth, minlength=landmarks.height),
        right=np.bincount(listed.truth[listed.right], minlength=landmarks.height),
        hours=profile.hours[:, :24],
        words=pl.Series([profile.words.get(row, []) for row in range(landmarks.height)], dtype=pl.List(pl.String)),
    )
    shown = (pl.col("trained") + pl.col("tested") > 0) | pl.col("id").is_in([guess for _, guess, _ in confusions])
    return {
        "name": evaluation.run.label,
        "summary": evaluation.summary,
        "intervals": intervals,
        "curves": _curves(evaluation.rows, hits, metres),
        "traits": [
            {"name": name.capitalize(), "yes": _share(test.right[has]), "no": _share(test.right[~has])}
            for name, has in test.traits.items()
        ],
        "places": places.filter(shown).sort("trained", descending=True, maintain_order=True).to_dicts(),
        "confusions": confusions,
        "backdrop": web.backdrop(landmarks),
    }


def _share(right: np.ndarray) -> dict[str, Any]:
    return {"posts": len(right), "accuracy": right.mean() if len(right) else None}


def _curves(test: ScoredRows, hits: np.ndarray, metres: np.ndarray) -> dict[str, np.ndarray]:
    ks, reaches, posts = np.arange(1, DEPTH + 1), np.geomspace(10, 100_000, 81), max(1, len(metres))
    surest_first = test.right[np.argsort(-test.confidence, kind="stable")]
    answered = np.unique(np.ceil(np.linspace(0.02, 1, 50) * len(surest_first)).astype(int))
    curves = {
        "accuracy": (ks, hits.mean(axis=0)),
        "errdist": (ks, metres.sum(axis=0) / posts),
        "within": (reaches, np.searchsorted(np.sort(metres[:, 0]), reaches) / posts),
        "calibration": reliability(calibrated_rows(test))[1:],
        "precision": (answered / len(surest_first), np.cumsum(surest_first)[answered - 1] / answered),
    }
    return {name: np.stack(curve, axis=1).round(4) for name, curve in curves.items()}


class ExpectedCounts:
    """Adds up probabilities by landmark and local hour, as predictions stream past."""

    def __init__(self, predictor: "Predictor", metadata: RunMetadata) -> None:
        self.predictor, self.metadata, self.lock = predictor, metadata, Lock()
        self.counts, self.posts, self.elsewhere = np.zeros((predictor.landmarks.height, 25)), 0, 0.0

    def add(self, posts: pl.DataFrame, ranking: "Ranking") -> None:
        """Count in a chunk of posts. Any thread may call it."""
        cells = ranking.landmarks * 25 + local_hours(posts, self.metadata.timezone)[:, None]
        named = ranking.landmarks >= 0
        with self.lock:
            np.add.at(self.counts.ravel(), cells[named], ranking.probabilities[named].astype(np.float64))
            self.posts += posts.height
            self.elsewhere += float(ranking.elsewhere.sum())

    def page(self, run: str) -> str:
        """The HTML of `predict --report`."""
        places = web.places(self.predictor.landmarks).with_columns(
            expected=self.counts.sum(axis=1).round(3), hours=self.counts[:, :24].round(3)
        )
        data = {
            "run": run,
            "synthetic": self.metadata.synthetic,
            "timezone": self.metadata.timezone,
            "depth": DEPTH,
            "posts": self.posts,
            "elsewhere": self.elsewhere if self.predictor.model.knows_elsewhere else None,
            "places": places.filter(pl.col("expected") > 0)
            .sort("expected", descending=True, maintain_order=True)
            .to_dicts(),
            "backdrop": web.backdrop(self.predictor.landmarks),
        }
        return web.page("predictions", "geocnn predictions", data)
