"""TF-IDF vectors of posts. A post is given as blocks of keys, such as its word n-grams and its character n-grams.

With scipy and scikit-learn in place of the kernel, fusion's prediction takes 1.2 times as long.
"""

from dataclasses import dataclass

import numpy as np

from geocnn.kernels.compiler import kernel
from geocnn.kernels.hashing import KeyIndex
from geocnn.kernels.ragged import Ragged, row_range
from geocnn.kernels.sparse import Sparse

MOST_GRAMS = 1 << 19
Blocks = tuple[Ragged, ...]  # the first is that of the words


@dataclass(frozen=True)
class Tfidf:
    grams: KeyIndex
    idf: np.ndarray  # [gram]; one more, the last, is that of an unknown gram
    is_word: np.ndarray  # [gram]: whether it is of the first block

    @staticmethod
    def fit(blocks: Blocks) -> "Tfidf":
        """Keep the commonest grams, and count the posts that have each."""
        keys = Ragged.beside(*blocks)
        grams = KeyIndex.of(keys.values, most=MOST_GRAMS)
        present = grams.present_in(keys)
        counts = np.bincount(present.columns.values, minlength=len(grams) + 1).clip(1)
        is_word = np.append(KeyIndex.of(blocks[0].values).find(grams.keys) >= 0, False)
        return Tfidf(grams, np.log((len(keys) + 1) / (counts + 1), dtype=np.float32) + 1, is_word)

    def encode(self, blocks: Blocks) -> Sparse:
        """[post, gram]. Each block has unit length, its unknown grams included. A last column of ones gives a bias."""
        numbers = tuple(self.grams.find(block.values) for block in blocks)
        offsets, columns, values = _weigh(numbers, tuple(block.offsets for block in blocks), self.idf)
        return Sparse(Ragged(columns, offsets), values, len(self.idf))

    def words_of(self, matrix: Sparse) -> Ragged:
        """The numbers of the word n-grams in each row of an encoded matrix."""
        return matrix.columns.where(self.is_word[matrix.columns.values])


@kernel
def _weigh(grams: tuple, ends: tuple, idf: np.ndarray) -> tuple[np.ndarray, ...]:
    """The rows of `encode`. A gram counts once a post; `fresh` marks those that this block has not had yet."""
    posts, unknown = len(ends[0]) - 1, np.uint32(len(idf) - 1)
    most = posts + sum([len(block) for block in grams])
    offsets, columns, values = np.zeros(posts + 1, np.int64), np.empty(most, np.int32), np.empty(most, np.float32)
    fresh, count = np.ones(len(idf), np.uint8), np.uint64(0)
    for post in range(posts):
        for block in range(len(grams)):
            found, first, unknowns = grams[block], count, 0
            for at in row_range(ends[block], post):
                gram = min(np.uint32(found[at]), unknown)
                columns[count] = gram
                count += np.uint64(fresh[gram] & (gram != unknown))
                fresh[gram], unknowns = 0, unknowns + (gram == unknown)
            square = unknowns * idf[unknown] ** 2
            for at in range(first, count):
                gram = np.uint32(columns[at])
                values[at], fresh[gram], square = idf[gram], 1, square + idf[gram] ** 2
            scale = np.float32(1 / np.sqrt(square))
            for at in range(first, count):
                values[at] *= scale
        columns[count], values[count] = unknown, 1
        offsets[post + 1] = count = count + np.uint64(1)
    return offsets, columns[:count], values[:count]
