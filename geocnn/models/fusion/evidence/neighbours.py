"""The other sources' evidence for nearby landmarks, since a post is often labelled as the place next door."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Self

import numpy as np

from geocnn.config import Config
from geocnn.data.dataset import Dataset
from geocnn.models.fusion.evidence.base import EvidenceSource, log_above
from geocnn.models.fusion.history import History
from geocnn.models.fusion.pairs import Features, Pairs
from geocnn.models.fusion.query import Query
from geocnn.sentinels import NONE

SHARES = (  # features that can be added up over places
    "prior.votes",
    "ngrams.probability",
    "cnn.probability",
    "ngrams.word_share",
    "names.nearly_all_in_text",
    "own_visits.share_ever",
)


@dataclass(frozen=True, eq=False)
class Neighbours(EvidenceSource):
    pooled: list[str]  # names of features
    reaches_m: tuple[int, ...] = (150, 1200)

    @classmethod
    def fit(cls, data: Dataset, history: History, config: Config) -> Self:
        return cls([name for name in SHARES if name.split(".")[0] in ("prior", *config.evidence)])

    def features(self, query: Query, pairs: Pairs) -> Features:
        lengths = pairs.places.lengths
        is_filled = np.arange(lengths.max()) < lengths[:, None]

        def padded(values: np.ndarray) -> np.ndarray:
            """[post, slot], from values [pair]."""
            table = np.full(is_filled.shape, NONE, values.dtype)
            table[is_filled] = values
            return table

        places = padded(pairs.place)
        xyz = query.history.graph.venue_xyz.take(places, axis=0, mode="clip")
        squares = sum(np.square(axis[:, :, None] - axis[:, None]) for axis in xyz.transpose(2, 0, 1))
        is_pair = (places >= 0)[:, :, None] & (places >= 0)[:, None] & ~np.eye(places.shape[1], dtype=bool)

        @cache
        def closeness(reach: int) -> np.ndarray:
            """[post, slot, other slot]"""
            return is_pair / np.square(1 + squares / reach**2)

        def pooled(name: str, reach: int) -> np.ndarray:
            shares = padded(pairs.features[name]())
            return log_above(np.einsum("pso,po->ps", closeness(reach), shares)[is_filled], 0.003)

        return {
            f"{name}_within_{reach}m": partial(pooled, name, reach) for name in self.pooled for reach in self.reaches_m
        }
