"""A one-against-rest linear SVM, by the dual coordinate descent of Hsieh et al. (2008).

It solves scikit-learn's LinearSVC problem, but for a block of classes in each pass over the posts. That
makes a dozen out-of-fold fits affordable.
With scipy's product for the scores, fusion's prediction takes 1.24 times as long.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from geocnn.kernels.compiler import kernel
from geocnn.kernels.int16_table import Int16Table
from geocnn.kernels.ragged import Ragged, longest, offsets_of, row_range
from geocnn.kernels.simd import LANES, add_product, aligned, broadcast, load, prefetch, store
from geocnn.kernels.sparse import Sparse, add_row, prefetch_row
from geocnn.threads import threaded_map

BLOCK = 64  # classes: their weights for one feature fill four cache lines
COMMON = 4096  # features whose weights are also kept as dense rows
AHEAD = np.uint64(200)  # features, about a post's, by which fetching runs ahead
MOST_CLASSES = 1024  # the busiest; the other kinds of evidence reach the rest


@dataclass(frozen=True)
class Svm:
    classes: np.ndarray
    weights: Sparse  # [feature, class]

    @staticmethod
    def fit(matrix: Sparse, labels: np.ndarray, rows: np.ndarray, c: float, passes: int, smallest: float) -> "Svm":
        """Learn from these `rows` of the matrix. Weights below `smallest` are dropped."""
        classes, sizes = np.unique(labels[rows], return_counts=True)
        classes = classes[np.argsort(-sizes, kind="stable")[:MOST_CLASSES]]
        random = np.random.default_rng(0)
        order = np.concatenate([random.permutation(rows) for _ in range(passes)])

        def solve(first: int) -> tuple[Ragged, np.ndarray]:
            block = classes[first : first + BLOCK]
            weights = aligned(matrix.width, BLOCK)
            _descend(matrix.arrays, labels, np.resize(block, BLOCK), order, np.float32(0.5 / c), weights)
            lengths, columns, values = _prune(weights, len(block), smallest)
            return Ragged(columns + np.int32(first), offsets_of(lengths)), values

        parts = [Sparse(*part, len(classes)) for part in threaded_map(solve, range(0, len(classes), BLOCK))]
        return Svm(classes, Sparse.summed(*parts))

    def scores(self, matrix: Sparse) -> np.ndarray:
        """[row, class]: the margins of each row of a matrix."""
        return _score(matrix.arrays, self._common.numbers, self._common.scales, self.weights.arrays, len(self.classes))

    @cached_property
    def _common(self) -> Int16Table:
        """The commonest features come first. They have weights for most classes, so dense rows add up quicker."""
        rows = self.weights[:COMMON].at(np.arange(len(self.classes), dtype=np.int32)[None])
        common = Int16Table.zeros(*rows.shape)
        common.put(0, rows)
        return common


@kernel
def _score(matrix: tuple, common: np.ndarray, scales: np.ndarray, weights: tuple, classes: int) -> np.ndarray:
    """matrix @ weights. The commonest features are read from dense rows, and the rare ones from sparse ones."""
    offsets, columns, values = matrix
    scores, sums = np.empty((len(offsets) - 1, classes), np.float32), np.empty(common.shape[1], np.float32)
    features, amounts = np.empty(longest(offsets), np.uint32), np.empty(longest(offsets), np.float32)
    last = np.uint64(len(columns) - 1)
    for row in range(len(scores)):
        # Common features go to the front and rare ones to the back, without a branch.
        size = offsets[row + 1] - offsets[row]
        front, back = np.uint64(0), np.uint64(size - 1)
        for at in row_range(offsets, row):
            prefetch(weights[0], (columns[min(at + AHEAD, last)],))
            features[front] = features[back] = columns[at]
            amounts[front] = amounts[back] = values[at]
            is_common = np.uint64(columns[at] < len(common))
            front, back = front + is_common, back + is_common - np.uint64(1)
        for at in range(front, np.uint64(size)):
            prefetch_row(weights, features[at])
        for at in range(front):
            amounts[at] *= scales[features[at]]
        for first in range(0, len(sums), LANES):
            total = broadcast(0)
            for at in range(front):
                total = add_product(total, load(common, (features[at], first)), amounts[at])
                for line in range(LANES, 2 * LANES, 32):
                    prefetch(common, (features[at], first + line))
            store(sums, (first,), total)
        for at in range(front, np.uint64(size)):
            add_row(weights, features[at], amounts[at], sums)
        for k in range(classes):
            scores[row, k] = sums[k]
    return scores


@kernel
def _descend(
    matrix: tuple, labels: np.ndarray, classes: np.ndarray, order: np.ndarray, ridge: float, weights: np.ndarray
) -> None:
    """Visit the rows in `order`, and update the `weights` [feature, class] of one block of `classes` in place."""
    offsets, columns, values = matrix
    duals = np.zeros((len(labels), BLOCK), np.float32)
    margins, steps = np.empty(BLOCK, np.float32), np.empty(BLOCK, np.float32)
    last = np.uint64(len(columns) - 1)
    for turn, row in enumerate(order):
        # The weights are too many for the cache, so those of the next post are fetched meanwhile.
        coming, curvature = np.uint64(offsets[order[min(turn + 1, len(order) - 1)]] - offsets[row]), ridge
        for at in row_range(offsets, row):
            curvature += values[at] * values[at]
        for first in range(0, BLOCK, LANES):
            total = broadcast(0)
            for at in row_range(offsets, row):
                total = add_product(total, load(weights, (columns[at], first)), values[at])
                for line in range(first, first + LANES, 16):
                    prefetch(weights, (columns[min(at + coming, last)], line))
            store(margins, (first,), total)
        moved = False
        for k in range(BLOCK):
            sign = np.float32(1 if labels[row] == classes[k] else -1)
            dual = max(duals[row, k] - (sign * margins[k] - 1 + ridge * duals[row, k]) / curvature, np.float32(0))
            steps[k], duals[row, k] = sign * (dual - duals[row, k]), dual
            moved |= steps[k] != 0
        for first in range(0, BLOCK if moved else 0, LANES):
            change = load(steps, (first,))
            for at in row_range(offsets, row):
                place = columns[at], first
                store(weights, place, add_product(load(weights, place), change, values[at]))


@kernel
def _prune(weights: np.ndarray, classes: int, smallest: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weights of at least `smallest`, as compressed rows: lengths, columns and values."""
    lengths = np.zeros(len(weights), np.int64)
    for feature in range(len(weights)):
        for k in range(classes):
            lengths[feature] += abs(weights[feature, k]) >= smallest
    columns, values, count = np.empty(lengths.sum(), np.int32), np.empty(lengths.sum(), np.float32), 0
    for feature in range(len(weights)):
        for k in range(classes if lengths[feature] else 0):
            if abs(weights[feature, k]) >= smallest:
                columns[count], values[count] = k, weights[feature, k]
                count += 1
    return lengths, columns, values
