"""Rows of different lengths, stored end to end, so that nothing is ever padded."""

from dataclasses import dataclass

import numpy as np
from numba import njit

# Compiled once and kept on disk; releases the GIL, so that chunks run side by side.
kernel = njit(cache=True, nogil=True, error_model="numpy")


@dataclass(frozen=True)
class Ragged:
    values: np.ndarray
    offsets: np.ndarray  # row i is values[offsets[i] : offsets[i + 1]]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, rows: np.ndarray | slice) -> "Ragged":
        positions, offsets = _positions(self.offsets[:-1][rows], self.offsets[1:][rows])
        return Ragged(self.values[positions], offsets)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def rows(self) -> np.ndarray:
        """The row of each value."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def holding(self, values: np.ndarray) -> "Ragged":
        return Ragged(values, self.offsets)

    def where(self, keep: np.ndarray) -> "Ragged":
        return Ragged(self.values[keep], offsets_of(keep)[self.offsets])

    def head(self, most: int) -> "Ragged":
        """The first values of each row."""
        starts = self.offsets[:-1]
        positions, offsets = _positions(starts, np.minimum(self.offsets[1:], starts + most))
        return Ragged(self.values[positions], offsets)

    @staticmethod
    def grouped(values: np.ndarray, rows: np.ndarray, count: int) -> "Ragged":
        """Put each value in its row, keeping their order."""
        return Ragged(values[np.argsort(rows, kind="stable")], offsets_of(np.bincount(rows, minlength=count)))


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


@kernel
def _positions(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.zeros(len(starts) + 1, np.int64)
    for row in range(len(starts)):
        offsets[row + 1] = offsets[row] + ends[row] - starts[row]
    positions = np.empty(offsets[-1], np.int64)
    for row in range(len(starts)):
        for step in range(ends[row] - starts[row]):
            positions[offsets[row] + step] = starts[row] + step
    return positions, offsets
