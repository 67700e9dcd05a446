"""The one text normaliser: lower case and decomposed (NFKD). The tokeniser scans its bytes, each with its kind."""

import unicodedata
from collections.abc import Callable

import numpy as np
import polars as pl
from anyascii import anyascii

from geocnn.kernels.compiler import inline_kernel, kernel
from geocnn.kernels.hashing import bytes_of, strings_of
from geocnn.kernels.ragged import Ragged

MAX_CHARACTERS = 5000  # of one post

# The kinds. A MARK, such as an accent or any later byte of a character, belongs to what stands before it.
SPACE, SIGN, FLAG, UNSPACED, MARK, LETTER, DIGIT = range(7)
UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
# Skin tones, joiners and variation selectors would make a rare token of a common emoji.
RESPELLINGS = {"’": "'"} | dict.fromkeys("\u200b\u200d\ufe0e\ufe0f🏻🏼🏽🏾🏿", "")

LONGEST = 33  # bytes that one character may become


def kind_of(character: str) -> int:
    """Which of the kinds above a normalised character is."""
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if character == " ":
        return SPACE
    if category[0] == "M":
        return MARK
    if character.isalnum() or character == "_":
        return DIGIT if character in "0123456789" else UNSPACED if name.startswith(UNSPACED_SCRIPTS) else LETTER
    return FLAG if name.startswith("REGIONAL INDICATOR") else SIGN


def normal_form(character: str) -> str:
    """What one character becomes: none, one or several."""
    if character.isspace() or unicodedata.category(character) == "Cc":
        return " "
    return RESPELLINGS.get(character, unicodedata.normalize("NFKD", character).lower())


def name_form(character: str) -> str:
    """The same for matching names: in Latin letters, with capitals kept, and a space for any sign but @.

    A character of a script without spaces stays as it is, and is a word of its own.
    """
    plain = normal_form(character)
    if not plain or kind_of(plain[0]) == MARK:
        return ""
    if kind_of(plain[0]) == UNSPACED or unicodedata.name(character, "").startswith("HANGUL"):
        return f" {plain} "
    if not character.isalnum():
        return "@" if plain == "@" else " "
    latin = "".join(filter(str.isalnum, anyascii(character))).lower()
    return (latin.capitalize() if character.isupper() else latin)[:LONGEST]


class Normalizer:
    """Rewrites texts character by character, from a table that is filled in as characters come up."""

    def __init__(self, form: Callable[[str], str]) -> None:
        self.form = form
        self.ascii = np.array([(ord(plain), kind_of(plain)) for plain in map(form, map(chr, range(0x80)))], np.uint8)
        # A row a code point. Those that never come up are never touched, and take no memory.
        self.sizes = np.zeros(0x110000, np.uint8)  # one more than its bytes, so that 0 is "not yet"
        self.spellings = np.zeros((0x110000, LONGEST, 2), np.uint8)

    def __call__(self, texts: Ragged) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Bytes, kinds and offsets of UTF-8 texts. Each ends in a space, so a scanner may always look one ahead."""
        most, unmet = _measure(texts.values, texts.offsets, self.sizes)
        for point in set(unmet.tolist()):
            self._learn(point)
        if len(unmet):
            most, _ = _measure(texts.values, texts.offsets, self.sizes)
        return _spell(texts.values, texts.offsets, most, self.sizes, self.spellings, self.ascii)

    def _learn(self, point: int) -> None:
        parts = self.form(chr(point))
        spelling = [(byte, MARK if at else kind_of(part)) for part in parts for at, byte in enumerate(part.encode())]
        self.spellings[point, : len(spelling)] = np.reshape(spelling, (-1, 2))
        self.sizes[point] = len(spelling) + 1


normalize, normalize_names = Normalizer(normal_form), Normalizer(name_form)


def plain_words(texts: pl.Series) -> pl.Series:
    """Each text as its normalised words with a space between them: no accent, apostrophe or other sign is left."""
    content, _, offsets = normalize(bytes_of(texts))
    bare = strings_of(Ragged(content, offsets)).str.replace_all(r"[\p{M}']", "")
    return bare.str.replace_all(r"\W+", " ").str.strip_chars()


@inline_kernel
def _decode(content: np.ndarray, at: int) -> tuple[int, int]:
    """The code point of a character of several bytes, and their number."""
    size = 2 + (content[at] >= 0xE0) + (content[at] >= 0xF0)
    point = content[at] & (0x7F >> size)
    for later in range(at + 1, at + size):
        point = point << 6 | content[later] & 0x3F
    return point, size


@kernel
def _measure(content: np.ndarray, offsets: np.ndarray, sizes: np.ndarray) -> tuple[int, np.ndarray]:
    """Room enough for the normalised texts, and the code points that have no spelling yet."""
    most, unmet, new = len(offsets), np.empty((offsets[-1] - offsets[0]) // 2, np.uint32), 0
    for row in range(len(offsets) - 1):
        end = min(offsets[row + 1], offsets[row] + 4 * MAX_CHARACTERS)
        most += end - offsets[row]
        for at in range(np.uint64(offsets[row]), np.uint64(end)):
            if content[at] >= 0xC0:
                point, size = _decode(content, np.int64(at))
                unmet[new] = point
                most, new = most + max(0, sizes[point] - 1 - size), new + (sizes[point] == 0)
    return most, unmet[:new]


@kernel
def _spell(
    content: np.ndarray, offsets: np.ndarray, most: int, sizes: np.ndarray, spellings: np.ndarray, plain: np.ndarray
) -> tuple[np.ndarray, ...]:
    text, kinds, ends, count = np.empty(most, np.uint8), np.empty(most, np.uint8), np.zeros_like(offsets), 0
    for row in range(len(offsets) - 1):
        at, end, left = offsets[row], offsets[row + 1], MAX_CHARACTERS
        while at < end and left:
            byte, left = content[np.uint64(at)], left - 1
            if byte < 0x80:
                text[np.uint64(count)], kinds[np.uint64(count)] = plain[byte, 0], plain[byte, 1]
                at, count = at + 1, count + 1
            else:
                point, size = _decode(content, at)
                for part in range(sizes[point] - 1):
                    text[count + part], kinds[count + part] = spellings[point, part, 0], spellings[point, part, 1]
                at, count = at + size, count + sizes[point] - 1
        text[count], kinds[count] = ord(" "), SPACE
        ends[row + 1] = count = count + 1
    return text[:count], kinds[:count], ends
