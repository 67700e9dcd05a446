"""The first step of the cascade: which places of a shortlist are likely enough to be worth describing in full.

Most posts are all but settled by a few cheap features. The places that those rule out keep the order that the screen
gives them, and the ranker only says how much probability they get together.
"""

from dataclasses import dataclass, field, replace

import numpy as np

FEATURES = (  # those that cost little for a whole shortlist
    "prior.log_votes",
    "ngrams.margin",
    "cnn.margin",
    "mentions.log_belief",
    "crowd.log_visits",
    "regions.region_lift_near",
)
PULL = 20  # of the starting weights, against the posts that they are tuned on


@dataclass(frozen=True)
class Screen:
    """A softmax over the shortlist, linear in its features. Without any, it passes every slot."""

    weights: dict[str, float] = field(default_factory=dict)
    least_chance: float = 0.003  # that a place needs to pass
    favourites: int = 3  # places, those with the most votes, that pass in any case

    @staticmethod
    def among(names: list[str]) -> "Screen":
        """On those of FEATURES that a run has. Until it is tuned, it goes by the votes alone."""
        return Screen({name: float(name == "prior.log_votes") for name in FEATURES if name in names})

    def apply(self, features: np.ndarray, is_filled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[post, slot]: each place's log probability, and whether it passes. `features` is [feature, post, slot]."""
        if not self.weights:
            return np.zeros(is_filled.shape, np.float32), np.ones_like(is_filled)
        logs = _log_softmax(np.array([*self.weights.values()], np.float32), features, is_filled)
        is_favourite = np.arange(logs.shape[1]) < self.favourites
        return logs, is_filled & (is_favourite | (logs >= np.log(self.least_chance)))

    def tuned(self, features: np.ndarray, is_filled: np.ndarray, is_true: np.ndarray) -> "Screen":
        """With the weights that make held-out posts' landmarks likeliest. `is_true` [post, slot] marks one a post."""
        from scipy.optimize import minimize

        start, features = np.array([*self.weights.values()]), features.astype(float)

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            logs, moved = _log_softmax(weights, features, is_filled), weights - start
            slope = np.einsum("fps,ps->f", features, np.exp(logs) - is_true)
            return PULL * (moved @ moved) / 2 - logs[is_true].sum(), PULL * moved + slope

        weights = minimize(loss, start, jac=True).x
        return replace(self, weights=dict(zip(self.weights, weights.round(3).tolist(), strict=True)))


def _log_softmax(weights: np.ndarray, features: np.ndarray, is_filled: np.ndarray) -> np.ndarray:
    logits = np.einsum("f,fps->ps", weights, features)
    logits[~is_filled] = -1e4
    logits -= logits.max(axis=1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
