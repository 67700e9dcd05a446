"""How some posts of known place were ranked: all that evaluation needs, and no text."""

from dataclasses import dataclass

import numpy as np

from geocnn.data.dataset import AWAY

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
    supported: np.ndarray  # [post]: the highest `--precision` at which it is answered
    error_m: np.ndarray  # [post]: from its own point, or else its landmark, to the first answer; NaN if unknown
    traits: dict[str, np.ndarray]  # [post]: yes or no

    @staticmethod
    def joined(parts: list["Outcomes"]) -> "Outcomes":
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0]._arrays()}
        traits = {name: np.concatenate([part.traits[name] for part in parts]) for name in parts[0].traits}
        return Outcomes(**arrays, traits=traits)

    def where(self, keep: np.ndarray) -> "Outcomes":
        arrays = {name: values[keep] for name, values in self._arrays().items()}
        return Outcomes(**arrays, traits={name: has[keep] for name, has in self.traits.items()})

    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: values for name, values in vars(self).items() if name != "traits"}

    @property
    def at_landmarks(self) -> "Outcomes":
        return self.where(self.truth != AWAY)

    @property
    def right(self) -> np.ndarray:
        return self.ranked[:, 0] == self.truth

    @property
    def confidence(self) -> np.ndarray:
        return self.probabilities[:, 0]
