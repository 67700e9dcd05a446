"""Sparse matrices for predicting: saved as arrays, and with the few operations that ranking needs.

scipy builds them. With its operations in place of these kernels, fusion's prediction takes 1.5 times as long.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from geocnn.kernels.compiler import inline_kernel, kernel
from geocnn.kernels.ragged import Ragged, row_range
from geocnn.kernels.simd import LANES, bits_above, load, lowest_bit, padded, prefetch, store
from geocnn.kernels.top_k import top_k, top_k_workspace

if TYPE_CHECKING:
    from scipy.sparse import csr_array

USUAL = 256  # entries that a row of a product gets room for at first
AHEAD = np.uint64(16)  # rows by which fetching runs ahead of adding
SCAN = 16  # sums that can be scanned in the time that one entry takes to look up again


@dataclass(frozen=True)
class Sparse:
    """A float32 matrix in compressed rows (CSR). A column may stand twice in a row; its values then add up."""

    columns: Ragged
    values: np.ndarray
    width: int

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, rows: np.ndarray | slice) -> "Sparse":
        return Sparse(self.columns[rows], self.columns.with_values(self.values)[rows].values, self.width)

    @staticmethod
    def counting(columns: Ragged, width: int) -> "Sparse":
        """How often each column stands in each row; a negative one stands for none."""
        columns = columns.where(columns.values >= 0)
        ones = np.ones(len(columns.values), np.float32)
        return Sparse(columns.with_values(columns.values.astype(np.int32, copy=False)), ones, width)

    @staticmethod
    def containing(columns: Ragged, width: int) -> "Sparse":
        """Whether each column stands in each row."""
        firsts = Ragged(*_without_repeats(columns.values, columns.offsets, width))
        return Sparse(firsts, np.ones(len(firsts.values), np.float32), width)

    @staticmethod
    def one_hot(columns: np.ndarray, width: int) -> "Sparse":
        """A row for each of `columns`, with a 1 there; a negative one gives an empty row."""
        return Sparse.counting(Ragged(columns, np.arange(len(columns) + 1)), width)

    @staticmethod
    def evenly(columns: np.ndarray, values: np.ndarray, width: int) -> "Sparse":
        """From `columns` and `values`, both [row, entry]. An entry with a negative column is left out."""
        matrix = Sparse(
            Ragged.even(columns.astype(np.int32, copy=False)), values.astype(np.float32, copy=False).ravel(), width
        )
        return matrix.where(matrix.columns.values >= 0)

    @staticmethod
    def summed(*parts: "Sparse") -> "Sparse":
        """The sum of matrices that have the same rows."""
        values = Ragged.beside(*(part.columns.with_values(part.values) for part in parts)).values
        return Sparse(Ragged.beside(*(part.columns for part in parts)), values, max(part.width for part in parts))

    @staticmethod
    def stacked(parts: list["Sparse"]) -> "Sparse":
        """The rows of each matrix below those of the one before."""
        columns = Ragged.stacked([part.columns for part in parts])
        return Sparse(columns, np.concatenate([part.values for part in parts]), parts[0].width)

    @staticmethod
    def of(matrix: "csr_array") -> "Sparse":
        """From a scipy matrix."""
        matrix = matrix.tocsr()
        return Sparse(
            Ragged(matrix.indices.astype(np.int32), matrix.indptr.astype(np.int64)),
            matrix.data.astype(np.float32),
            matrix.shape[1],
        )

    @staticmethod
    def of_pairs(
        rows: np.ndarray,
        columns: np.ndarray,
        shape: tuple[int, int],
        onto: "Sparse | None" = None,
        weights: np.ndarray | None = None,
    ) -> "Sparse":
        """The count of each pair without a negative side, or the sum of its `weights`, `onto` a smaller matrix."""
        from scipy.sparse import csr_array

        known = (rows >= 0) & (columns >= 0)
        values = np.ones(known.sum(), np.float32) if weights is None else weights[known].astype(np.float32)
        matrix = csr_array((values, (rows[known].astype(np.int32), columns[known].astype(np.int32))), shape)
        if onto is not None:
            earlier = onto.scipy()
            earlier.resize(shape)
            matrix += earlier
        return Sparse.of(matrix)

    def scipy(self) -> "csr_array":
        """As a scipy matrix."""
        from scipy.sparse import csr_array

        matrix = csr_array((self.values, self.columns.values, self.columns.offsets), (len(self), self.width), copy=True)
        matrix.sum_duplicates()
        return matrix

    def where(self, keep: np.ndarray) -> "Sparse":
        """Only the entries marked in `keep`, a mask over `values`."""
        return Sparse(self.columns.where(keep), self.columns.with_values(self.values).where(keep).values, self.width)

    def shares(self, extra: float = 0) -> "Sparse":
        """Each row over its total, to which `extra` is added so that little evidence weighs little."""
        return self.with_values(self.values / np.repeat(self.totals() + extra, self.columns.lengths))

    def scaled(self, factor: float) -> "Sparse":
        return self if factor == 1 else self.with_values(self.values * factor)

    def with_values(self, values: np.ndarray) -> "Sparse":
        """The same entries, holding other values."""
        return replace(self, values=values.astype(np.float32, copy=False))

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Offsets, columns and values: the matrix as a kernel takes it."""
        return self.columns.offsets, self.columns.values, self.values

    def totals(self) -> np.ndarray:
        """The sum of each row."""
        return _totals(self.columns.offsets, self.values)

    def summary(self, weights: np.ndarray) -> np.ndarray:
        """[3, row]: its dot product with `weights`, and the highest and lowest of 0 and its columns' weights."""
        return _summary(self.arrays, weights)

    def product(self, other: "Sparse", less: "Sparse | None" = None, above: float = 0.0) -> "Sparse":
        """self @ other - less, of which only the entries `above` a bar are kept."""
        less_arrays = (
            less.arrays if less is not None else (np.zeros(len(self) + 1, np.int64), self.columns.values, self.values)
        )
        offsets, columns, values = _product(self.arrays, other.arrays, less_arrays, other.width, above)
        return Sparse(Ragged(columns, offsets), values, other.width)

    def dense_product(self, other: "Sparse") -> np.ndarray:
        """self @ other, as an array."""
        product = np.zeros((len(self), other.width), np.float32)
        _add_product(self.arrays, other.arrays, product)
        return product

    def largest(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """[row, count]: the columns with the largest positive values, and then -1; and those values, and then 0."""
        return Sparse.largest_of_sum([self], [1], count)

    @staticmethod
    def largest_of_sum(parts: list["Sparse"], weights: list[float], count: int) -> tuple[np.ndarray, np.ndarray]:
        """The same for a weighted sum of matrices, which is never built."""
        whole, rows = Sparse.stacked(parts), len(parts[0])
        most = int(whole.columns.lengths.reshape(len(parts), rows).sum(axis=0).max(initial=0))
        return _largest(whole.arrays, np.array(weights, np.float32), max(part.width for part in parts), most, count)

    def heaviest(self, count: int) -> "Sparse":
        """Only the `count` largest positive values of each row."""
        return Sparse.evenly(*self.largest(count), self.width)

    def at(self, columns: np.ndarray | Ragged) -> np.ndarray:
        """The values at `columns`, one row of them for all or one for each; 0 outside the matrix.

        They are [row, k] for a table of columns, and end to end for ragged ones.
        """
        if isinstance(columns, np.ndarray):
            return self.at(Ragged.even(columns)).reshape(len(self), columns.shape[1])
        return _at(self.arrays, columns.values.astype(np.int32, copy=False), columns.offsets, self.width)


@inline_kernel
def add_row(matrix: tuple, row: int, weight: float, out: np.ndarray) -> None:
    """Add `weight` times a row of the matrix to the dense vector `out`."""
    offsets, columns, values = matrix
    for at in row_range(offsets, row):
        out[np.uint32(columns[at])] += weight * values[at]


@inline_kernel
def prefetch_row(matrix: tuple, row: int) -> None:
    offsets, columns, values = matrix
    prefetch(columns, (offsets[row],))
    prefetch(values, (offsets[row],))


@inline_kernel
def _clear_row(matrix: tuple, row: int, out: np.ndarray) -> None:
    offsets, columns, _ = matrix
    for at in row_range(offsets, row):
        out[np.uint32(columns[at])] = 0


@kernel
def _add_product(left: tuple, right: tuple, product: np.ndarray) -> None:
    offsets, columns, values = left
    for row in range(len(product)):
        out = product[row]
        for entry in row_range(offsets, row):
            add_row(right, columns[entry], values[entry], out)


@kernel
def _product(left: tuple, right: tuple, less: tuple, width: int, above: float) -> tuple[np.ndarray, ...]:
    """Gustavson's product: add up each row in a dense buffer, then collect it by scanning or by retracing."""
    (left_offsets, middles, weights), (right_offsets, right_columns, _) = left, right
    reached = np.zeros(len(left_offsets) - 1, np.int64)
    for row in range(len(reached)):
        for entry in row_range(left_offsets, row):
            reached[row] += right_offsets[middles[entry] + 1] - right_offsets[middles[entry]]
    bar, most = np.float32(above), 1 + min(reached.sum(), USUAL * len(reached))
    offsets, columns, values = np.zeros_like(left_offsets), np.empty(most, np.int32), np.empty(most, np.float32)
    sums, count = np.zeros(padded(width), np.float32), np.uint64(0)
    for row in range(len(reached)):
        if offsets[row] + min(reached[row], width) >= len(columns):
            most = len(columns) + width
            columns, values = (
                np.append(columns, np.empty(most, np.int32)),
                np.append(values, np.empty(most, np.float32)),
            )
        for entry in row_range(left_offsets, row):
            prefetch_row(right, middles[min(entry + AHEAD, np.uint64(len(middles) - 1))])
            add_row(right, middles[entry], weights[entry], sums)
        add_row(less, row, np.float32(-1), sums)
        if reached[row] * SCAN > width:
            for first in range(0, width, LANES):
                bits = bits_above(load(sums, (first,)), bar)
                while bits:
                    lane, bits = lowest_bit(bits)
                    column = np.uint32(first + lane)
                    columns[count], values[count] = column, sums[column]
                    count += np.uint64(1)
                store(sums, (first,), 0)
        else:
            for entry in row_range(left_offsets, row):
                for at in row_range(right_offsets, middles[entry]):
                    column = np.uint32(right_columns[at])
                    columns[count], values[count] = column, sums[column]
                    count += np.uint64(sums[column] > bar)
                    sums[column] = 0
            _clear_row(less, row, sums)
        offsets[row + 1] = count
    return offsets, columns[:count], values[:count]


@kernel
def _at(matrix: tuple, wanted: np.ndarray, ends: np.ndarray, width: int) -> np.ndarray:
    offsets, is_shared = matrix[0], len(ends) == 2  # one row of `wanted` serves all
    found = np.zeros(len(wanted) * (len(offsets) - 1 if is_shared else 1), np.float32)
    row_values = np.zeros(width + 1, np.float32)
    for row in range(len(offsets) - 1):
        if offsets[row] < offsets[row + 1]:
            add_row(matrix, row, np.float32(1), row_values)
            shift = np.uint64(row * len(wanted) if is_shared else 0)
            for at in row_range(ends, 0 if is_shared else row):
                found[at + shift] = row_values[min(np.uint64(wanted[at]), np.uint64(width))]
            _clear_row(matrix, row, row_values)
    return found


@kernel
def _without_repeats(columns: np.ndarray, offsets: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    firsts, ends, count = np.empty(len(columns), np.int32), np.zeros_like(offsets), np.uint64(0)
    last_row = np.full(width + 1, -1, np.int32)
    for row in range(len(offsets) - 1):
        last_row[width] = row  # where negative columns land
        for at in row_range(offsets, row):
            column = min(np.uint64(columns[at]), np.uint64(width))
            firsts[count] = column
            count += np.uint64(last_row[column] != row)
            last_row[column] = row
        ends[row + 1] = count
    return firsts[:count], ends


@kernel
def _totals(offsets: np.ndarray, values: np.ndarray) -> np.ndarray:
    totals = np.empty(len(offsets) - 1, np.float32)
    for row in range(len(totals)):
        total = np.float32(0)
        for at in row_range(offsets, row):
            total += values[at]
        totals[row] = total
    return totals


@kernel
def _summary(matrix: tuple, weights: np.ndarray) -> np.ndarray:
    offsets, columns, values = matrix
    summary = np.zeros((3, len(offsets) - 1), np.float32)
    for row in range(len(offsets) - 1):
        total = high = low = np.float32(0)
        for at in row_range(offsets, row):
            weight = weights[np.uint32(columns[at])]
            total, high, low = total + weight * values[at], max(high, weight), min(low, weight)
        summary[0, row], summary[1, row], summary[2, row] = total, high, low
    return summary


@kernel
def _largest(parts: tuple, weights: np.ndarray, width: int, most: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`parts` are matrices of one shape, each below the one before. A row of their sum has `most` entries at most."""
    offsets, columns, values = parts
    rows = (len(offsets) - 1) // len(weights)
    found, totals = np.full((rows, count), -1, np.int32), np.zeros((rows, count), np.float32)
    sums, reached, merged = np.zeros(width, np.float32), np.empty(most + 1, np.uint32), np.empty(most, np.float32)
    best, workspace = np.empty(count, np.int32), top_k_workspace(most)
    for row in range(rows):
        size = np.uint64(0)
        for part in range(len(weights)):
            for at in row_range(offsets, part * rows + row):
                column = reached[size] = np.uint32(columns[at])
                size += np.uint64(sums[column] == 0)
                sums[column] += weights[part] * values[at]
        for at in range(size):
            merged[at], sums[reached[at]] = sums[reached[at]], 0
        for place in range(top_k(merged[:size], 0.0, best, workspace)):
            found[row, place], totals[row, place] = reached[best[place]], merged[best[place]]
    return found, totals
