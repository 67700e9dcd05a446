"""A classifier's logits as votes and features, for the sources that hold a classifier."""

import numpy as np

from geocnn.kernels.sparse import Sparse
from geocnn.kernels.top_k import top_columns
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.shortlist import Features
from geocnn.sentinels import NONE

FAR_BEHIND = 10  # in logits: where a place that is no class is put, and where margins are cut off


class ClassScores:
    def __init__(self, classes: np.ndarray, logits: np.ndarray) -> None:
        """`classes` are landmarks or ELSEWHERE, and `logits` is [post, class]."""
        self.classes, self.logits = classes, logits
        self.top = logits.max(axis=1, keepdims=True)
        shifted = logits - self.top
        self.log_total = self.top + np.log(np.exp(shifted, out=shifted).sum(axis=1, keepdims=True))

    def likeliest(self, allowed: np.ndarray, count: int) -> Sparse:
        """[post, landmark]: the probabilities of the `count` likeliest of the `allowed` landmarks."""
        usable = (self.classes >= 0) & allowed[self.classes.clip(0)]
        best = top_columns(self.logits if usable.all() else np.where(usable, self.logits, -np.inf), count)
        probabilities = np.exp(self._logits_at(best) - self.log_total)
        return Sparse.evenly(np.append(self.classes, NONE).take(best), probabilities, len(allowed))

    def features(self, query: Query, places: np.ndarray) -> Features:
        column_of_place = np.full(query.history.visits.place_rows, NONE)
        column_of_place[self.classes] = np.arange(len(self.classes))
        columns = column_of_place.take(places)
        is_class = columns != NONE
        logits = np.where(is_class, self._logits_at(columns), self.top - FAR_BEHIND)
        return {
            "probability": lambda: np.exp(logits - self.log_total),
            "is_class": lambda: is_class,
            "logit": lambda: logits * is_class,
            "margin": lambda: np.maximum(logits - self.top, -FAR_BEHIND),
            "top_logit": lambda: self.top[:, 0],
            "top_log_probability": lambda: (self.top - self.log_total)[:, 0],
        }

    def _logits_at(self, columns: np.ndarray) -> np.ndarray:
        """As take_along_axis, which is slower. NONE gets the first column's logit."""
        return self.logits.take(columns.clip(0) + len(self.classes) * np.arange(len(columns))[:, None])
