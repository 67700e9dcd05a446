"""Rows of weights as 16-bit integers with a scale each, for kernels that wait on memory.

A weight is off by at most 1/65,000 of its row's largest.
"""

from dataclasses import dataclass

import numpy as np

from geocnn.kernels.compiler import kernel
from geocnn.kernels.simd import aligned, padded

LARGEST = np.iinfo(np.int16).max


@dataclass(frozen=True)
class Int16Table:
    """Weights are `numbers` times their row's scale."""

    numbers: np.ndarray  # [row, ..., column], padded to whole lanes
    scales: np.ndarray  # [row]
    columns: int

    @staticmethod
    def zeros(*shape: int) -> "Int16Table":
        """An empty table [row, ..., column]."""
        *outer, columns = shape
        numbers = aligned(*outer, padded(columns), dtype=np.int16)
        return Int16Table(numbers, np.zeros(shape[0], np.float32), columns)

    def put(self, first: int, rows: np.ndarray) -> None:
        """Store float32 `rows`, from the row `first` on."""
        _shrink(np.ascontiguousarray(rows), self.numbers[first:], self.scales[first:])


@kernel
def _shrink(rows: np.ndarray, numbers: np.ndarray, scales: np.ndarray) -> None:
    for row in range(len(rows)):
        given, out = rows[row].reshape(-1, rows.shape[-1]), numbers[row].reshape(-1, numbers.shape[-1])
        bits = np.int32(0)
        for value in given.ravel().view(np.int32):  # sizes order as their bits do, and this loop vectorises
            bits = max(bits, np.int32(value & 0x7FFFFFFF))
        scales[row] = (np.int32(bits).view(np.float32) + 1e-20) / LARGEST
        inverse = np.float32(1) / scales[row]
        for part in range(len(given)):
            for column in range(given.shape[1]):
                out[part, column] = np.rint(given[part, column] * inverse)
