"""Sparse matrices that can be saved, and multiplied, without importing scipy."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from geocnn.features.ragged import Ragged, kernel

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
        """How often each column stands in each row; -1 stands for none."""
        columns = columns.where(columns.values >= 0)
        return Sparse(
            columns.holding(columns.values.astype(np.int32)), np.ones(len(columns.values), np.float32), width
        )

    @staticmethod
    def of(matrix: "csr_array") -> "Sparse":
        matrix = matrix.tocsr()
        return Sparse(
            Ragged(matrix.indices.astype(np.int32), matrix.indptr.astype(np.int64)),
            matrix.data.astype(np.float32),
            matrix.shape[1],
        )

    def scipy(self) -> "csr_array":
        from scipy.sparse import csr_array

        matrix = csr_array(
            (self.values, self.columns.values, self.columns.offsets), (len(self), self.width), copy=True
        )
        matrix.sum_duplicates()
        return matrix

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.columns.offsets, self.columns.values, self.values

    def dense_product(self, other: "Sparse") -> np.ndarray:
        product = np.zeros((len(self), other.width), np.float32)
        _add_product(self.arrays, other.arrays, product)
        return product


@kernel
def _add_product(left: tuple, right: tuple, product: np.ndarray) -> None:
    (left_offsets, left_columns, left_values), (offsets, columns, values) = left, right
    for row in range(len(product)):
        out = product[row]
        for entry in range(left_offsets[row], left_offsets[row + 1]):
            middle, weight = left_columns[entry], left_values[entry]
            for at in range(np.uint64(offsets[middle]), np.uint64(offsets[middle + 1])):
                out[np.uint32(columns[at])] += weight * values[at]
