"""Picking the few landmarks that the ranker will score for each post."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from geocnn.kernels.sparse import Sparse
from geocnn.sentinels import ELSEWHERE, NONE

# Each is a function, so that a run computes only those that it names.
Votes = dict[str, Callable[[], Sparse]]  # [post, landmark]; a post's votes of one name add up to about 1 at most
Features = dict[str, Callable[[], np.ndarray]]  # [post, slot], or [post] for one of the post as a whole


@dataclass(frozen=True)
class Shortlist:
    """The candidates for a batch of posts."""

    landmarks: np.ndarray  # [post, slot], most votes first; NONE where there are too few
    # [post, slot]: what features are asked of. A last slot is ELSEWHERE, and so is an empty one, whose score is unused.
    places: np.ndarray
    votes: np.ndarray  # [post, slot]: each place's total
    features: Features = field(default_factory=dict)  # of all sources, for one that builds on others


@dataclass(frozen=True)
class ShortlistRecipe:
    size: int
    weights: dict[str, float]  # of each vote, by its name

    def choose(self, votes: Votes, allowed: np.ndarray) -> Shortlist:
        """The `allowed` landmarks with the most votes."""
        total = Sparse.summed(*(votes[name]().scaled(weight) for name, weight in self.weights.items()))
        landmarks = (total if allowed.all() else total.where(allowed[total.columns.values])).largest(self.size)
        places = np.full((len(landmarks), self.size + 1), ELSEWHERE, np.int32)
        np.copyto(places[:, :-1], landmarks, where=landmarks != NONE)
        return Shortlist(landmarks, places, total.at(places))
