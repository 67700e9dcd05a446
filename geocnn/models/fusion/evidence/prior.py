"""What is known before any evidence: which landmarks are popular. It keeps every shortlist full."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from geocnn.config import Config
from geocnn.data.dataset import Dataset
from geocnn.data.fields import DAY, NO_TIME
from geocnn.kernels.sparse import Sparse
from geocnn.models.fusion.evidence.base import EvidenceSource, log_above
from geocnn.models.fusion.evidence.region_votes import people
from geocnn.models.fusion.history import History
from geocnn.models.fusion.pairs import Features, Pairs
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.shortlist import Votes, shortlist_size


@dataclass(frozen=True, eq=False)
class Prior(EvidenceSource):
    needs_posts = False

    count: int  # landmarks that get a vote
    vote: float = 0.3
    recent_s: float = 10 * DAY  # over which a visit's weight fades
    lasting: float = 0.2  # the weight that never does

    @classmethod
    def fit(cls, data: Dataset, history: History, config: Config) -> Self:
        return cls(shortlist_size(config, history))

    def candidates(self, query: Query) -> Votes:
        return {"popular": lambda: self._most_popular(query)}

    def features(self, query: Query, pairs: Pairs) -> Features:
        return {
            "votes": lambda: pairs.votes,
            "log_votes": lambda: log_above(pairs.votes, 1e-4),
            "is_elsewhere": lambda: query.history.is_unlisted.take(pairs.place),
            "log_tokens": lambda: np.log1p(query.tokens.keys.lengths),
        }

    def by_region(self, query: Query) -> Features:
        if not query.history.has_cells:
            return {}
        shape = query.posts.height, len(query.history.regions)
        return {"log_people": lambda: np.broadcast_to(np.log(query.history.once(people)), shape)}

    def _most_popular(self, query: Query) -> Sparse:
        shares, order = query.history.once(self._popularity)
        first = order[query.allowed[order]][None, : self.count].repeat(query.posts.height, axis=0)
        return Sparse.evenly(first, self.vote * shares[first], len(shares))

    def _popularity(self, history: History) -> tuple[np.ndarray, np.ndarray]:
        """Each landmark's share of the visits, the recent ones counting more; and the landmarks in that order."""
        visits = history.visits
        age = np.where(visits.time == NO_TIME, np.inf, visits.time.max(initial=0) - visits.time.clip(0))
        weights = self.lasting + np.exp(-age / self.recent_s)
        totals = np.bincount(visits.place % visits.place_rows, weights, visits.place_rows)[: visits.landmarks]
        shares = (totals + 1e-6) / (totals.sum() + 1)
        return shares, np.argsort(-shares, kind="stable")
