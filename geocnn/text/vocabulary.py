"""Tokens to the rows of a table of words."""

from dataclasses import dataclass

import numpy as np

from geocnn.kernels.hashing import KeyIndex, distinct_in_rows
from geocnn.kernels.ragged import Ragged
from geocnn.text.tokens import Tokens

# The first rows stand in for tokens that training never saw, by their first character.
STAND_INS = ("<unknown>", "<user>", "<hashtag>", "<number>")
_STAND_IN = np.zeros(256, np.int32)
_STAND_IN[list(b"@#0123456789")] = [1, 2, *[3] * 10]


def stand_ins(tokens: Tokens) -> np.ndarray:
    """The row of each token, were it unknown."""
    return _STAND_IN.take(tokens.spelling.values.take(tokens.spelling.offsets[:-1]))


@dataclass(frozen=True)
class Vocabulary:
    """Numbers the tokens of the train posts, after the stand-ins."""

    index: KeyIndex

    def __len__(self) -> int:
        return len(STAND_INS) + len(self.index)

    @staticmethod
    def of(tokens: Tokens, min_count: int) -> "Vocabulary":
        """Of the tokens that are in at least `min_count` texts."""
        return Vocabulary(KeyIndex.of(distinct_in_rows(tokens.keys), min_count))

    def encode(self, tokens: Tokens) -> Ragged:
        """The row of each token, by text."""
        found = self.index.find(tokens.keys.values)
        return tokens.keys.with_values(np.where(found < 0, stand_ins(tokens), found + len(STAND_INS)))

    def spell(self, tokens: Tokens) -> list[str]:
        """The word of each row, given the tokens that the vocabulary was made of."""
        rows, first = np.unique(self.index.find(tokens.keys.values), return_index=True)
        return [*STAND_INS, *tokens.words.gather(first[rows >= 0])]
