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
from geocnn.text.phrases import Words
from geocnn.text.tokens import Tokens, tokenize


@dataclass(frozen=True)
class Query(Memo):
    """What is derived from the posts is worked out when a source first asks for it."""

    posts: pl.DataFrame  # canonical
    history: History
    allowed: np.ndarray  # [landmark]: whether it may be an answer
    context: Context | None

    @staticmethod
    def of(
        posts: pl.DataFrame, history: History, allowed: np.ndarray | None = None, context: Context | None = None
    ) -> "Query":
        posts = posts if "key" in posts else posts.hstack([pl.Series("key", post_keys(posts))])
        return Query(posts, history, np.ones(history.visits.landmarks, bool) if allowed is None else allowed, context)

    @property
    def tokens(self) -> Tokens:
        """Of the texts."""
        return self.once(_tokens)

    @property
    def words(self) -> Words:
        """The texts as names are looked for in them."""
        return self.once(_words)

    @property
    def visits(self) -> VisitQuery:
        """The posts in the history."""
        return self.once(_in_history)

    @property
    def record(self) -> History | Context:
        """Where a user's own visits are: the history, or the context that adds to it."""
        return self.context or self.history

    @property
    def in_record(self) -> VisitQuery:
        return self.visits if self.record.visits is self.history.visits else self.once(_in_record)

    @property
    def is_past(self) -> bool:
        """Whether only what came before a post may count."""
        return bool(self.context and self.context.is_past)

    def terms_of_authors(self, source: str) -> tuple[Ragged, np.ndarray]:
        """Rows of the terms that a source picked from each user's posts in the context, and each post's row."""
        if self.context and source in self.context.terms:
            return self.context.terms[source].of_authors(self.posts, self.is_past)
        return Ragged(np.empty(0, np.int32), np.zeros(2, np.int64)), np.zeros(self.posts.height, np.intp)


def _tokens(query: Query) -> Tokens:
    return tokenize(query.posts["text"])


def _words(query: Query) -> Words:
    return Words.of(query.posts["text"])


def _in_history(query: Query) -> VisitQuery:
    return query.history.visits.query(query.posts)


def _in_record(query: Query) -> VisitQuery:
    return query.record.visits.query(query.posts)
