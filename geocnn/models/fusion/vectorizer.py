"""A post as a TF-IDF vector of its word n-grams, character n-grams, fields and extra columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from geocnn.data.fields import DAY, HOUR, NO_TIME, seconds_of
from geocnn.io.schema import EXTRA
from geocnn.kernels.hashing import EMPTY, hash_pair, keys_of
from geocnn.kernels.ragged import Ragged
from geocnn.kernels.sparse import Sparse
from geocnn.text.ngrams import character_ngrams, word_ngrams
from geocnn.text.tfidf import Blocks, Tfidf
from geocnn.text.tokens import Tokens, tokenize
from geocnn.threads import threaded_map

SAMPLE = 50_000  # posts that decide the grams
CHUNK = 4096


@dataclass(frozen=True)
class Vectorizer:
    tfidf: Tfidf
    timezone: str
    extra: list[str]  # names of input columns
    # The shortest and longest character n-gram. 3 to 5 are three times the work, and were no better in any city.
    characters: tuple[int, int] = (4, 4)

    @staticmethod
    def fit(posts: pl.DataFrame, timezone: str, extra: Sequence[str] = ()) -> "Vectorizer":
        posts = posts.sample(min(SAMPLE, posts.height), seed=0)
        blocks = blocks_of(posts, tokenize(posts["text"]), timezone, extra, Vectorizer.characters)
        return Vectorizer(Tfidf.fit(blocks), timezone, list(extra))

    def encode(self, posts: pl.DataFrame, tokens: Tokens) -> Sparse:
        """[post, gram], for posts whose texts are cut already."""
        return self.tfidf.encode(blocks_of(posts, tokens, self.timezone, self.extra, self.characters))

    def encode_all(self, posts: pl.DataFrame) -> Sparse:
        """[post, gram], on every core."""
        parts = threaded_map(lambda chunk: self.encode(chunk, tokenize(chunk["text"])), posts.iter_slices(CHUNK))
        return Sparse.stacked(list(parts))


def blocks_of(
    posts: pl.DataFrame, tokens: Tokens, timezone: str, extra: Sequence[str], characters: tuple[int, int]
) -> Blocks:
    """The keys of each post's words, characters and fields, and of its `extra` columns if there are any."""
    blocks = word_ngrams(tokens.keys, 2), character_ngrams(tokens, *characters), _field_keys(posts, timezone)
    return (*blocks, Ragged.beside(*(_column_keys(posts, name) for name in extra))) if extra else blocks


def _field_keys(posts: pl.DataFrame, timezone: str) -> Ragged:
    """A key each for user, app, local hour, weekday and date, and one for each word of the profile location."""
    local = seconds_of(posts, timezone)
    times = [
        np.where(local == NO_TIME, EMPTY, part.view(np.uint64))
        for part in (local // HOUR % 24, local // DAY % 7, local // DAY)
    ]
    values = np.stack([keys_of(posts["user_id"]), keys_of(posts["source"]), *times], axis=1)
    field_marks = np.arange(values.shape[1], dtype=np.uint64) << np.uint64(56)
    keys = Ragged.even(hash_pair(values, field_marks))
    location = tokenize(posts["user_location"]).keys
    return Ragged.beside(keys.where(values.ravel() != EMPTY), location.with_values(~location.values))


def _column_keys(posts: pl.DataFrame, name: str) -> Ragged:
    """A key for each word and pair of words of an extra column, apart from the same words anywhere else."""
    words = word_ngrams(tokenize(posts[EXTRA + name]).keys, 2)
    return words.with_values(hash_pair(words.values, keys_of(pl.Series([name]))))
