"""How much of each landmark's name, or category, a post spells out. It needs no training post."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from geocnn.config import Config
from geocnn.data.dataset import Dataset
from geocnn.data.venue_tags import venue_tag
from geocnn.kernels.ragged import Ragged
from geocnn.kernels.sparse import Sparse
from geocnn.models.fusion.evidence.base import EvidenceSource
from geocnn.models.fusion.history import History
from geocnn.models.fusion.pairs import Features, Pairs
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.shortlist import Votes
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

    def features(self, query: Query, pairs: Pairs) -> Features:
        """The name in the text and in its venue tag, and the category in the text."""
        places, tag = pairs.places, character_ngrams(tokenize(venue_tag(query.posts["text"])))
        in_text, in_tag = query.once(self._in_text).at(places), self.names.covered(tag, self.least_cover).at(places)
        categories = places.with_values(np.where(pairs.place >= 0, self.category.take(pairs.place, mode="clip"), NONE))
        category = self.categories.covered(query.once(_characters), self.least_cover).at(categories)
        rarity, tag_length = self.names.rarity.take(pairs.place, mode="clip"), tag.lengths.astype(np.float32)
        best_in_tag = pairs.best(in_tag)
        return {
            "nearly_all_in_text": lambda: _nearly_all(in_text),
            "nearly_all_in_tag": lambda: _nearly_all(in_tag),
            "nearly_all_of_category": lambda: _nearly_all(category),
            "in_text": lambda: in_text,
            "in_tag": lambda: in_tag,
            "category": lambda: category,
            "rarity_in_text": lambda: in_text * rarity,
            "share_of_tag": lambda: in_tag * np.exp(rarity) / pairs.of_post(tag_length + 10),
            "in_tag_if_best": lambda: in_tag * (in_tag == pairs.of_post(best_in_tag)),
            "best_in_text": lambda: pairs.best(in_text),
            "best_in_tag": lambda: best_in_tag,
            "log_tag_length": lambda: np.log1p(tag_length),
        }

    def _in_text(self, query: Query) -> Sparse:
        return self.names.covered(query.once(_characters), self.least_cover)


def _characters(query: Query) -> Ragged:
    return character_ngrams(query.tokens)


def _indexes(landmarks: pl.DataFrame) -> dict[str, Any]:
    kinds, category = np.unique(landmarks["category"].fill_null("").to_numpy(), return_inverse=True)
    categories = NameIndex.of(pl.Series(kinds, dtype=pl.String))
    return {"names": NameIndex.of(landmarks["name"]), "categories": categories, "category": category}


def _nearly_all(cover: np.ndarray) -> np.ndarray:
    """The fourth power, which is small unless nearly all of a name is there."""
    return np.square(np.square(cover))
