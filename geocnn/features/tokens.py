"""The one tokeniser. It cuts text much as the makers of the GloVe Twitter vectors did."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from geocnn.features.keys import bytes_of, hash_bytes
from geocnn.features.ragged import Ragged, offsets_of

MAX_CHARACTERS = 5000  # of one post
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
LETTER = rf"[\w--[{UNSPACED}]]"
EMOTICON = r"[:;=]['-]?(?:[)(|]+|[dp/](?-u:\b))"
TOKEN = "|".join(
    [
        "<url>|<3",
        rf"@{LETTER}+(?:[.@]{LETTER}+)*|@\w+|#{LETTER}+",  # handles may have a host, as on Mastodon and Bluesky
        r"[0-9]+(?:[.,:][0-9]+)+",
        r"n't|'(?:s|m|d|re|ve|ll)(?-u:\b)",
        rf"{LETTER}+",
        EMOTICON,
        r"[!?.]+",
        r"\p{Regional_Indicator}{2}",  # a flag
        r"\S\p{M}*",  # an emoji, a sign, or one character of a script that has no spaces
    ]
)
# Skin tones, joiners and variation selectors would make a rare token of a common emoji.
RESPELLINGS = {"’": "'", "n't": " n't", "n’t": " n't"} | dict.fromkeys("\u200b\u200d\ufe0e\ufe0f🏻🏼🏽🏾🏿", "")


@dataclass(frozen=True)
class Tokens:
    """The tokens of many texts."""

    words: pl.Series  # all of them, end to end
    offsets: np.ndarray

    @cached_property
    def spelling(self) -> Ragged:
        """The bytes of each token."""
        return bytes_of(self.words)

    @cached_property
    def keys(self) -> Ragged:
        return Ragged(hash_bytes(self.spelling.values, self.spelling.offsets), self.offsets)


def tokenize(texts: pl.Series) -> Tokens:
    """Cut a whole column. A null has no tokens."""
    if texts.null_count() == len(texts):
        return Tokens(texts.clear(), np.zeros(len(texts) + 1, np.int64))
    text = pl.first().str.head(MAX_CHARACTERS).str.normalize("NFKC").str.to_lowercase()
    text = text.str.replace_all(r"(?:https?://|www\.|pic\.twitter\.com/)[!-~]*", " <url> ")
    lists = texts.to_frame().select(text.str.replace_many(RESPELLINGS).str.extract_all(TOKEN)).to_series()
    words = lists.explode(empty_as_null=False, keep_nulls=False)
    return Tokens(words, offsets_of(lists.list.len().fill_null(0).to_numpy()))
