"""Strings as 64-bit hashes. A run folder holds these keys, and so no word, handle or user id.

With a pandas Index in place of KeyIndex, one post takes 1.12 times as long.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl
import pyarrow as pa

from geocnn.kernels.compiler import inline_kernel, kernel
from geocnn.kernels.ragged import Ragged, row_range
from geocnn.kernels.simd import prefetch
from geocnn.kernels.sparse import Sparse

EMPTY = np.uint64(0xCBF29CE484222325)  # FNV-1a, whose values will never change with a library's version
PRIME = np.uint64(0x100000001B3)
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
ROUND = 2048  # keys that are looked up together
AHEAD = 48  # keys by which fetching their slots runs ahead


def bytes_of(strings: pl.Series) -> Ragged:
    """The UTF-8 of each string; a null has none."""
    if strings.null_count() == len(strings):
        return Ragged(np.frombuffer(b"", np.uint8), np.zeros(len(strings) + 1, np.int64))
    strings = strings.fill_null("") if strings.has_nulls() else strings  # a cell that was blanked keeps its bytes
    array = strings.to_arrow(compat_level=pl.CompatLevel.oldest())
    _, offsets, content = array.buffers()
    offsets = np.frombuffer(offsets, np.int64)[array.offset : array.offset + len(array) + 1]
    return Ragged(np.frombuffer(memoryview(content).toreadonly(), np.uint8), offsets.copy())


def strings_of(content: Ragged) -> pl.Series:
    """The reverse of `bytes_of`."""
    buffers = map(pa.py_buffer, (content.offsets, content.values))
    return pl.Series(pa.LargeStringArray.from_buffers(len(content), *buffers))


@inline_kernel
def hash_byte(key: np.uint64, byte: int) -> np.uint64:
    """The key of a string that is one byte longer."""
    return (key ^ np.uint64(byte)) * PRIME


@kernel
def _hash_rows(content: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    keys = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(keys)):
        key = EMPTY
        for at in row_range(offsets, row):
            key = hash_byte(key, content[at])
        keys[row] = key
    return keys


def keys_of(strings: pl.Series) -> np.ndarray:
    """The key of each string; that of a null is EMPTY."""
    content = bytes_of(strings)
    return _hash_rows(content.values, content.offsets)


@kernel
def hash_pair(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The key of a pair of keys; either may be one key or many."""
    return ((first ^ (first >> np.uint64(29))) * GOLDEN) ^ second


@dataclass(frozen=True)
class KeyIndex:
    """Numbers a set of keys from 0, and finds many at once: a hash table with linear probing."""

    keys: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))

    def __len__(self) -> int:
        return len(self.keys)

    @staticmethod
    def of(keys: np.ndarray, min_count: int = 1, most: int | None = None) -> "KeyIndex":
        """The keys that are common enough, commonest first, which keeps the busy rows of a table together."""
        distinct, counts = np.unique(keys[keys != EMPTY], return_counts=True)
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= min_count)]
        return KeyIndex(distinct[order[:most]])

    def extended(self, *keys: np.ndarray) -> "KeyIndex":
        """With these keys too. Those that it had keep their numbers."""
        more = np.concatenate(keys)
        return KeyIndex(np.concatenate([self.keys, KeyIndex.of(more[self.find(more) < 0]).keys]))

    @cached_property
    def slots(self) -> np.ndarray:
        """The hash table: the number of the key in each slot, or -1."""
        return _fill(self.keys, np.full(4 << len(self).bit_length(), -1, np.int32))

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The number of each key, or -1."""
        return _find(self.keys, self.slots, keys)

    def present_in(self, keys: Ragged) -> Sparse:
        """[row, number]: whether the row has that key."""
        return Sparse.containing(keys.with_values(self.find(keys.values)), len(self))


@inline_kernel
def _slot(slots: np.ndarray, key: np.uint64, attempt: int) -> np.uint64:
    return (((key * GOLDEN) >> np.uint64(32)) + np.uint64(attempt)) & np.uint64(len(slots) - 1)


@inline_kernel
def find_one(index: tuple, key: np.uint64) -> int:
    """Within a kernel: the number of a key, or -1. `index` is the `keys` and `slots` of a KeyIndex."""
    known, slots = index
    attempt = 0
    while slots[_slot(slots, key, attempt)] >= 0 and known[slots[_slot(slots, key, attempt)]] != key:
        attempt += 1
    return slots[_slot(slots, key, attempt)]


@kernel
def _fill(known: np.ndarray, slots: np.ndarray) -> np.ndarray:
    for number, key in enumerate(known):
        attempt = 0
        while slots[_slot(slots, key, attempt)] >= 0 and known[slots[_slot(slots, key, attempt)]] != key:
            attempt += 1
        slots[_slot(slots, key, attempt)] = number
    return slots


@kernel
def _find(known: np.ndarray, slots: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """In rounds, each over the keys whose slot held another. With no branch, many wait on memory at once."""
    numbers, waiting = np.empty(len(keys), np.int32), np.empty(ROUND, np.uint32)
    for first in range(0, len(keys), ROUND):
        count, attempt = min(ROUND, len(keys) - first), 0
        for turn in range(count):
            waiting[turn] = first + turn
        while count:
            for turn in range(count):
                prefetch(slots, (_slot(slots, keys[waiting[min(turn + AHEAD, count - 1)]], attempt),))
                at = waiting[turn]
                numbers[at] = slots[_slot(slots, keys[at], attempt)]
            left = np.uint64(0)
            for turn in range(count if len(known) else 0):
                at = waiting[left] = waiting[turn]
                number = numbers[at]
                left += np.uint64((number >= 0) & (known[np.uint32(number & ~(number >> 31))] != keys[at]))
            count, attempt = int(np.int64(left)), attempt + 1
    return numbers


def distinct_in_rows(keys: Ragged) -> np.ndarray:
    """Each key once for every row that has it, for counting posts rather than mentions."""
    return pl.DataFrame({"row": keys.rows, "key": keys.values}).unique()["key"].to_numpy()
