"""Finding phrases in texts, however they are spaced, accented or capitalised, and with one letter wrong in a word.

A phrase is known by a polynomial hash of its letters alone. That of several words follows from theirs, so
"Park Güell" and "#parkguell" are one phrase.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from geocnn.kernels.compiler import inline_kernel, kernel
from geocnn.kernels.hashing import GOLDEN, KeyIndex, bytes_of, find_one
from geocnn.kernels.ragged import Ragged
from geocnn.text.normalize import normalize_names

BASE = np.uint64(0x100000001B3)
IN_CAPITALS = GOLDEN  # added to the key of initials that count only if written so
# People add and drop articles freely, so these are passed over.
CONNECTORS = "the of and de del dels la las el els le les los l d di da do du des der y i"
SHORTEST_TYPO, LONGEST_TYPO = 4, 16  # letters of a word that may be corrected
REMEMBERED = 1 << 15  # words whose corrections are kept while a batch is read
KEY, POWER, CAPITALS, START, END = range(5)  # the columns of `Words.facts`


@dataclass(frozen=True)
class Words:
    """The words of many texts, end to end."""

    facts: np.ndarray  # [word, 5]: its hash, BASE to its length, its capitals, and where it lies in `letters`
    offsets: np.ndarray  # [text]: where its words start
    letters: np.ndarray

    @staticmethod
    def of(texts: pl.Series, connectors: bool = False) -> "Words":
        """Cut a column, and leave out CONNECTORS unless asked for them."""
        letters, _, rows = normalize_names(bytes_of(texts))
        facts, offsets = _scan(letters, rows, _CONNECTORS[:0] if connectors else _CONNECTORS)
        return Words(facts, offsets, letters)

    @property
    def keys(self) -> Ragged:
        return Ragged(np.ascontiguousarray(self.facts[:, KEY]), self.offsets)

    def spans(self, longest: int) -> pl.DataFrame:
        """Every run of up to `longest` words within a text: its `text`, `first` and `last` word, and `key`."""
        text, first, last, key = _spans(self.facts, self.offsets, longest)
        return pl.DataFrame({"text": text, "first": first, "last": last, "key": key})

    def joined(self) -> np.ndarray:
        """[text]: the key of all its words as one phrase."""
        return _joined(self.facts, self.offsets)


@dataclass(frozen=True)
class Matches:
    """The phrases found in some texts. All arrays have a row a match."""

    phrases: Ragged  # by text: numbers of the index
    first: np.ndarray  # its first word, as a row of the texts' `Words`
    words: np.ndarray
    typos: np.ndarray  # words that were corrected


@dataclass(frozen=True)
class PhraseIndex:
    keys: KeyIndex  # of the phrases, and of their beginnings
    is_phrase: np.ndarray  # [key]: not just a beginning
    near_words: KeyIndex  # the words, whole and with any one letter left out
    corrections: np.ndarray  # [near word, 2]: the KEY and POWER of the word that it stands for

    @staticmethod
    def of(phrases: np.ndarray, beginnings: np.ndarray, words: Words | None = None) -> "PhraseIndex":
        """From keys. The distinct `phrases` are numbered in their order. Misspellings of any `words` are corrected."""
        keys = KeyIndex(phrases).extended(beginnings)
        is_phrase = np.arange(len(keys)) < len(phrases)
        if words is None:
            return PhraseIndex(keys, is_phrase, KeyIndex(), np.empty((0, 2), np.uint64))
        _, first, counts = np.unique(words.facts[:, KEY], return_index=True, return_counts=True)
        facts = words.facts[first[np.argsort(-counts, kind="stable")]]  # a slip goes to the commonest word
        near, word = _near_words(facts, words.letters)
        near, first = np.unique(near, return_index=True)
        return PhraseIndex(keys, is_phrase, KeyIndex(near), np.ascontiguousarray(facts[word[first], :2]))

    def find(self, words: Words) -> Matches:
        """The longest phrase from each word on, unless it lies within an earlier one. A text has each phrase once."""
        tables = (self.keys.keys, self.keys.slots), (self.near_words.keys, self.near_words.slots)
        found, offsets = _find(words.facts, words.offsets, words.letters, *tables, self.is_phrase, self.corrections)
        phrases, *others = found.T.copy()
        return Matches(Ragged(phrases, offsets), *others)


def _key_of(word: str) -> int:
    return sum(byte * int(BASE) ** place for place, byte in enumerate(reversed(word.encode()))) % 2**64


_CONNECTORS = np.array([_key_of(word) for word in CONNECTORS.split()], np.uint64)


@inline_kernel
def _lower(byte: int) -> np.uint64:
    return np.uint64(byte + 32 * ((byte >= ord("A")) & (byte <= ord("Z"))))


@kernel
def _scan(letters: np.ndarray, rows: np.ndarray, left_out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    facts, offsets, count = np.empty((len(letters) // 2 + 1, 5), np.uint64), np.zeros_like(rows), 0
    for row in range(len(rows) - 1):
        at = rows[row]
        while at < rows[row + 1]:
            start, key, power, capitals = at, np.uint64(0), np.uint64(1), 0
            while letters[at] != ord(" ") and (
                letters[at] != ord("@") or letters[at + 1] == ord(" ")
            ):  # a lone @ is a word
                key, power = key * BASE + _lower(letters[at]), power * BASE
                capitals += _lower(letters[at]) != letters[at]
                at += 1
            is_word = at > start
            for other in left_out[: len(left_out) * (0 < at - start <= 4)]:
                is_word &= key != other
            facts[count, KEY], facts[count, POWER], facts[count, CAPITALS] = key, power, capitals
            facts[count, START], facts[count, END] = start, at
            count, at = count + is_word, at + 1
        offsets[row + 1] = count
    return facts[:count], offsets


@kernel
def _joined(facts: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    keys = np.zeros(len(offsets) - 1, np.uint64)
    for text in range(len(keys)):
        for word in range(offsets[text], offsets[text + 1]):
            keys[text] = keys[text] * facts[word, POWER] + facts[word, KEY]
    return keys


@kernel
def _spans(facts: np.ndarray, offsets: np.ndarray, longest: int) -> tuple[np.ndarray, ...]:
    spans, keys, count = np.empty((3, len(facts) * longest), np.int64), np.empty(len(facts) * longest, np.uint64), 0
    for text in range(len(offsets) - 1):
        for first in range(offsets[text], offsets[text + 1]):
            key = np.uint64(0)
            for last in range(first, min(first + longest, offsets[text + 1])):
                key = keys[count] = key * facts[last, POWER] + facts[last, KEY]
                spans[0, count], spans[1, count], spans[2, count] = text, first, last
                count += 1
    return spans[0, :count].copy(), spans[1, :count].copy(), spans[2, :count].copy(), keys[:count]


@inline_kernel
def _slips(fact: np.ndarray, letters: np.ndarray, keys: np.ndarray) -> int:
    """Fill `keys` with a word's own key and those without each letter, and count them; 0 if it is no usual word."""
    start, length = np.int64(fact[START]), np.int64(fact[END] - fact[START])
    if not SHORTEST_TYPO <= length <= LONGEST_TYPO:
        return 0
    key = np.uint64(0)
    for at in range(length):
        if not ord("a") <= _lower(letters[start + at]) <= ord("z"):
            return 0
        keys[at + 1], key = key, key * BASE + _lower(letters[start + at])  # so far, the letters before it
    keys[0], after, power = key, np.uint64(0), np.uint64(1)
    for at in range(length - 1, -1, -1):
        keys[at + 1] = keys[at + 1] * power + after
        after, power = after + _lower(letters[start + at]) * power, power * BASE
    return int(length + 1)


