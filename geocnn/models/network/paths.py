"""VIT's features of a (post, venue) pair: the meta-paths of Cao et al.'s Table III, EgoGeo and FriendGeo."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geocnn.kernels.nearest import nearest_distances
from geocnn.kernels.ragged import Ragged
from geocnn.kernels.sparse import Sparse
from geocnn.models.network.graph import Graph

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PathFeature:
    group: str
    path: tuple[str, ...]  # links of the graph, from the post's author or, for tip_word, from its words

    def __str__(self) -> str:
        return ">".join(self.path)

    @property
    def is_distance(self) -> bool:
        return self.path[-1] == "geotag"

    def values(
        self, graph: Graph, walks: Sparse, venues: np.ndarray | Ragged, log_counts: bool, geo_epsilon: float
    ) -> np.ndarray:
        """At the `venues` of each post, or of all, given the `walks` along the path; laid out as by `Sparse.at`."""
        if self.is_distance:
            return -np.log(nearest_distances(walks, graph.spot_xyz, venues, graph.venue_xyz) + np.float32(geo_epsilon))
        return self.counts(walks, log_counts).at(venues)

    @staticmethod
    def counts(walks: Sparse, log_counts: bool) -> Sparse:
        """[post, venue]: the same for a path that is no distance."""
        return walks.with_values(np.log1p(walks.values)) if log_counts else walks


PATHS = {
    "ego_path": ["checkin", "anchor mayor", "anchor tip"],
    "friend_path": [
        "friend checkin",
        "friend anchor mayor",
        "anchor account_friend mayor",
        "friend anchor tip",
        "anchor account_friend tip",
    ],
    "interest_path": ["checkin category member", "anchor mayor category member", "anchor tip category member"],
    "text_path": ["tip_word"],
    "ego_geo": ["geotag"],
    "friend_geo": ["friend geotag"],
}
FEATURES = [PathFeature(group, tuple(path.split())) for group, paths in PATHS.items() for path in paths]


def usable(graph: Graph, groups: Sequence[str], left_out: Sequence[str] = ()) -> list[PathFeature]:
    """The features of these groups that have any data, which is also logged."""
    asked = [feature for feature in FEATURES if feature.group in groups and str(feature) not in left_out]
    found = [feature for feature in asked if graph.has(feature.path)]
    for heading, features in (
        ("in use", found),
        ("without data", [feature for feature in asked if feature not in found]),
    ):
        log.info(f"Paths {heading}: {', '.join(map(str, features)) or 'none'}")
    return found
