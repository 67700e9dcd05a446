"""VIT's meta-paths and distances, as evidence: the way in for friends, tips and mayors."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from geocnn.config import Config
from geocnn.data.dataset import Dataset
from geocnn.kernels.sparse import Sparse
from geocnn.models.fusion.evidence.base import EvidenceSource
from geocnn.models.fusion.history import History
from geocnn.models.fusion.pairs import Features, Pairs
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.shortlist import Votes
from geocnn.models.network.paths import PathFeature, usable


@dataclass(frozen=True, eq=False)
class NetworkEvidence(EvidenceSource):
    paths: list[PathFeature]
    log_counts: bool
    geo_epsilon: float
    vote_damping: float = 20  # added to a path's walks, so that a few cast less than a vote

    @classmethod
    def fit(cls, data: Dataset, history: History, config: Config) -> Self:
        # The user's check-ins are in their history, and where posts stand in for tips, so are those and their words.
        repeated = ["checkin", *(["anchor>tip", "tip_word"] if history.graph.posts_are_tips else [])]
        paths = usable(history.graph, config.features, repeated if "own_visits" in config.evidence else ())
        return cls(paths, config.log_counts, config.geo_epsilon)

    def candidates(self, query: Query) -> Votes:
        walks = query.once(self._walks)
        return {str(path): partial(walks[path].shares, self.vote_damping) for path in walks if not path.is_distance}

    def features(self, query: Query, pairs: Pairs) -> Features:
        def values(path: PathFeature) -> np.ndarray:
            graph, walks = query.history.graph, query.once(self._walks)[path]
            return path.values(graph, walks, pairs.places, self.log_counts, self.geo_epsilon) * (pairs.place >= 0)

        return {str(path): partial(values, path) for path in self.paths}

    def _walks(self, query: Query) -> dict[PathFeature, Sparse]:
        graph = query.history.graph
        start = graph.start(query.posts, query.tokens)
        return {feature: graph.walk(start, feature.path) for feature in self.paths}
