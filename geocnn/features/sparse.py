"""Sparse matrices for predicting: saved as arrays, and with the few operations that ranking needs.

scipy builds them. It does not serve posts, as each of its calls is slow to start.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from geocnn.features.compiled import kernel, step
from geocnn.features.ragged import Ragged

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class Sparse:
    """Compressed rows. A column may stand twice in a row; its values then add up."""

    columns: Ragged
    values: np.ndarray
    width: int

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, rows: np.ndarray | slice) -> "Sparse":
        return Sparse(self.columns[rows], self.columns.holding(self.values)[rows].values, self.width)

    @staticmethod
    def counting(columns: Ragged, width: int) -> "Sparse":
        """How often each column stands in each row; a negative one stands for none."""
        columns = columns.where(columns.values >= 0)
        return Sparse(columns.holding(columns.values.astype(np.int32)), np.ones(len(columns.values), np.float32), width)

    @staticmethod
    def containing(columns: Ragged, width: int) -> "Sparse":
        """Whether each column stands in each row."""
        return Sparse.counting(columns.holding(_without_repeats(columns.values, columns.offsets, width)), width)

    @staticmethod
    def one_hot(columns: np.ndarray, width: int) -> "Sparse":
        return Sparse.counting(Ragged(columns, np.arange(len(columns) + 1)), width)

    @staticmethod
    def evenly(columns: np.ndarray, values: np.ndarray, width: int) -> "Sparse":
        """From two matrices: the same number of entries in each row."""
        offsets = np.arange(len(columns) + 1) * columns.shape[1]
        matrix = Sparse(Ragged(columns.astype(np.int32).ravel(), offsets), values.astype(np.float32).ravel(), width)
        return matrix.where(matrix.columns.values >= 0)

    @staticmethod
    def summed(*parts: "Sparse") -> "Sparse":
        values = Ragged.beside(*(part.columns.holding(part.values) for part in parts)).values
        return Sparse(Ragged.beside(*(part.columns for part in parts)), values, max(part.width for part in parts))

    @staticmethod
    def of(matrix: "csr_array") -> "Sparse":
        matrix = matrix.tocsr()
        return Sparse(
            Ragged(matrix.indices.astype(np.int32), matrix.indptr.astype(np.int64)),
            matrix.data.astype(np.float32),
            matrix.shape[1],
        )

    @staticmethod
    def of_pairs(
        rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int], onto: "Sparse | None" = None
    ) -> "Sparse":
        """How often each pair without a negative side stands, added to a matrix that may be smaller."""
        from scipy.sparse import csr_array

        known = (rows >= 0) & (columns >= 0)
        matrix = csr_array(
            (np.ones(known.sum(), np.float32), (rows[known].astype(np.int32), columns[known].astype(np.int32))), shape
        )
        if onto is not None:
            earlier = onto.scipy()
            earlier.resize(shape)
            matrix += earlier
        return Sparse.of(matrix)

    def scipy(self) -> "csr_array":
        from scipy.sparse import csr_array

        matrix = csr_array((self.values, self.columns.values, self.columns.offsets), (len(self), self.width), copy=True)
        matrix.sum_duplicates()
        return matrix

    def where(self, keep: np.ndarray) -> "Sparse":
        return Sparse(self.columns.where(keep), self.columns.holding(self.values).where(keep).values, self.width)

    def shares(self, extra: float = 0) -> "Sparse":
        """Each row over its total, to which `extra` is added so that little evidence weighs little."""
        return self.holding(self.values / np.repeat(self.totals() + extra, self.columns.lengths))

    def holding(self, values: np.ndarray) -> "Sparse":
        return replace(self, values=values.astype(np.float32, copy=False))

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.columns.offsets, self.columns.values, self.values

    def totals(self) -> np.ndarray:
        return _totals(self.columns.offsets, self.values)

    def product(self, other: "Sparse", less: "Sparse | None" = None) -> "Sparse":
        """self @ other - less, of which only positive entries are kept."""
        less_arrays = (
            less.arrays if less is not None else (np.zeros(len(self) + 1, np.int64), self.columns.values, self.values)
        )
        offsets, columns, values = _product(self.arrays, other.arrays, less_arrays, other.width)
        return Sparse(Ragged(columns, offsets), values, other.width)

    def dense_product(self, other: "Sparse") -> np.ndarray:
        product = np.zeros((len(self), other.width), np.float32)
        _add_product(self.arrays, other.arrays, product)
        return product

    def largest(self, count: int) -> np.ndarray:
        """[row, count]: the columns with the largest positive values, or -1."""
        return _largest(self.arrays, self.width, count)

    def at(self, columns: np.ndarray) -> np.ndarray:
        """[row, k]: the values at `columns`, one row of them for all or one for each; 0 outside the matrix."""
        return _at(self.arrays, columns, self.width)


@step
def add_row(matrix: tuple, row: int, weight: float, out: np.ndarray) -> None:
    offsets, columns, values = matrix
    for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
        out[np.uint32(columns[at])] += weight * values[at]


@kernel
def _add_product(left: tuple, right: tuple, product: np.ndarray) -> None:
    offsets, columns, values = left
    for row in range(len(product)):
        out = product[row]
        for entry in range(offsets[row], offsets[row + 1]):
            add_row(right, columns[entry], values[entry], out)


@kernel
def _product(left: tuple, right: tuple, less: tuple, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    (left_offsets, middles, weights), (right_offsets, right_columns, _) = left, right
    most = 0
    for row in range(len(left_offsets) - 1):
        reached = 0
        for middle in middles[left_offsets[row] : left_offsets[row + 1]]:
            reached += right_offsets[middle + 1] - right_offsets[middle]
        most += min(reached, width)
    offsets, columns, values = np.zeros_like(left_offsets), np.empty(most + 1, np.int32), np.empty(most + 1, np.float32)
    sums, count = np.zeros(width, np.float32), 0
    for row in range(len(left_offsets) - 1):
        for entry in range(left_offsets[row], left_offsets[row + 1]):
            add_row(right, middles[entry], weights[entry], sums)
        add_row(less, row, np.float32(-1), sums)
        for middle in middles[left_offsets[row] : left_offsets[row + 1]]:
            for column in right_columns[right_offsets[middle] : right_offsets[middle + 1]]:
                columns[count], values[count] = column, sums[column]
                count += sums[column] > 0
                sums[column] = 0
        for column in less[1][less[0][row] : less[0][row + 1]]:
            sums[column] = 0
        offsets[row + 1] = count
    return offsets, columns[:count], values[:count]


@kernel
def _at(matrix: tuple, wanted: np.ndarray, width: int) -> np.ndarray:
    offsets, columns, _ = matrix
    found, row_values = np.zeros((len(offsets) - 1, wanted.shape[1]), np.float32), np.zeros(width, np.float32)
    for row in range(len(found)):
        if offsets[row] < offsets[row + 1]:
            add_row(matrix, row, np.float32(1), row_values)
            for slot, column in enumerate(wanted[row if len(wanted) > 1 else 0]):
                found[row, slot] = row_values[column] if 0 <= column < width else 0
            for column in columns[offsets[row] : offsets[row + 1]]:
                row_values[column] = 0
    return found


@kernel
def _without_repeats(columns: np.ndarray, offsets: np.ndarray, width: int) -> np.ndarray:
    firsts, last_row = np.empty(len(columns), np.int32), np.zeros(width + 1, np.int32)
    for row in range(1, len(offsets)):
        for at in range(offsets[row - 1], offsets[row]):
            firsts[at] = columns[at] if last_row[columns[at]] != row else -1
            last_row[columns[at]] = row
    return firsts


@kernel
def _totals(offsets: np.ndarray, values: np.ndarray) -> np.ndarray:
    totals = np.empty(len(offsets) - 1, np.float32)
    for row in range(len(totals)):
        totals[row] = values[offsets[row] : offsets[row + 1]].sum()
    return totals


@step
def top_of(values: np.ndarray, bar: float, best: np.ndarray) -> int:
    """Fill `best` with the places of the largest values above `bar`, in order, and return how many there are.

    Several times as quick as torch.topk, and a tie always goes to the earlier place.
    """
    filled = 0
    for place in range(len(values)):
        if values[place] > bar:
            filled = min(filled + 1, len(best))
            at = filled - 1
            while at and values[best[at - 1]] < values[place]:
                best[at] = best[at - 1]
                at -= 1
            best[at] = place
            if filled == len(best):
                bar = values[best[-1]]
    return filled


@kernel
def top_columns(values: np.ndarray, count: int) -> np.ndarray:
    """[row, count]: the columns with the largest finite values, or -1."""
    best = np.full((len(values), count), -1)
    for row in range(len(values)):
        top_of(values[row], -np.inf, best[row])
    return best


@kernel
def _largest(matrix: tuple, width: int, count: int) -> np.ndarray:
    offsets, columns, values = matrix
    found, best = np.full((len(offsets) - 1, count), -1, np.int32), np.empty(count, np.int64)
    sums, merged = np.zeros(width, np.float32), np.empty_like(values)
    for row in range(len(found)):
        add_row(matrix, row, np.float32(1), sums)
        for at in range(offsets[row], offsets[row + 1]):
            merged[at], sums[columns[at]] = sums[columns[at]], 0
        for place in range(top_of(merged[offsets[row] : offsets[row + 1]], np.float32(0), best)):
            found[row, place] = columns[offsets[row] + best[place]]
    return found
