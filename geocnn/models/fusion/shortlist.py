"""Picking the few landmarks that the ranker will score for each post."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from geocnn.config import Config
from geocnn.kernels.ragged import Ragged
from geocnn.kernels.sparse import Sparse
from geocnn.models.fusion.history import History
from geocnn.models.fusion.pairs import Pairs
from geocnn.sentinels import ELSEWHERE, NONE

PRIOR_POSTS = 5  # that a vote's starting weight of 1 is worth
LEAST_WEIGHT = 0.05

# Each is a function, so that a run computes only those that it names.
Votes = dict[str, Callable[[], Sparse]]  # [post, landmark]; a post's votes of one name add up to about 1 at most


@dataclass(frozen=True)
class Shortlist:
    """The candidates for a batch of posts."""

    landmarks: np.ndarray  # [post, slot], most votes first; NONE where there are too few
    votes: np.ndarray  # [post, slot]: each one's total

    def pairs(self, chosen: np.ndarray | None = None) -> Pairs:
        """Of all slots or the `chosen` [post, slot], and of ELSEWHERE, for which an empty slot stands too."""
        places = Ragged.even(_beside(np.where(self.landmarks == NONE, ELSEWHERE, self.landmarks), ELSEWHERE))
        votes = _beside(self.votes, 0).ravel()
        if chosen is None:
            return Pairs(places, votes)
        keep = _beside(chosen, True).ravel()
        return Pairs(places.where(keep), places.with_values(votes).where(keep).values)


@dataclass(frozen=True)
class ShortlistRecipe:
    size: int
    weights: dict[str, float]  # of each vote, by its name

    def choose(self, votes: Votes, allowed: np.ndarray) -> Shortlist:
        """The `allowed` landmarks with the most votes."""
        parts = [votes[name]() for name in self.weights]
        parts = parts if allowed.all() else [part.where(allowed[part.columns.values]) for part in parts]
        return Shortlist(*Sparse.largest_of_sum(parts, [*self.weights.values()], self.size))

    def tuned(self, at_truth: np.ndarray, totals: np.ndarray) -> "ShortlistRecipe":
        """With the weights under which held-out posts' landmarks get most of the votes, found by EM.

        `at_truth` and `totals` are [post, vote]: what each vote gave the true landmark, and all landmarks.
        """
        weights, at_truth = np.ones(len(self.weights)), at_truth[at_truth.any(axis=1)]
        for _ in range(30):
            credit = at_truth * weights / (at_truth @ weights)[:, None]
            weights = (credit.sum(axis=0) + PRIOR_POSTS) / (totals.sum(axis=0) + PRIOR_POSTS)
        return replace(self, weights=dict(zip(self.weights, weights.clip(LEAST_WEIGHT).round(4).tolist(), strict=True)))


def _beside(table: np.ndarray, last: int) -> np.ndarray:
    return np.hstack([table, np.full((len(table), 1), last, table.dtype)])


def shortlist_size(config: Config, history: History) -> int:
    """The setting, or else 32 and 16 more each time that the visited landmarks double past 1,000."""
    visited = int((~history.is_unlisted[np.unique(history.visits.place)]).sum())
    doublings = int(np.clip(np.ceil(np.log2(max(1, visited) / 1000)), 0, 6))
    return config.shortlist or 32 + 16 * (doublings + (history.has_cells and visited > 0))  # cells take slots too
