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

    @staticmethod
    def fit(posts: pl.DataFrame, timezone: str, extra: Sequence[str] = ()) -> "Vectorizer":
        posts = posts.sample(min(SAMPLE, posts.height), seed=0)
        return Vectorizer(Tfidf.fit(blocks_of(posts, timezone, extra)), timezone, list(extra))

    def encode(self, posts: pl.DataFrame, tokens: Tokens, characters: Ragged) -> Sparse:
        """[post, gram], for posts whose texts are cut already."""
        return self.tfidf.encode(_blocks(posts, tokens, characters, self.timezone, self.extra))

    def encode_all(self, posts: pl.DataFrame) -> Sparse:
        """[post, gram], on every core."""

        def encode(chunk: pl.DataFrame) -> Sparse:
            return self.tfidf.encode(blocks_of(chunk, self.timezone, self.extra))

        return Sparse.stacked(list(threaded_map(encode, posts.iter_slices(CHUNK))))


def blocks_of(posts: pl.DataFrame, timezone: str, extra: Sequence[str] = ()) -> Blocks:
    """The keys of each post's words, characters and fields, and of its `extra` columns if there are any."""
    tokens = tokenize(posts["text"])
    return _blocks(posts, tokens, character_ngrams(tokens), timezone, extra)


def _blocks(posts: pl.DataFrame, tokens: Tokens, characters: Ragged, timezone: str, extra: Sequence[str]) -> Blocks:
    blocks = word_ngrams(tokens.keys, 2), characters, _field_keys(posts, timezone)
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
    keys = Ragged(hash_pair(values, field_marks).ravel(), np.arange(posts.height + 1) * values.shape[1])
    location = tokenize(posts["user_location"]).keys
    return Ragged.beside(keys.where(values.ravel() != EMPTY), location.with_values(~location.values))


def _column_keys(posts: pl.DataFrame, name: str) -> Ragged:
    """A key for each word and pair of words of an extra column, apart from the same words anywhere else."""
    words = word_ngrams(tokenize(posts[EXTRA + name]).keys, 2)
    return words.with_values(hash_pair(words.values, keys_of(pl.Series([name]))))
