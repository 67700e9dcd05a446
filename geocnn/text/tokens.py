"""The one tokeniser. It cuts text much as the makers of the GloVe Twitter vectors did.

Tokens are words, @handles, #hashtags, numbers, <url>, clitics (n't, 's), emoticons, runs of !?., and
single emoji, signs or characters of a script that has no spaces. tests/plain.py has the same rules as one
regular expression; this scanner is several times as fast as polars' and takes microseconds to start.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from geocnn.kernels.compiler import inline_kernel, kernel
from geocnn.kernels.hashing import EMPTY, bytes_of, hash_byte, strings_of
from geocnn.kernels.ragged import Ragged
from geocnn.text.normalize import DIGIT, FLAG, LETTER, MARK, SPACE, UNSPACED, normalize


@dataclass(frozen=True)
class Tokens:
    """The tokens of many texts, end to end."""

    spelling: Ragged  # the bytes of each token
    keys: Ragged  # the hash of each token, by text

    @cached_property
    def words(self) -> pl.Series:
        """Each token as a string."""
        return strings_of(self.spelling).str.normalize("NFC")


def tokenize(texts: pl.Series) -> Tokens:
    """Cut a whole column. A null has no tokens."""
    content, ends, keys, offsets = _scan(*normalize(bytes_of(texts)))
    return Tokens(Ragged(content, ends), Ragged(keys, offsets))


@kernel
def _scan(text: np.ndarray, kinds: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    content, keys = np.empty(len(text) * 5 // 4 + 5, np.uint8), np.empty(len(text), np.uint64)
    ends, offsets = np.empty(len(text) + 1, np.int64), np.zeros_like(rows)
    ends[0] = size = count = 0
    for row in range(len(rows) - 1):
        at = rows[row]
        while at < rows[row + 1]:
            if kinds[np.uint64(at)] == SPACE:
                at += 1
                continue
            key = EMPTY
            if _is_link(text, at):
                while 32 < text[np.uint64(at)] < 127:
                    at += 1
                for byte in b"<url>":
                    content[size], key, size = byte, hash_byte(key, byte), size + 1
            else:
                end = _token_end(text, kinds, at)
                for place in range(np.uint64(at), np.uint64(end)):
                    content[np.uint64(size)], key, size = text[place], hash_byte(key, text[place]), size + 1
                at = end
            keys[count], ends[count + 1], count = key, size, count + 1
            at += kinds[np.uint64(at)] == SPACE  # mostly one follows, and this spares a branch
        offsets[row + 1] = count
    return content[:size], ends[: count + 1], keys[:count], offsets


@inline_kernel
def _token_end(text: np.ndarray, kinds: np.ndarray, at: int) -> int:
    first, then = text[at], at + 1
    if kinds[at] == DIGIT:
        end = at
        while kinds[end] == DIGIT or (_among(text[end], b".,:") and kinds[end + 1] == DIGIT):
            end += 1
        return max(end, _word_end(text, kinds, then))
    if kinds[at] == LETTER:
        return at + 3 if _has(text, at, b"n't") else _word_end(text, kinds, then)
    if _among(first, b"@#") and kinds[then] >= LETTER:
        end = _word_end(text, kinds, then + 1)
        while first == ord("@") and _among(text[end], b".@") and kinds[end + 1] >= LETTER:  # as on Mastodon or Bluesky
            end = _word_end(text, kinds, end + 2)
        return end
    if first == ord("@") and kinds[then] == UNSPACED:
        while kinds[then] >= UNSPACED:
            then += 1
        return then
    if first == ord("'") and kinds[then] == LETTER:
        end = _word_end(text, kinds, then + 1)
        long = _has(text, then, b"re") or _has(text, then, b"ve") or _has(text, then, b"ll")
        if (end == at + 2 and _among(text[then], b"smd")) or (end == at + 3 and long):
            return end
    if _among(first, b":;="):
        mouth = then + _among(text[then], b"'-")
        if _among(text[mouth], b")(|"):
            return _run_end(text, mouth, b")(|")
        if _among(text[mouth], b"dp/") and kinds[mouth + 1] < MARK:
            return mouth + 1
    if _among(first, b"!?."):
        return _run_end(text, at, b"!?.")
    if _has(text, at, b"<3"):
        return at + 2
    then = at + 5 if kinds[at] == FLAG and kinds[at + 4] == FLAG else then
    while kinds[then] == MARK:
        then += 1
    return then


@inline_kernel
def _word_end(text: np.ndarray, kinds: np.ndarray, at: int) -> int:
    while kinds[np.uint64(at)] >= MARK:
        at += 1
    if text[at] == ord("'") and _has(text, at - 1, b"n't") and kinds[at - 2] >= MARK:
        return at - 1
    for scheme in (4, 5):  # a link may follow with no space before it
        if text[at] == ord(":") and at > scheme and kinds[at - scheme - 1] >= MARK and _is_http(text, at - scheme):
            return at - scheme
    return at


@inline_kernel
def _is_http(text: np.ndarray, at: int) -> bool:
    return _has(text, at, b"http://") or _has(text, at, b"https://")


@inline_kernel
def _is_link(text: np.ndarray, at: int) -> bool:
    return _is_http(text, at) or _has(text, at, b"www.") or _has(text, at, b"pic.twitter.com/")


@inline_kernel
def _run_end(text: np.ndarray, at: int, letters: bytes) -> int:
    while _among(text[at], letters):
        at += 1
    return at


@inline_kernel
def _among(byte: int, letters: bytes) -> bool:
    found = False
    for at in range(len(letters)):
        found |= byte == letters[at]
    return found


@inline_kernel
def _has(text: np.ndarray, at: int, start: bytes) -> bool:
    matched = 0
    while matched < len(start) and text[at + matched] == start[matched]:
        matched += 1
    return matched == len(start)
