"""All that fusion knows of a (post, landmark) pair, for a shortlist of landmarks."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from geocnn.config import Config
from geocnn.data.dataset import AWAY, Dataset
from geocnn.features.bag import Bag, blocks_of
from geocnn.features.graph import Graph
from geocnn.features.names import Names
from geocnn.features.paths import Feature
from geocnn.features.ragged import kernel
from geocnn.features.sparse import Sparse, top_of
from geocnn.features.svm import Svm
from geocnn.features.tokens import tokenize
from geocnn.features.visits import Visits

REACHES_M = np.array([150, 1200], np.float32)  # over which neighbours share evidence
SVM_SHARPNESS = 6  # makes margins roughly log odds


@dataclass(frozen=True)
class Opinion:
    """A classifier's logits."""

    classes: np.ndarray  # landmarks, or AWAY
    logits: np.ndarray  # [post, class]

    @cached_property
    def _log_total(self) -> np.ndarray:
        top = self.logits.max(axis=1, keepdims=True)
        return top + np.log(np.exp(self.logits - top).sum(axis=1, keepdims=True))

    def favourites(self, count: int, allowed: np.ndarray) -> Sparse:
        best = _top_columns(np.where((self.classes >= 0) & allowed[self.classes.clip(0)], self.logits, -np.inf), count)
        chances = np.exp(np.take_along_axis(self.logits, best, 1) - self._log_total)
        return Sparse.evenly(np.where(best >= 0, self.classes[best], -1), chances, len(allowed))

    def features(self, places: np.ndarray, landmarks: int) -> tuple[np.ndarray, np.ndarray]:
        columns = np.full(landmarks + 1, -1)
        columns[np.where(self.classes == AWAY, -1, self.classes)] = np.arange(len(self.classes))
        known, top = columns[places] >= 0, self.logits.max(axis=1, keepdims=True)
        logits = np.where(known, np.take_along_axis(self.logits, columns[places], 1), top - 10)
        pairs = np.stack(
            [np.exp(logits - self._log_total), known, logits * known, (logits - top).clip(-10)], dtype=np.float32
        )
        return pairs, np.hstack([top, top - self._log_total]).T


@dataclass(frozen=True)
class Gazetteer:
    names: Names
    categories: Names  # the distinct ones
    category: np.ndarray  # [landmark]

    @staticmethod
    def of(landmarks: pl.DataFrame) -> "Gazetteer":
        kinds, category = np.unique(landmarks["category"].fill_null("").to_numpy(), return_inverse=True)
        return Gazetteer(Names.of(landmarks["name"]), Names.of(pl.Series(kinds, dtype=pl.String)), category)


@dataclass(frozen=True)
class Evidence:
    bag: Bag
    svm: Svm | None
    gazetteer: Gazetteer
    visits: Visits
    graph: Graph
    paths: list[Feature]

    def extended(self, data: Dataset) -> "Evidence":
        return replace(self, visits=self.visits.extended(data), graph=self.graph.extended(data))

    def gather(
        self, posts: pl.DataFrame, config: Config, opinions: list[Opinion], allowed: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """`places` [post, place], `pairs` [post, place, feature] and `posts` [post, feature].

        The last place is "elsewhere". A short list is padded with more of it, as place -1.
        """
        use, visits, landmarks = config.evidence, self.visits, self.visits.landmarks
        allowed = np.ones(landmarks, bool) if allowed is None else allowed
        tokens, asked = tokenize(posts["text"]), visits.ask(posts)
        blocks = blocks_of(posts, tokens, visits.fields.timezone)
        start = self.graph.start(posts, tokens)
        if self.svm:
            opinions = [Opinion(self.svm.classes, SVM_SHARPNESS * self.svm.scores(self.bag.encode(blocks))), *opinions]

        # Each kind of evidence casts about one vote, spread over the landmarks that it favours.
        popular = _top_columns((visits.popularity * allowed)[None], config.shortlist).repeat(posts.height, axis=0)
        votes = [Sparse.evenly(popular, 0.3 * visits.popularity[popular], landmarks)]
        votes += [opinion.favourites(config.shortlist, allowed) for opinion in opinions]
        if "names" in use:
            named = self.gazetteer.names.covered(blocks[1])
            named = named.where(named.values > 0.1)
            votes.append(named.holding(named.values**4 * self.gazetteer.names.rarity[named.columns.values]).shares(10))
        if "own_visits" in use:
            votes.append(visits.haunts(asked).shares(1))
        if "crowd" in use:
            votes.append(visits.happenings(asked))
        walks = [self.graph.walk(start, feature.path) for feature in self.paths]
        votes += [
            walk.shares(20)
            for feature, walk in zip(self.paths, walks, strict=True)
            if feature.group in ("ego_path", "friend_path")
        ]
        ballot = Sparse.summed(*votes)
        shortlist = ballot.where(allowed[ballot.columns.values]).largest(config.shortlist)
        places = np.hstack([shortlist, np.full((posts.height, 1), -1, np.int32)])

        # The first feature of each part is a probability or a share, which neighbours can pool.
        vote = ballot.at(places)
        parts = [
            (np.stack([vote, np.log(vote + 1e-4), places < 0], dtype=np.float32), np.log1p(tokens.keys.lengths)[None])
        ]
        parts += [opinion.features(places, landmarks) for opinion in opinions]
        nothing = np.empty((0, posts.height), np.float32)
        if "names" in use:
            cover, rarity = named.at(places), self.gazetteer.names.rarity[places]
            kind = self.gazetteer.categories.covered(blocks[1]).at(self.gazetteer.category[places])
            parts.append(
                (np.stack([cover**4, cover, cover * rarity, kind, kind**4]) * (places >= 0), cover.max(axis=1)[None])
            )
        if "own_visits" in use:
            parts.append(visits.own_features(asked, places))
        pooled = np.stack([pairs[0] for pairs, _ in parts])
        if "neighbours" in use:
            parts.append((np.log(_pool_neighbours(pooled, places, self.graph.venue_xyz) + 0.003), nothing))
        if "crowd" in use:
            parts.append(visits.crowd_features(asked, places))
        for feature, walk in zip(self.paths, walks, strict=True):
            parts.append(((feature.values(self.graph, walk, places, config) * (places >= 0))[None], nothing))
        pairs, wholes = (np.concatenate(arrays, dtype=np.float32) for arrays in zip(*parts, strict=True))
        return {
            "places": places,
            "pairs": np.ascontiguousarray(pairs.transpose(1, 2, 0)),
            "posts": np.ascontiguousarray(wholes.T),
        }


@kernel
def _top_columns(values: np.ndarray, count: int) -> np.ndarray:
    best = np.full((len(values), count), -1)
    for row in range(len(values)):
        top_of(values[row], -np.inf, best[row])
    return best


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
