"""How some posts of known place were ranked: all that evaluation needs, and no text."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from geocnn.data.dataset import AWAY

if TYPE_CHECKING:
    from geocnn.ranking import Ranking

DEPTH = 20  # ranks kept
UNLISTED = -9  # the truth of a post whose landmark the run's list does not have


@dataclass(frozen=True)
class Calibration:
    """Makes a model's probabilities match how often its answers were right, and keeps their order."""

    temperature: float = 1.0  # divides the logits
    lead: float = 0.0  # weighs the first answers by rank ** -lead, for a model whose order is surer than its scores


@dataclass(frozen=True)
class Outcomes:
    truth: np.ndarray  # [post]: a row of the landmark list, AWAY or UNLISTED
    ranked: np.ndarray  # [post, rank]; negative where the model had no more candidates
    probabilities: np.ndarray
    elsewhere: np.ndarray
    traits: dict[str, np.ndarray]  # [post]: yes or no

    @staticmethod
    def of(posts: pl.DataFrame, ranking: "Ranking", traits: dict[str, np.ndarray] | None = None) -> "Outcomes":
        truth = posts["landmark"].fill_null(UNLISTED).to_numpy()
        return Outcomes(truth, ranking.landmarks, ranking.probabilities, ranking.elsewhere, traits or {})

    @staticmethod
    def joined(parts: list["Outcomes"]) -> "Outcomes":
        arrays = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("truth", "ranked", "probabilities", "elsewhere")
        )
        traits = {name: np.concatenate([part.traits[name] for part in parts]) for name in parts[0].traits}
        return Outcomes(*arrays, traits)  # type: ignore[call-arg, arg-type]

    def where(self, keep: np.ndarray) -> "Outcomes":
        traits = {name: has[keep] for name, has in self.traits.items()}
        return Outcomes(self.truth[keep], self.ranked[keep], self.probabilities[keep], self.elsewhere[keep], traits)

    @property
    def at_landmarks(self) -> "Outcomes":
        return self.where(self.truth != AWAY)

    @property
    def right(self) -> np.ndarray:
        return self.ranked[:, 0] == self.truth

    @property
    def confidence(self) -> np.ndarray:
        return self.probabilities[:, 0]

    def threshold(self, precision: float) -> float:
        """The least confidence at which these posts' answers were right that often; infinite if there is none."""
        confidences, best = self._precisions
        at = np.searchsorted(best, precision)
        return float(confidences[at]) if at < len(best) else np.inf

    @cached_property
    def _precisions(self) -> tuple[np.ndarray, np.ndarray]:
        """Confidences, rising, and the best precision that a threshold up to each one reached."""
        order = np.argsort(-self.confidence, kind="stable")
        confidence = self.confidence[order]
        # One miss is assumed, so that a few lucky answers support nothing.
        precision = np.cumsum(self.right[order]) / np.arange(2, len(order) + 2)
        last = np.diff(confidence, append=-1) < 0  # posts of one confidence are answered together
        return confidence[last][::-1], np.maximum.accumulate(precision[last][::-1])
