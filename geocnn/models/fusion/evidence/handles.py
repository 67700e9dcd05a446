"""Where the people are who talk to the same people: the network of @mentions.

A handle lies where its owner posts and where those who mention it do. A post has the handles that it mentions, and
its author's own, which the train posts may have mentioned.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from geocnn.config import Config
from geocnn.data.dataset import Dataset
from geocnn.data.user_terms import MOST_TERMS
from geocnn.kernels.hashing import KeyIndex
from geocnn.kernels.ragged import Ragged
from geocnn.kernels.sparse import Sparse
from geocnn.models.fusion.evidence.base import EvidenceSource
from geocnn.models.fusion.evidence.region_votes import by_region, is_handle, lifts, of_authors, uses_of, with_votes
from geocnn.models.fusion.history import History
from geocnn.models.fusion.holdouts import Holdout, TrainingSet
from geocnn.models.fusion.pairs import Features
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.regions import Regions
from geocnn.text.tokens import Tokens, tokenize


@dataclass(frozen=True, eq=False)
class HandleEvidence(EvidenceSource):
    reads_context = True
    needs_cells = True

    handles: KeyIndex
    shares: Sparse  # [handle, region]; those of a celebrity add up to little

    @classmethod
    def fit(cls, data: Dataset, history: History, config: Config) -> Self:
        return cls(**_learn(with_votes(_uses(data.with_targets), None), history.regions))

    def refit(self, holdout: Holdout, history: History) -> Self:
        return replace(self, **_learn(with_votes(holdout.training.once(_train_uses), holdout.known), history.regions))

    def terms(self, query: Query) -> Ragged:
        keys = _keys(query.posts, query.tokens)
        return Sparse.containing(keys.with_values(self.handles.find(keys.values)), len(self.handles)).columns

    def by_region(self, query: Query) -> Features:
        written, row = query.terms_of_authors("handles")
        of_post, of_user = (
            Sparse.counting(terms, len(self.handles)).dense_product(self.shares)
            for terms in (self.terms(query), written)
        )
        return lifts(of_post, query.history) | of_authors(lifts(of_user, query.history), row)


def _keys(posts: pl.DataFrame, tokens: Tokens) -> Ragged:
    own = tokenize("@" + posts["user_id"].str.strip_prefix("@")).keys
    return Ragged.beside(tokens.keys.where(is_handle(tokens)), own.where(own.lengths.repeat(own.lengths) == 1))


def _uses(posts: pl.DataFrame) -> pl.DataFrame:
    return uses_of(_keys(posts, tokenize(posts["text"])), posts)


def _train_uses(training: TrainingSet) -> pl.DataFrame:
    return _uses(training.posts)


def _learn(votes: pl.DataFrame, regions: Regions) -> dict[str, Any]:
    handles, counts = by_region(votes, regions)
    users = counts.totals().repeat(counts.columns.lengths)
    shares = counts.with_values(counts.values / (users + 0.5) / np.sqrt(1 + users / 4))
    return {"handles": KeyIndex(handles.keys[:MOST_TERMS]), "shares": shares[:MOST_TERMS]}
