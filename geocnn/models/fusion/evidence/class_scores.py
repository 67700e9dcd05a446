"""A classifier's logits as votes and features, for the sources that hold a classifier."""

import numpy as np
import torch

from geocnn.kernels.sparse import Sparse
from geocnn.kernels.top_k import top_columns
from geocnn.models.fusion.pairs import Features, Pairs
from geocnn.models.fusion.query import Query
from geocnn.sentinels import NONE

FAR_BEHIND = 10  # in logits: where a place that is no class is put, and where margins are cut off
CACHED = 1 << 18  # logits that the cache holds


class ClassScores:
    def __init__(self, classes: np.ndarray, logits: np.ndarray) -> None:
        """`classes` are landmarks or ELSEWHERE, and `logits` is [post, class]."""
        self.classes, self.logits = classes, logits
        table = torch.from_numpy(logits)  # torch is several times as quick as numpy on short rows
        self.top = table.amax(dim=1).numpy()
        parts = table.split(max(1, CACHED // len(classes)))
        self.log_total = torch.cat([part[:, 0] - part.log_softmax(dim=1)[:, 0] for part in parts]).numpy()

    def likeliest(self, allowed: np.ndarray, count: int) -> Sparse:
        """[post, landmark]: the probabilities of the `count` likeliest of the `allowed` landmarks."""
        usable = (self.classes >= 0) & allowed[self.classes.clip(0)]
        best = top_columns(self.logits if usable.all() else np.where(usable, self.logits, -np.inf), count)
        probabilities = np.exp(self._logits_at(np.arange(len(best))[:, None], best) - self.log_total[:, None])
        return Sparse.evenly(np.append(self.classes, NONE).take(best), probabilities, len(allowed))

    def features(self, query: Query, pairs: Pairs) -> Features:
        column_of_place = np.full(query.history.visits.place_rows, NONE)
        column_of_place[self.classes] = np.arange(len(self.classes))
        columns, top = column_of_place.take(pairs.place), pairs.of_post(self.top)
        is_class = columns != NONE
        logits = np.where(is_class, self._logits_at(pairs.post, columns), top - FAR_BEHIND)
        return {
            "probability": lambda: np.exp(logits - pairs.of_post(self.log_total)),
            "is_class": lambda: is_class,
            "logit": lambda: logits * is_class,
            "margin": lambda: np.maximum(logits - top, -FAR_BEHIND),
            "top_logit": lambda: self.top,
            "top_log_probability": lambda: self.top - self.log_total,
        }

    def _logits_at(self, posts: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """As indexing, which is slower. NONE gets some other logit."""
        return self.logits.take(posts * len(self.classes) + columns)
