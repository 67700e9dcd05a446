"""The (post, place) pairs that features describe."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from geocnn.kernels.ragged import Ragged

# [pair], or [post] for one of the post as a whole. Each is a function, so that a run computes only those that it names.
Features = dict[str, Callable[[], np.ndarray]]


@dataclass(frozen=True)
class Pairs:
    """Those of a batch of posts, end to end."""

    places: Ragged  # by post: some landmarks, and last ELSEWHERE
    votes: np.ndarray  # [pair]: the place's total
    features: Features = field(default_factory=dict)  # of all sources, for one that builds on others

    @property
    def place(self) -> np.ndarray:
        """[pair]"""
        return self.places.values

    @cached_property
    def post(self) -> np.ndarray:
        """[pair]"""
        return self.places.rows

    def of_post(self, values: np.ndarray) -> np.ndarray:
        """[pair], from values [post]."""
        return values.take(self.post)

    def best(self, values: np.ndarray) -> np.ndarray:
        """[post]: the largest of its values [pair]."""
        return np.maximum.reduceat(values, self.places.offsets[:-1])

    def shares(self, values: np.ndarray, extra: float) -> np.ndarray:
        """[pair]: each value over its post's total and `extra`."""
        return values / self.of_post(np.add.reduceat(values, self.places.offsets[:-1]) + extra)
