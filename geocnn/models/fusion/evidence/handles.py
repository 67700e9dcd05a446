"""Where the people are who talk to the same people: the network of @mentions.

A handle lies where its owner posts and where those who mention it do. A post has the handles that it mentions, and
its author's own, which the train posts may have mentioned.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from geocnn.data.user_terms import MOST_TERMS
from geocnn.kernels.hashing import KeyIndex
from geocnn.kernels.ragged import Ragged
from geocnn.kernels.sparse import Sparse
from geocnn.models.fusion.evidence.region_votes import by_region, is_handle, lifts, of_authors
from geocnn.models.fusion.evidence.terms import TermEvidence
from geocnn.models.fusion.pairs import Features
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.regions import Regions
from geocnn.text.tokens import Tokens, tokenize


@dataclass(frozen=True, eq=False)
class HandleEvidence(TermEvidence):
    needs_cells = True

    shares: Sparse  # [handle, region]; those of a celebrity add up to little

    @staticmethod
    def keys(posts: pl.DataFrame, tokens: Tokens) -> Ragged:
        own = tokenize("@" + posts["user_id"].str.strip_prefix("@")).keys
        return Ragged.beside(tokens.keys.where(is_handle(tokens)), own.where(own.lengths.repeat(own.lengths) == 1))

    @staticmethod
    def learn(votes: pl.DataFrame, regions: Regions) -> dict[str, Any]:
        handles, counts = by_region(votes, regions)
        users = counts.totals().repeat(counts.columns.lengths)
        shares = counts.with_values(counts.values / (users + 0.5) / np.sqrt(1 + users / 4))
        return {"known": KeyIndex(handles.keys[:MOST_TERMS]), "shares": shares[:MOST_TERMS]}

    def by_region(self, query: Query) -> Features:
        written, row = query.terms_of_authors("handles")
        of_post, of_user = (
            Sparse.counting(terms, len(self.known)).product(self.shares) for terms in (self.terms(query), written)
        )
        return lifts(of_post, query.history) | of_authors(lifts(of_user, query.history), row)
