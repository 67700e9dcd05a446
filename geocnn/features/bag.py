"""A post as a TF-IDF bag of word n-grams, character n-grams and field values."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from geocnn.features.compiled import kernel
from geocnn.features.fields import DAY, HOUR, NO_TIME, seconds_of
from geocnn.features.keys import EMPTY, Index, join, keys_of
from geocnn.features.ngrams import character_ngrams, word_ngrams
from geocnn.features.ragged import Ragged, span
from geocnn.features.sparse import Sparse
from geocnn.features.tokens import Tokens, tokenize

MOST_GRAMS = 1 << 19
SAMPLE = 50_000  # posts that decide the grams


def _field_keys(posts: pl.DataFrame, timezone: str) -> Ragged:
    local = seconds_of(posts, timezone)
    times = [
        np.where(local == NO_TIME, EMPTY, part.view(np.uint64))
        for part in (local // HOUR % 24, local // DAY % 7, local // DAY)
    ]
    values = np.stack([keys_of(posts["user_id"]), keys_of(posts["source"]), *times], axis=1)
    keys = Ragged(
        join(values, np.arange(values.shape[1], dtype=np.uint64) << np.uint64(56)).ravel(),
        np.arange(posts.height + 1) * values.shape[1],
    )
    location = tokenize(posts["user_location"]).keys
    return Ragged.beside(keys.where(values.ravel() != EMPTY), location.holding(~location.values))


def blocks_of(posts: pl.DataFrame, tokens: Tokens, timezone: str) -> tuple[Ragged, Ragged, Ragged]:
    """The keys of each post's words, characters and fields."""
    return word_ngrams(tokens.keys, 2), character_ngrams(tokens), _field_keys(posts, timezone)


@dataclass(frozen=True)
class Bag:
    grams: Index
    idf: np.ndarray  # by gram; the last is that of an unknown one
    is_word: np.ndarray  # by gram: a word or a pair of words

    @staticmethod
    def of(posts: pl.DataFrame, timezone: str) -> "Bag":
        posts = posts.sample(min(SAMPLE, posts.height), seed=0)
        blocks = blocks_of(posts, tokenize(posts["text"]), timezone)
        keys = Ragged.beside(*blocks)
        grams = Index.of(keys.values, most=MOST_GRAMS)
        holders = Sparse.containing(keys.holding(grams.find(keys.values)), len(grams)).columns.values
        counts = np.bincount(holders, minlength=len(grams) + 1).clip(1)
        is_word = np.append(Index.of(blocks[0].values).find(grams.keys) >= 0, False)
        return Bag(grams, np.log((posts.height + 1) / (counts + 1), dtype=np.float32) + 1, is_word)

    def words_of(self, matrix: Sparse) -> Ragged:
        return matrix.columns.where(self.is_word.take(matrix.columns.values))

    def encode(self, blocks: tuple[Ragged, ...]) -> Sparse:
        """Each block has unit length, its unknown grams included. A last column of ones gives a bias."""
        offsets, columns, values = _weigh(
            tuple(self.grams.find(block.values) for block in blocks),
            tuple(block.offsets for block in blocks),
            self.idf,
        )
        return Sparse(Ragged(columns, offsets), values, len(self.idf))


@kernel
def _weigh(grams: tuple, ends: tuple, idf: np.ndarray) -> tuple[np.ndarray, ...]:
    posts, unknown = len(ends[0]) - 1, np.uint32(len(idf) - 1)
    most = posts + sum([len(block) for block in grams])
    offsets, columns, values = np.zeros(posts + 1, np.int64), np.empty(most, np.int32), np.empty(most, np.float32)
    fresh, count = np.ones(len(idf), np.uint8), np.uint64(0)
    for post in range(posts):
        for block in range(len(grams)):
            found, first, strangers = grams[block], count, 0
            for at in span(ends[block], post):
                gram = min(np.uint32(found[at]), unknown)
                columns[count] = gram
                count += np.uint64(fresh[gram] & (gram != unknown))
                fresh[gram], strangers = 0, strangers + (gram == unknown)
            square = strangers * idf[unknown] ** 2
            for at in range(first, count):
                gram = np.uint32(columns[at])
                values[at], fresh[gram], square = idf[gram], 1, square + idf[gram] ** 2
            scale = np.float32(1 / np.sqrt(square))
            for at in range(first, count):
                values[at] *= scale
        columns[count], values[count] = unknown, 1
        offsets[post + 1] = count = count + np.uint64(1)
    return offsets, columns[:count], values[:count]
