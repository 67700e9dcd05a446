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
        shifted = self.logits - top
        return top, top + np.log(np.exp(shifted, out=shifted).sum(axis=1, keepdims=True))

    def _at(self, columns: np.ndarray) -> np.ndarray:
        """As take_along_axis, which is slower. A column of -1 gets the first's logit."""
        return self.logits.take(columns.clip(0) + len(self.classes) * np.arange(len(columns))[:, None])

    def favourites(self, allowed: np.ndarray) -> Sparse:
        """[post, landmark]: the probabilities of the likeliest."""
        usable = (self.classes >= 0) & allowed[self.classes.clip(0)]
        best = top_columns(self.logits if usable.all() else np.where(usable, self.logits, -np.inf), FAVOURITES)
        chances = np.exp(self._at(best) - self._top_and_log_total[1])
        return Sparse.evenly(np.append(self.classes, -1).take(best), chances, len(allowed))

    def features(self, places: np.ndarray, landmarks: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
        top, log_total = self._top_and_log_total
        columns = np.full(landmarks + 1, -1)
        columns[np.where(self.classes == AWAY, -1, self.classes)] = np.arange(len(self.classes))
        columns = columns.take(places)
        logits = np.where(known := columns >= 0, self._at(columns), top - 10)
        pairs = [np.exp(logits - log_total), known, logits * known, np.maximum(logits - top, -10)]
        return pairs, [top[:, 0], (top - log_total)[:, 0]]
