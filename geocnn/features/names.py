"""How much of each landmark's name, or category, a post spells out. It needs no training post."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from geocnn.data.venue_tags import venue_tag
from geocnn.features.keys import Index
from geocnn.features.ngrams import character_ngrams
from geocnn.features.ragged import Ragged
from geocnn.features.sparse import Sparse
from geocnn.features.tokens import tokenize

LEAST_COVER = 0.1
MOST_NAMES = 100  # a run of characters that more names share tells little, and costs much


@dataclass(frozen=True)
class Names:
    grams: Index
    shares: Sparse  # [gram, name]: the gram's share of the name, by rarity
    rarity: np.ndarray  # [name]: a long, rare name is not matched by chance

    @staticmethod
    def of(names: pl.Series) -> "Names":
        keys = character_ngrams(tokenize(names))
        grams = Index.of(keys.values)
        held = Sparse.containing(keys.holding(grams.find(keys.values)), len(grams))
        counts = np.bincount(held.columns.values, minlength=len(grams))[held.columns.values]
        held = held.holding(np.log1p(len(names) / counts)).where(counts <= MOST_NAMES)
        return Names(grams, Sparse.of(held.shares().scipy().T), np.log1p(held.totals()))

    def covered(self, characters: Ragged) -> Sparse:
        """[post, name], from 0 to 1, given the posts' character n-grams."""
        if not len(self.grams):
            characters = characters.head(0)
        held = Sparse.containing(characters.holding(self.grams.find(characters.values)), len(self.grams))
        return held.product(self.shares, above=LEAST_COVER)


@dataclass(frozen=True)
class Gazetteer:
    names: Names
    categories: Names  # the distinct ones
    category: np.ndarray  # [landmark]

    @staticmethod
    def of(landmarks: pl.DataFrame) -> "Gazetteer":
        kinds, category = np.unique(landmarks["category"].fill_null("").to_numpy(), return_inverse=True)
        return Gazetteer(Names.of(landmarks["name"]), Names.of(pl.Series(kinds, dtype=pl.String)), category)

    def votes(self, named: Sparse) -> Sparse:
        return named.holding(np.square(np.square(named.values)) * self.names.rarity.take(named.columns.values)).shares(
            10
        )

    def features(
        self, named: Sparse, characters: Ragged, texts: pl.Series, places: np.ndarray
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The name in the text and in its venue tag, and the category in the text."""
        tag = character_ngrams(tokenize(venue_tag(texts)))
        in_text, in_tag, rarity = named.at(places), self.names.covered(tag).at(places), self.names.rarity.take(places)
        kind = self.categories.covered(characters).at(np.where(places >= 0, self.category.take(places), -1))
        best_in_tag, tag_length = in_tag.max(axis=1), tag.lengths.astype(np.float32)
        nearly_all = [np.square(np.square(cover)) for cover in (in_text, in_tag, kind)]
        of_tag = in_tag * np.exp(rarity) / (tag_length[:, None] + 10)  # how much of the tag is that name
        pairs = [
            *nearly_all,
            in_text,
            in_tag,
            kind,
            in_text * rarity,
            of_tag,
            in_tag * (in_tag == best_in_tag[:, None]),
        ]
        return pairs, [in_text.max(axis=1), best_in_tag, np.log1p(tag_length)]
