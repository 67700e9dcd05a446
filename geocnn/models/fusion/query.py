"""A batch of posts on its way through fusion."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from geocnn.data.fields import post_keys
from geocnn.kernels.ragged import Ragged
from geocnn.models.fusion.context import Context
from geocnn.models.fusion.history import History
from geocnn.models.fusion.memo import Memo
from geocnn.models.fusion.visits import VisitQuery
from geocnn.text.ngrams import character_ngrams
from geocnn.text.tokens import Tokens, tokenize


@dataclass(frozen=True)
class Query(Memo):
    posts: pl.DataFrame  # canonical
    history: History
    allowed: np.ndarray  # [landmark]: whether it may be an answer
    tokens: Tokens  # of the texts
    characters: Ragged  # the keys of each text's character n-grams
    visits: VisitQuery  # the posts in the history
    context: Context | None
    in_record: VisitQuery  # and in the `record`

    @staticmethod
    def of(
        posts: pl.DataFrame, history: History, allowed: np.ndarray | None = None, context: Context | None = None
    ) -> "Query":
        posts = posts if "key" in posts else posts.hstack([pl.Series("key", post_keys(posts))])
        tokens, visits = tokenize(posts["text"]), history.visits.query(posts)
        allowed = np.ones(history.visits.landmarks, bool) if allowed is None else allowed
        in_record = context.visits.query(posts) if context else visits
        return Query(posts, history, allowed, tokens, character_ngrams(tokens), visits, context, in_record)

    @property
    def record(self) -> History | Context:
        """Where a user's own visits are: the history, or the context that adds to it."""
        return self.context or self.history

    @property
    def is_past(self) -> bool:
        """Whether only what came before a post may count."""
        return bool(self.context and self.context.is_past)
