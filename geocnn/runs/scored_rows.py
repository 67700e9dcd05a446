"""How some posts of known place were ranked: all that evaluation needs, and no text."""

from dataclasses import dataclass

import numpy as np

from geocnn.sentinels import ELSEWHERE


@dataclass(frozen=True)
class ScoredRows:
    truth: np.ndarray  # [post]: a row of the landmark list, ELSEWHERE or UNLISTED
    ranked: np.ndarray  # [post, rank]; negative where the model had no more candidates
    probabilities: np.ndarray
    elsewhere: np.ndarray  # [post]: the probability of being at no landmark
    supported: np.ndarray  # [post]: the highest `--precision` at which it is answered
    error_m: np.ndarray  # [post]: from its own point, or else its landmark, to the first answer; NaN if unknown
    fold: np.ndarray  # [post]: of a cross-validation, from 1
    traits: dict[str, np.ndarray]  # [post]: yes or no

    @staticmethod
    def joined(parts: list["ScoredRows"]) -> "ScoredRows":
        """The rows of each part after those of the one before."""
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0]._arrays()}
        traits = {name: np.concatenate([part.traits[name] for part in parts]) for name in parts[0].traits}
        return ScoredRows(**arrays, traits=traits)

    def where(self, keep: np.ndarray) -> "ScoredRows":
        """Only the rows marked in a mask."""
        arrays = {name: values[keep] for name, values in self._arrays().items()}
        return ScoredRows(**arrays, traits={name: has[keep] for name, has in self.traits.items()})

    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: values for name, values in vars(self).items() if name != "traits"}

    @property
    def at_landmarks(self) -> "ScoredRows":
        """Without the posts from elsewhere."""
        return self.where(self.truth != ELSEWHERE)

    @property
    def right(self) -> np.ndarray:
        """[post]: whether the first answer is the truth."""
        return self.ranked[:, 0] == self.truth

    @property
    def confidence(self) -> np.ndarray:
        """[post]: the first answer's probability."""
        return self.probabilities[:, 0]
