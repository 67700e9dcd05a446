"""Kim's text convolution: filters over word vectors, ReLU and 1-max pooling."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, linear

from geocnn.config import Config
from geocnn.kernels.compiler import kernel
from geocnn.kernels.int16_table import Int16Table
from geocnn.kernels.ragged import Ragged, row_range
from geocnn.kernels.simd import LANES, bits_above, load, lowest_bit
from geocnn.models.layers.pooling import pooled_features


class Convolution(nn.Module):
    """Filters of each width, applied through a table of words; see pooling.py."""

    def __init__(self, config: Config, dimensions: int) -> None:
        super().__init__()
        self.widths, self.length = config.widths, config.max_tokens
        fan_in = dimensions * torch.tensor(self.widths).repeat_interleave(torch.tensor(self.widths))
        weight = torch.empty(len(fan_in), config.filters, dimensions).uniform_(-1, 1) / fan_in.sqrt()[:, None, None]
        self.weight = nn.Parameter(weight)  # [slot, filter, dimension]; see pooling.py
        self.bias = nn.Parameter(torch.zeros(len(self.widths) * config.filters))

    def forward(self, table: Tensor | Int16Table, posts: Ragged) -> Tensor:
        """`posts` hold rows of a table that `project` has made."""
        return pooled_features(table, posts, self.widths, self.length, self.bias)

    def project(self, embedding: nn.Embedding, words: np.ndarray) -> Tensor:
        """[word, slot, filter]: embedding x filters."""
        vectors = embedding(torch.from_numpy(words).to(self.weight.device, non_blocking=True))
        project = _Project.apply if vectors.is_cpu and vectors.requires_grad else linear
        return project(vectors, self.weight.flatten(0, 1)).unflatten(1, self.weight.shape[:2])


class _Project(torch.autograd.Function):
    """`linear`, for a gradient that is nearly all zeros: pooling passes it to one window a filter."""

    @staticmethod
    def forward(context: Any, vectors: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(vectors, weight)
        return linear(vectors, weight)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        vectors, weight = context.saved_tensors
        by_word, by_column = _nonzero(gradients[0].contiguous().numpy())
        return _sparse_product(by_word, weight), _sparse_product(by_column, vectors)


def _sparse_product(sparse: tuple, dense: Tensor) -> Tensor:
    offsets, columns, values = map(torch.from_numpy, sparse)
    return embedding_bag(columns, dense.detach(), offsets[:-1], mode="sum", per_sample_weights=values)


@kernel
def _nonzero(matrix: np.ndarray) -> tuple[tuple, tuple]:
    """The matrix as compressed rows, and its transpose too."""
    height, width = matrix.shape
    offsets, columns = np.zeros(height + 1, np.int32), np.empty(matrix.size + 1, np.int32)
    starts, count = np.zeros(width + 2, np.int32), np.uint64(0)
    for row in range(height):
        for first in range(0, width - width % LANES, LANES):
            lanes = load(matrix, (row, first))
            bits = bits_above(lanes, 0) | bits_above(0, lanes)
            while bits:
                lane, bits = lowest_bit(bits)
                columns[count], count = first + lane, count + np.uint64(1)
        for column in range(width - width % LANES, width):
            columns[count] = column
            count += np.uint64(matrix[row, column] != 0)
        offsets[row + 1] = count
    columns, values = columns[:count], np.empty(count, np.float32)
    for found in columns:
        starts[found + 2] += 1
    starts[:], rows, moved = np.cumsum(starts), np.empty_like(columns), np.empty_like(values)
    for row in range(height):
        for at in row_range(offsets, row):
            place = starts[columns[at] + 1]
            values[at] = moved[place] = matrix[row, columns[at]]
            rows[place], starts[columns[at] + 1] = row, place + 1
    return (offsets, columns, values), (starts[:-1], rows, moved)