@kernel
def _near_words(facts: np.ndarray, letters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The keys within a slip of each word, and the word of each."""
    keys, words = (
        np.empty((len(facts) + 1) * (LONGEST_TYPO + 1), np.uint64),
        np.empty(len(facts) * (LONGEST_TYPO + 1), np.int64),
    )
    count = 0
    for word in range(len(facts)):
        added = _slips(facts[word], letters, keys[count:])
        words[count : count + added] = word
        count += added
    return keys[:count], words[:count]


@kernel
def _find(
    facts: np.ndarray,
    offsets: np.ndarray,
    letters: np.ndarray,
    index: tuple,
    near: tuple,
    is_phrase: np.ndarray,
    corrections: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """[match, 4]: phrase, first word, words and typos; and where each text's matches start."""
    spelled, slips = _corrected(facts, letters, index, near, corrections)
    found, ends, count = np.empty((len(facts), 4), np.int32), np.zeros_like(offsets), 0
    for text in range(len(offsets) - 1):
        covered = offsets[text]
        for first in range(offsets[text], offsets[text + 1]):
            phrase, end, typos = -1, first + 1, 0
            if facts[first, CAPITALS] > 1:
                phrase = find_one(index, facts[first, KEY] + IN_CAPITALS)
                phrase = phrase if phrase >= 0 and is_phrase[phrase] else -1
            key, wrong = np.uint64(0), 0
            for last in range(first, offsets[text + 1]):
                key, wrong = key * spelled[last, POWER] + spelled[last, KEY], wrong + slips[last]
                number = find_one(index, key)
                if number < 0:
                    break
                if is_phrase[number] and (phrase < 0 or last > first or not wrong):
                    phrase, end, typos = number, last + 1, wrong
            if phrase >= 0 and end > covered:
                covered, is_new = end, True
                for earlier in range(ends[text], count):
                    is_new &= found[earlier, 0] != phrase
                found[count, 0], found[count, 1], found[count, 2], found[count, 3] = phrase, first, end - first, typos
                count += is_new
        ends[text + 1] = count
    return found[:count], ends


@kernel
def _corrected(
    facts: np.ndarray, letters: np.ndarray, index: tuple, near: tuple, corrections: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """[word, 2]: each KEY and POWER, with an unknown word replaced by a known one a slip away; and which were."""
    spelled, is_corrected = np.empty((len(facts), 2), np.uint64), np.zeros(len(facts), np.int32)
    keys, room = np.empty(LONGEST_TYPO + 1, np.uint64), min(REMEMBERED, len(facts))
    met, meant = np.zeros(room, np.uint64), np.full(room, -1, np.int32)  # most words come up again and again
    for word in range(len(facts)):
        key, power = facts[word, KEY], facts[word, POWER]
        slot = ((key * GOLDEN) >> np.uint64(32)) * np.uint64(room) >> np.uint64(32)  # a hash below `room`
        if len(corrections) and met[slot] != key:
            met[slot], meant[slot] = key, -1
            for slip in range(_slips(facts[word], letters, keys) if find_one(index, key) < 0 else 0):
                meant[slot] = find_one(near, keys[slip])
                if meant[slot] >= 0:
                    break
        if meant[slot] >= 0:
            key, power, is_corrected[word] = corrections[meant[slot], KEY], corrections[meant[slot], POWER], 1
        spelled[word, KEY], spelled[word, POWER] = key, power
    return spelled, is_corrected
