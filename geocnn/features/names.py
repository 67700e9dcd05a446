"""How much of each landmark's name, or category, a post spells out. It needs no training post."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from geocnn.features.keys import Index
from geocnn.features.ngrams import character_ngrams
from geocnn.features.ragged import Ragged
from geocnn.features.sparse import Sparse
from geocnn.features.tokens import tokenize

MOST_NAMES = 400  # a run of characters that more names share tells little, and costs much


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
        return Sparse.containing(characters.holding(self.grams.find(characters.values)), len(self.grams)).product(
            self.shares
        )
