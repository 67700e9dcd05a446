"""Rows of different lengths, stored end to end, so that nothing is ever padded."""

from dataclasses import dataclass

import numpy as np

from geocnn.kernels.compiler import inline_kernel, kernel


@dataclass(frozen=True)
class Ragged:
    """A list of arrays as one array. Indexing picks rows."""

    values: np.ndarray
    offsets: np.ndarray  # row i is values[offsets[i] : offsets[i + 1]]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, rows: np.ndarray | slice) -> "Ragged":
        if isinstance(rows, slice) and rows.step is None:
            start, stop, _ = rows.indices(len(self))
            offsets = self.offsets[start : max(start, stop) + 1]
            return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])
        return self.cut(self.offsets[:-1][rows], self.offsets[1:][rows])

    @property
    def lengths(self) -> np.ndarray:
        """The number of values in each row."""
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def rows(self) -> np.ndarray:
        """The row of each value."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def with_values(self, values: np.ndarray) -> "Ragged":
        """The same rows, holding other values."""
        return Ragged(values, self.offsets)

    def where(self, keep: np.ndarray) -> "Ragged":
        """Only the values marked in `keep`, a mask over `values`."""
        return self if keep.all() else Ragged(*_where(self.values, self.offsets, keep))

    def cut(self, starts: np.ndarray, ends: np.ndarray) -> "Ragged":
        """New rows, each the values from one of `starts` up to one of `ends`."""
        positions, offsets = _positions(starts, ends)
        return Ragged(self.values[positions], offsets)

    def head(self, most: int) -> "Ragged":
        """The first values of each row."""
        if self.lengths.max(initial=0) <= most:
            return self
        starts = self.offsets[:-1]
        return self.cut(starts, np.minimum(self.offsets[1:], starts + most))

    @staticmethod
    def even(table: np.ndarray) -> "Ragged":
        """The rows of a table."""
        return Ragged(table.ravel(), np.arange(len(table) + 1) * table.shape[1])

    @staticmethod
    def beside(*parts: "Ragged") -> "Ragged":
        """Each row of the first, followed by that of the others."""
        offsets = np.sum([part.offsets for part in parts], axis=0)
        values, starts = np.empty(offsets[-1], parts[0].values.dtype), offsets[:-1].copy()
        for part in parts:
            _append(part.values, part.offsets, values, starts)
        return Ragged(values, offsets)

    @staticmethod
    def stacked(parts: list["Ragged"]) -> "Ragged":
        """The rows of each part below those of the one before."""
        return Ragged(
            np.concatenate([part.values for part in parts]),
            offsets_of(np.concatenate([part.lengths for part in parts])),
        )

    @staticmethod
    def grouped(values: np.ndarray, rows: np.ndarray, count: int) -> "Ragged":
        """Put each value in its row, keeping their order."""
        return Ragged(values[np.argsort(rows, kind="stable")], offsets_of(np.bincount(rows, minlength=count)))


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Where each row starts, and the last ends, given their lengths."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


@inline_kernel
def row_range(offsets: np.ndarray, row: int) -> range:
    """The positions of a row's values. They are unsigned, which spares each use a check for negative indices."""
    return range(np.uint64(offsets[row]), np.uint64(offsets[row + 1]))


@inline_kernel
def longest(offsets: np.ndarray) -> int:
    """The length of the longest row."""
    most = 0
    for row in range(len(offsets) - 1):
        most = max(most, offsets[row + 1] - offsets[row])
    return most


@kernel
def _positions(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.zeros(len(starts) + 1, np.int64)
    for row in range(len(starts)):
        offsets[row + 1] = offsets[row] + ends[row] - starts[row]
    positions = np.empty(offsets[-1], np.int64)
    for row in range(len(starts)):
        shift = starts[row] - offsets[row]
        for at in row_range(offsets, row):
            positions[at] = np.int64(at) + shift
    return positions, offsets


@kernel
def _where(values: np.ndarray, offsets: np.ndarray, keep: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    kept, ends, count = np.empty(len(values) + 1, values.dtype), np.zeros_like(offsets), np.uint64(0)
    for row in range(len(offsets) - 1):
        for at in row_range(offsets, row):
            kept[count] = values[at]
            count += np.uint64(keep[at])
        ends[row + 1] = count
    return kept[:count], ends


@kernel
def _append(values: np.ndarray, offsets: np.ndarray, whole: np.ndarray, starts: np.ndarray) -> None:
    for row in range(len(starts)):
        shift = np.uint64(starts[row] - offsets[row])
        for at in row_range(offsets, row):
            whole[at + shift] = values[at]
        starts[row] += offsets[row + 1] - offsets[row]
