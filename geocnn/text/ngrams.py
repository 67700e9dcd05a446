"""Runs of words and of characters, as keys."""

import numpy as np

from geocnn.kernels.compiler import kernel
from geocnn.kernels.hashing import EMPTY, hash_pair
from geocnn.kernels.ragged import Ragged
from geocnn.text.tokens import Tokens

ACCENT = 0xCC  # the first of the two bytes of a combining accent, which people often leave out
SPACE = np.uint64(ord(" "))


def word_ngrams(words: Ragged, longest: int) -> Ragged:
    """Every run of 1 to `longest` words in each row."""
    return Ragged(*_word_ngrams(words.values, words.offsets, longest))


@kernel
def _word_ngrams(words: np.ndarray, offsets: np.ndarray, longest: int) -> tuple[np.ndarray, np.ndarray]:
    keys, ends, count = np.empty(len(words) * longest, np.uint64), np.zeros_like(offsets), 0
    for row in range(len(offsets) - 1):
        for start in range(offsets[row], offsets[row + 1]):
            for last in range(start, min(start + longest, offsets[row + 1])):
                keys[count] = words[last] if last == start else hash_pair(keys[count - 1], words[last])
                count += 1
        ends[row + 1] = count
    return keys[:count], ends


def character_ngrams(tokens: Tokens, shortest: int = 3, longest: int = 5) -> Ragged:
    """Every run of so many characters within a word and the spaces around it. #hashtags count as words."""
    spelling = tokens.spelling
    return Ragged(*_character_ngrams(spelling.values, spelling.offsets, tokens.keys.offsets, shortest, longest))


@kernel
def _character_ngrams(
    content: np.ndarray, starts: np.ndarray, offsets: np.ndarray, shortest: int, longest: int
) -> tuple[np.ndarray, np.ndarray]:
    keys = np.empty((1 + longest - shortest) * (starts[-1] - starts[0]) + 1, np.uint64)
    ends, count = np.zeros_like(offsets), np.uint64(0)
    characters = np.empty(starts[-1] - starts[0] + 2, np.uint64)
    for row in range(len(offsets) - 1):
        for token in range(offsets[row], offsets[row + 1]):
            first = content[starts[token]]
            if first == ord("@") or first == ord("<"):  # the letters of a handle or a link say nothing
                continue
            characters[0], length = SPACE, 1
            for at in range(starts[token] + (first == ord("#")), starts[token + 1]):
                if content[at] == ACCENT or (at and content[at - 1] == ACCENT):
                    continue
                if content[at] & 0xC0 == 0x80:  # a later byte of the same character
                    characters[length - 1] = characters[length - 1] << np.uint64(8) | np.uint64(content[at])
                else:
                    characters[length] = content[at]
                    length += 1
            characters[length] = SPACE
            for start in range(length + 2 - shortest):
                key = EMPTY
                for size in range(min(longest, length + 1 - start)):
                    key = keys[count] = hash_pair(key, characters[np.uint64(start + size)])
                    count += np.uint64(size + 1 >= shortest)
        ends[row + 1] = count
    return keys[:count], ends
