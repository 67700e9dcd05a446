"""How much of each landmark's name, or category, a post spells out. It needs no training post."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from geocnn.config import Config
from geocnn.data.dataset import Dataset
from geocnn.data.venue_tags import venue_tag
from geocnn.kernels.sparse import Sparse
from geocnn.models.fusion.evidence.base import EvidenceSource
from geocnn.models.fusion.history import History
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.shortlist import Features, Shortlist, Votes
from geocnn.sentinels import NONE
from geocnn.text.coverage import NameIndex
from geocnn.text.ngrams import character_ngrams
from geocnn.text.tokens import tokenize


@dataclass(frozen=True, eq=False)
class NameEvidence(EvidenceSource):
    needs_posts = False

    names: NameIndex
    categories: NameIndex  # the distinct ones
    category: np.ndarray  # [landmark]: a number of `categories`
    least_cover: float = 0.1  # less of a name counts as none
    vote_damping: float = 10  # added to the votes' total, so that a weak match casts less than a vote

    @classmethod
    def fit(cls, data: Dataset, history: History, config: Config) -> Self:
        return cls(**_indexes(data.landmarks))

    def update(self, data: Dataset, history: History) -> Self:
        return replace(self, **_indexes(data.landmarks))

    def candidates(self, query: Query) -> Votes:
        def votes() -> Sparse:
            cover = query.once(self._in_text)
            weights = _nearly_all(cover.values) * self.names.rarity.take(cover.columns.values)
            return cover.with_values(weights).shares(self.vote_damping)

        return {"text": votes}

    def features(self, query: Query, shortlist: Shortlist) -> Features:
        """The name in the text and in its venue tag, and the category in the text."""
        places, tag = shortlist.places, character_ngrams(tokenize(venue_tag(query.posts["text"])))
        in_text, in_tag = query.once(self._in_text).at(places), self.names.covered(tag, self.least_cover).at(places)
        categories = np.where(places >= 0, self.category.take(places, mode="clip"), NONE)
        category = self.categories.covered(query.characters, self.least_cover).at(categories)
        rarity, tag_length = self.names.rarity.take(places, mode="clip"), tag.lengths.astype(np.float32)
        best_in_tag = in_tag.max(axis=1)
        return {
            "nearly_all_in_text": lambda: _nearly_all(in_text),
            "nearly_all_in_tag": lambda: _nearly_all(in_tag),
            "nearly_all_of_category": lambda: _nearly_all(category),
            "in_text": lambda: in_text,
            "in_tag": lambda: in_tag,
            "category": lambda: category,
            "rarity_in_text": lambda: in_text * rarity,
            "share_of_tag": lambda: in_tag * np.exp(rarity) / (tag_length[:, None] + 10),
            "in_tag_if_best": lambda: in_tag * (in_tag == best_in_tag[:, None]),
            "best_in_text": lambda: in_text.max(axis=1),
            "best_in_tag": lambda: best_in_tag,
            "log_tag_length": lambda: np.log1p(tag_length),
        }

    def _in_text(self, query: Query) -> Sparse:
        return self.names.covered(query.characters, self.least_cover)


def _indexes(landmarks: pl.DataFrame) -> dict[str, Any]:
    kinds, category = np.unique(landmarks["category"].fill_null("").to_numpy(), return_inverse=True)
    categories = NameIndex.of(pl.Series(kinds, dtype=pl.String))
    return {"names": NameIndex.of(landmarks["name"]), "categories": categories, "category": category}


def _nearly_all(cover: np.ndarray) -> np.ndarray:
    """The fourth power, which is small unless nearly all of a name is there."""
    return np.square(np.square(cover))
