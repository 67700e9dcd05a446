"""Runs of words, as keys."""

import numpy as np

from geocnn.features.keys import join
from geocnn.features.ragged import Ragged, kernel


def word_ngrams(words: Ragged, longest: int) -> Ragged:
    """Every run of 1 to `longest` words in each row."""
    return Ragged(*_word_ngrams(words.values, words.offsets, longest))


@kernel
def _word_ngrams(words: np.ndarray, offsets: np.ndarray, longest: int) -> tuple[np.ndarray, np.ndarray]:
    keys, ends, count = np.empty(len(words) * longest, np.uint64), np.zeros_like(offsets), 0
    for row in range(len(offsets) - 1):
        for start in range(offsets[row], offsets[row + 1]):
            for last in range(start, min(start + longest, offsets[row + 1])):
                keys[count] = words[last] if last == start else join(keys[count - 1], words[last])
                count += 1
        ends[row + 1] = count
    return keys[:count], ends
