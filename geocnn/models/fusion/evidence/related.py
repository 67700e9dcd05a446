"""Where a user has not been yet, but may go: what similar users visit, and what is popular near their places."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from geocnn.config import Config
from geocnn.data.dataset import Dataset
from geocnn.data.fields import DAY
from geocnn.kernels.sparse import Sparse
from geocnn.models.fusion.evidence.base import EvidenceSource, log_above
from geocnn.models.fusion.evidence.own_visits import visited_places
from geocnn.models.fusion.history import History
from geocnn.models.fusion.holdouts import Holdout
from geocnn.models.fusion.pairs import Features, Pairs
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.shortlist import Votes
from geocnn.sentinels import NONE

KEPT = 12  # related landmarks of each
NEIGHBOURS, REACH_M = 200, 300  # that are looked at, and the distance at which one counts half
MOST_PLACES = 200  # of one user, since their pairs grow as the square


@dataclass(frozen=True, eq=False)
class RelatedPlaces(EvidenceSource):
    reads_context = True

    # Both are [landmark, landmark], and each row adds up to 1 at most.
    also_visited: Sparse
    popular_near: Sparse
    window: int = 128
    favourites: int = 8  # of the user's places, which the others are found from
    lasting: float = 0.2  # these three as in UserHistory
    fading: tuple[tuple[float, float], ...] = ((2, 3 * DAY),)
    vote_damping: float = 0.3

    @classmethod
    def fit(cls, data: Dataset, history: History, config: Config) -> Self:
        return cls(**_tables(history))

    def refit(self, holdout: Holdout, history: History) -> Self:
        return replace(self, **_tables(history))

    def candidates(self, query: Query) -> Votes:
        return {"also_visited": lambda: query.once(self._votes)[0], "popular_near": lambda: query.once(self._votes)[1]}

    def features(self, query: Query, pairs: Pairs) -> Features:
        also_visited, popular_near = query.once(self._votes)
        return {
            "log_also_visited": lambda: log_above(also_visited.at(pairs.places), 1e-3),
            "log_popular_near": lambda: log_above(popular_near.at(pairs.places), 1e-3),
        }

    def _votes(self, query: Query) -> tuple[Sparse, Sparse]:
        visited = visited_places(query, self.window, self.lasting, self.fading)
        visited = visited.with_values(np.sqrt(visited.values)).where(visited.columns.values < len(self.also_visited))
        visited = visited.heaviest(self.favourites).shares(self.vote_damping)
        return visited.product(self.also_visited), visited.product(self.popular_near)


def _tables(history: History) -> dict[str, Any]:
    from scipy.spatial import KDTree

    visits, xyz = history.visits, history.graph.venue_xyz
    went = Sparse.of_pairs(visits.user, visits.place, (len(visits.users), visits.landmarks)).heaviest(MOST_PLACES)
    # Two places are alike if the same users go to both; a user who goes everywhere says little.
    went = went.with_values(np.repeat(1 / np.sqrt(went.columns.lengths + 1), went.columns.lengths))
    together = Sparse.of(went.scipy().T).product(went)
    together = together.where(together.columns.values != together.columns.rows)

    visitors = np.bincount(went.columns.values, minlength=visits.landmarks)
    near = Sparse.one_hot(np.full(visits.landmarks, NONE), visits.landmarks)
    if len(visited := np.flatnonzero(visitors)):
        metres, nearest = KDTree(xyz[visited]).query(xyz[visited], np.arange(min(NEIGHBOURS, len(visited))) + 1)
        weights = visitors[visited[nearest]] / (1 + metres / REACH_M) * (visited[nearest] != visited[:, None])
        rows = Sparse.evenly(visited[nearest], weights, visits.landmarks).heaviest(KEPT)
        near = Sparse.one_hot(np.where(visitors > 0, np.cumsum(visitors > 0) - 1, NONE), len(visited)).product(rows)
    return {"also_visited": together.heaviest(KEPT).shares(0.1), "popular_near": near.shares(1)}
