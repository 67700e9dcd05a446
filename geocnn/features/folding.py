"""Text to the bytes that the tokeniser scans: lower case, decomposed (NFKD), and each byte with its kind."""

import unicodedata

import numpy as np

from geocnn.features.compiled import kernel
from geocnn.features.ragged import Ragged

MAX_CHARACTERS = 5000  # of one post

# The kinds. A MARK, such as an accent or any later byte of a character, belongs to what stands before it.
SPACE, SIGN, FLAG, UNSPACED, MARK, LETTER, DIGIT = range(7)
UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
# Skin tones, joiners and variation selectors would make a rare token of a common emoji.
RESPELLINGS = {"’": "'"} | dict.fromkeys("\u200b\u200d\ufe0e\ufe0f🏻🏼🏽🏾🏿", "")

# A row a code point, filled in when it first comes up; the rest is never touched, and takes no memory.
_LONGEST = 33
_sizes = np.zeros(0x110000, np.uint8)  # one more than its bytes, so that 0 is "not yet"
_spellings = np.zeros((0x110000, _LONGEST, 2), np.uint8)


def kind_of(character: str) -> int:
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if character == " ":
        return SPACE
    if category[0] == "M":
        return MARK
    if character.isalnum() or character == "_":
        return DIGIT if character in "0123456789" else UNSPACED if name.startswith(UNSPACED_SCRIPTS) else LETTER
    return FLAG if name.startswith("REGIONAL INDICATOR") else SIGN


def folded(character: str) -> str:
    if character.isspace() or unicodedata.category(character) == "Cc":
        return " "
    return RESPELLINGS.get(character, unicodedata.normalize("NFKD", character).lower())


def fold(texts: Ragged) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Bytes, kinds and offsets of UTF-8 texts. Each ends in a space, so a scanner may always look one ahead."""
    points, offsets, unmet = _decode(texts.values, texts.offsets, _sizes)
    for point in set(unmet.tolist()):
        spelling = [
            (byte, MARK if at else kind_of(part))
            for part in folded(chr(point))
            for at, byte in enumerate(part.encode())
        ]
        _spellings[point, : len(spelling)] = np.reshape(spelling, (-1, 2))
        _sizes[point] = len(spelling) + 1
    return _spell(points, offsets, _sizes, _spellings)


@kernel
def _decode(content: np.ndarray, offsets: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Code points, their offsets, and those of them that have no spelling yet."""
    points, ends = np.empty(offsets[-1] - offsets[0], np.uint32), np.zeros_like(offsets)
    unmet, count, new = np.empty_like(points), 0, 0
    for row in range(len(offsets) - 1):
        at = offsets[row]
        while at < offsets[row + 1] and count - ends[row] < MAX_CHARACTERS:
            point, size = np.uint32(content[np.uint64(at)]), 1
            if point >= 0x80:
                size = 4 if point >= 0xF0 else 3 if point >= 0xE0 else 2
                point = np.uint32(point & (0x7F >> size))
                for later in range(at + 1, at + size):
                    point = np.uint32(point << 6 | content[later] & 0x3F)
            if not sizes[point]:
                unmet[new] = point
                new += 1
            points[np.uint64(count)] = point
            count, at = count + 1, at + size
        ends[row + 1] = count
    return points[:count], ends, unmet[:new]


@kernel
def _spell(points: np.ndarray, offsets: np.ndarray, sizes: np.ndarray, spellings: np.ndarray) -> tuple[np.ndarray, ...]:
    total = len(offsets) - len(points)
    for point in points:
        total += sizes[point]
    text, kinds, ends, count = (
        np.empty(total, np.uint8),
        np.empty(total, np.uint8),
        np.zeros_like(offsets),
        np.uint64(0),
    )
    for row in range(len(offsets) - 1):
        for point in points[offsets[row] : offsets[row + 1]]:
            text[count], kinds[count] = spellings[point, 0, 0], spellings[point, 0, 1]
            if sizes[point] != 2:  # any but the usual one byte
                for at in range(np.uint64(1), np.uint64(sizes[point] - 1)):
                    text[count + at], kinds[count + at] = spellings[point, at, 0], spellings[point, at, 1]
            count += np.uint64(sizes[point] - 1)
        text[count], kinds[count] = ord(" "), SPACE
        ends[row + 1] = count = count + np.uint64(1)
    return text, kinds, ends
