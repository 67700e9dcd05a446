"""VIT's features of a (post, venue) pair: the meta-paths of Cao et al.'s Table III, EgoGeo and FriendGeo."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geocnn.config import Config
from geocnn.features.graph import Graph
from geocnn.features.proximity import nearest_distances
from geocnn.features.sparse import Sparse

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Feature:
    group: str
    path: tuple[str, ...]  # links of the graph, from the post's author or, for tip_word, from its words

    def __str__(self) -> str:
        return ">".join(self.path)

    @property
    def is_distance(self) -> bool:
        return self.path[-1] == "geotag"

    def values(self, graph: Graph, reached: Sparse, candidates: np.ndarray, config: Config) -> np.ndarray:
        """[post, candidate], given the walks along the path."""
        if self.is_distance:
            return -np.log(
                nearest_distances(reached, graph.spot_xyz, candidates, graph.venue_xyz) + np.float32(config.geo_epsilon)
            )
        return (reached.holding(np.log1p(reached.values)) if config.log_counts else reached).at(candidates)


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
FEATURES = [Feature(group, tuple(path.split())) for group, paths in PATHS.items() for path in paths]


def usable(graph: Graph, groups: Sequence[str]) -> list[Feature]:
    """The features of these groups that have any data, which is also logged."""
    asked = [feature for feature in FEATURES if feature.group in groups]
    found = [feature for feature in asked if graph.has(feature.path)]
    for heading, features in (
        ("in use", found),
        ("without data", [feature for feature in asked if feature not in found]),
    ):
        log.info(f"Paths {heading}: {', '.join(map(str, features)) or 'none'}")
    return found
