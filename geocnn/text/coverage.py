"""How much of each of many names a text spells out, by their character n-grams."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from geocnn.kernels.hashing import KeyIndex
from geocnn.kernels.ragged import Ragged
from geocnn.kernels.sparse import Sparse
from geocnn.text.ngrams import character_ngrams
from geocnn.text.tokens import tokenize

MOST_NAMES = 100  # a run of characters that more names share tells little, and costs much


@dataclass(frozen=True)
class NameIndex:
    grams: KeyIndex
    shares: Sparse  # [gram, name]: the gram's share of the name, by rarity
    rarity: np.ndarray  # [name]: a long, rare name is not matched by chance

    @staticmethod
    def of(names: pl.Series) -> "NameIndex":
        keys = character_ngrams(tokenize(names))
        grams = KeyIndex.of(keys.values)
        present = grams.present_in(keys)
        counts = np.bincount(present.columns.values, minlength=len(grams))[present.columns.values]
        weights = present.with_values(np.log1p(len(names) / counts)).where(counts <= MOST_NAMES)
        return NameIndex(grams, Sparse.of(weights.shares().scipy().T), np.log1p(weights.totals()))

    def covered(self, characters: Ragged, least: float) -> Sparse:
        """[text, name], from `least` to 1, given the keys of the texts' character n-grams."""
        if not len(self.grams):
            characters = characters.head(0)
        present = self.grams.present_in(characters)
        return present.product(self.shares, above=least)
