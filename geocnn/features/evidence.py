"""All that fusion knows of a (post, landmark) pair, for a shortlist of landmarks."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from geocnn.config import Config
from geocnn.data.dataset import Dataset
from geocnn.features.bag import Bag, blocks_of
from geocnn.features.compiled import kernel
from geocnn.features.crowd import Crowd
from geocnn.features.fields import post_keys
from geocnn.features.graph import Graph
from geocnn.features.habits import Habits
from geocnn.features.names import Gazetteer
from geocnn.features.opinion import Opinion
from geocnn.features.paths import Feature
from geocnn.features.sparse import Sparse
from geocnn.features.tokens import tokenize
from geocnn.features.visits import Visits
from geocnn.features.wording import Wording

REACHES_M = np.array([150, 1200], np.float32)  # over which neighbours share evidence


@dataclass(frozen=True)
class Evidence:
    bag: Bag
    wording: Wording | None
    gazetteer: Gazetteer
    visits: Visits
    graph: Graph
    paths: list[Feature]

    def extended(self, data: Dataset) -> "Evidence":
        return replace(self, visits=self.visits.extended(data), graph=self.graph.extended(data))

    def updated(self, data: Dataset, radius: float) -> "Evidence":
        """With new posts and landmarks. A visit to "elsewhere" goes to any landmark that is now within `radius`."""
        visits, graph = self.visits.extended(data), self.graph.updated(data, radius)
        place = np.where(visits.place < 0, graph.landmarks_at(visits.keys.keys, radius, data.piles), visits.place)
        visits = replace(visits, place=place.astype(np.int32))
        return replace(self, visits=visits, graph=graph, gazetteer=Gazetteer.of(data.landmarks))

    @cached_property
    def habits(self) -> Habits:
        return Habits(self.visits)

    @cached_property
    def crowd(self) -> Crowd:
        return Crowd(self.visits)

    def gather(
        self, posts: pl.DataFrame, config: Config, opinions: list[Opinion], allowed: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """`places` [post, place], `pairs` [post, place, feature] and `posts` [post, feature].

        The last place is "elsewhere", place -1. A short list is padded with more of it.
        """
        use, visits, landmarks = config.evidence, self.visits, self.visits.landmarks
        allowed = np.ones(landmarks, bool) if allowed is None else allowed
        posts = posts.with_columns(key=post_keys(posts))
        tokens, asked = tokenize(posts["text"]), visits.ask(posts)
        blocks = blocks_of(posts, tokens, visits.fields.timezone)

        # The shortlist: each kind of evidence casts about one vote, spread over the landmarks that it favours.
        votes = [self.crowd.popular(allowed, config.shortlist, posts.height)]
        if self.wording:
            opinion, told, away = self.wording.judge(self.bag, blocks)
            opinions = [opinion, *opinions]
            votes.append(told.shares(1))
        votes += [opinion.favourites(allowed) for opinion in opinions]
        if "names" in use:
            votes.append(self.gazetteer.votes(named := self.gazetteer.names.covered(blocks[1])))
        if "own_visits" in use:
            votes.append(self.habits.votes(asked))
        if "crowd" in use:
            votes.append(self.crowd.votes(asked))
        start = self.graph.start(posts, tokens)
        walks = {feature: self.graph.walk(start, feature.path) for feature in self.paths}
        votes += [walk.shares(20) for feature, walk in walks.items() if not feature.is_distance]
        ballot = Sparse.summed(*votes)
        shortlist = (ballot if allowed.all() else ballot.where(allowed[ballot.columns.values])).largest(
            config.shortlist
        )
        places = np.hstack([shortlist, np.full((posts.height, 1), -1, np.int32)])

        # A part is features of the pairs and of the posts. Its first is a share, which neighbours can pool.
        vote = ballot.at(places)
        parts = [([vote, np.log(vote + 1e-4), places < 0], [np.log1p(tokens.keys.lengths)])]
        parts += [opinion.features(places, landmarks) for opinion in opinions]
        if self.wording:
            strength = told.at(places)
            parts.append(
                (
                    [strength / (told.totals()[:, None] + 0.1), np.log(strength + 0.01)],
                    [np.log(strength.max(axis=1) + 0.01), *away],
                )
            )
        if "names" in use:
            parts.append(self.gazetteer.features(named, blocks[1], posts["text"], places))
        if "own_visits" in use:
            parts.append(self.habits.features(asked, places))
        if "neighbours" in use:
            pooled = _pool_neighbours(np.stack([pairs[0] for pairs, _ in parts]), places, self.graph.venue_xyz)
            parts.append(([*np.log(pooled + 0.003)], []))
        if "crowd" in use:
            parts.append(self.crowd.features(asked, places))
        parts.append(
            ([feature.values(self.graph, walk, places, config) * (places >= 0) for feature, walk in walks.items()], [])
        )
        pairs, wholes = (
            np.array([feature for features in side for feature in features], np.float32)
            for side in zip(*parts, strict=True)
        )
        return {"places": places, "pairs": pairs.transpose(1, 2, 0), "posts": np.ascontiguousarray(wholes.T)}


@kernel
def _pool_neighbours(values: np.ndarray, places: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """[kind x reach, post, place]: the values of the other places on the shortlist, faded by distance."""
    kinds, posts, width = values.shape
    pooled = np.zeros((kinds * len(REACHES_M), posts, width), np.float32)
    at, weights = np.empty((3, width), np.float32), np.empty(width, np.float32)
    for post in range(posts):
        count = np.count_nonzero(places[post] >= 0)
        for slot in range(count):
            for axis in range(3):
                at[axis, slot] = xyz[places[post, slot], axis]
        for other in range(count):
            for reach in range(len(REACHES_M)):
                scale, one = np.float32(1) / REACHES_M[reach] ** 2, np.float32(1)
                for slot in range(count):
                    dx, dy, dz = at[0, slot] - at[0, other], at[1, slot] - at[1, other], at[2, slot] - at[2, other]
                    spread = one + (dx * dx + dy * dy + dz * dz) * scale
                    weights[slot] = one / (spread * spread)
                weights[other] = 0
                for kind in range(kinds):
                    value, row = values[kind, post, other], kind * len(REACHES_M) + reach
                    for slot in range(count):
                        pooled[row, post, slot] += value * weights[slot]
    return pooled
