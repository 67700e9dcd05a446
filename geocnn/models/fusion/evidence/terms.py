"""What the sources share that learn, for some terms of the posts, in which regions people write them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl

from geocnn.config import Config
from geocnn.data.dataset import Dataset
from geocnn.kernels.hashing import KeyIndex
from geocnn.kernels.ragged import Ragged
from geocnn.models.fusion.evidence.base import EvidenceSource
from geocnn.models.fusion.evidence.region_votes import uses_of, with_votes
from geocnn.models.fusion.history import History
from geocnn.models.fusion.holdouts import Holdout, TrainingSet
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.regions import Regions
from geocnn.text.tokens import Tokens, tokenize


@dataclass(frozen=True, eq=False)
class TermEvidence(EvidenceSource, ABC):
    reads_context = True

    known: KeyIndex  # the terms that it has learned

    @staticmethod
    @abstractmethod
    def keys(posts: pl.DataFrame, tokens: Tokens) -> Ragged:
        """The terms of each post, given the tokens of their texts."""

    @staticmethod
    @abstractmethod
    def learn(votes: pl.DataFrame, regions: Regions) -> dict[str, Any]:
        """The source's fields, from the rows of `with_votes`."""

    @classmethod
    def fit(cls, data: Dataset, history: History, config: Config) -> Self:
        return cls(**cls.learn(with_votes(cls._uses(data.with_targets), None), history.regions))

    def refit(self, holdout: Holdout, history: History) -> Self:
        uses = holdout.training.once(self._train_uses)
        return replace(self, **self.learn(with_votes(uses, holdout.known), history.regions))

    def terms(self, query: Query) -> Ragged:
        return self.known.present_in(self.keys(query.posts, query.tokens)).columns

    @classmethod
    def _uses(cls, posts: pl.DataFrame) -> pl.DataFrame:
        return uses_of(cls.keys(posts, tokenize(posts["text"])), posts)

    @classmethod
    def _train_uses(cls, training: TrainingSet) -> pl.DataFrame:
        return cls._uses(training.posts)
