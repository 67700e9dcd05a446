"""A classifier's logits, as evidence."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from geocnn.data.dataset import AWAY
from geocnn.features.sparse import Sparse
from geocnn.features.top import top_columns

FAVOURITES = 16


@dataclass(frozen=True)
class Opinion:
    classes: np.ndarray  # landmarks, or AWAY
    logits: np.ndarray  # [post, class]

    @cached_property
    def _top_and_log_total(self) -> tuple[np.ndarray, np.ndarray]:
        top = self.logits.max(axis=1, keepdims=True)
        return top, top + np.log(np.exp(self.logits - top).sum(axis=1, keepdims=True))

    def favourites(self, allowed: np.ndarray) -> Sparse:
        """[post, landmark]: the probabilities of the likeliest."""
        usable = (self.classes >= 0) & allowed[self.classes.clip(0)]
        best = top_columns(self.logits if usable.all() else np.where(usable, self.logits, -np.inf), FAVOURITES)
        chances = np.exp(np.take_along_axis(self.logits, best, 1) - self._top_and_log_total[1])
        return Sparse.evenly(np.where(best >= 0, self.classes[best], -1), chances, len(allowed))

    def features(self, places: np.ndarray, landmarks: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
        top, log_total = self._top_and_log_total
        columns = np.full(landmarks + 1, -1)
        columns[np.where(self.classes == AWAY, -1, self.classes)] = np.arange(len(self.classes))
        columns = columns[places]
        logits = np.where(known := columns >= 0, np.take_along_axis(self.logits, columns, 1), top - 10)
        return [np.exp(logits - log_total), known, logits * known, np.maximum(logits - top, -10)], [
            top[:, 0],
            (top - log_total)[:, 0],
        ]
