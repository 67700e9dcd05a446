"""Kim's text convolution: filters over word vectors, ReLU and 1-max pooling."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from geocnn.config import Config
from geocnn.features.compact import Compact
from geocnn.features.compiled import kernel
from geocnn.features.ragged import Ragged
from geocnn.models.parts.linear import linear
from geocnn.models.parts.pooling import pooled_features


class Convolution(nn.Module):
    def __init__(self, config: Config, dimensions: int) -> None:
        super().__init__()
        self.widths, self.length = config.widths, config.max_tokens
        fan_in = dimensions * torch.tensor(self.widths).repeat_interleave(torch.tensor(self.widths))
        weight = torch.empty(len(fan_in), config.filters, dimensions).uniform_(-1, 1) / fan_in.sqrt()[:, None, None]
        self.weight = nn.Parameter(weight)  # [slot, filter, dimension]; see pooling.py
        self.bias = nn.Parameter(torch.zeros(len(self.widths) * config.filters))

    def forward(self, table: Tensor | Compact, posts: Ragged) -> Tensor:
        """`posts` hold rows of a table that `project` has made."""
        return pooled_features(table, posts, self.widths, self.length, self.bias)

    def project(self, embedding: nn.Embedding, words: np.ndarray) -> Tensor:
        """[word, slot, filter]: embedding x filters."""
        vectors = embedding(torch.from_numpy(words).to(self.weight.device))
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
        arrays = (tensor.detach().contiguous().numpy() for tensor in (*gradients, *context.saved_tensors))
        return tuple(map(torch.from_numpy, _sparse_backward(*arrays)))


@kernel
def _sparse_backward(gradient: np.ndarray, vectors: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    of_vectors, of_weight = np.zeros_like(vectors), np.zeros_like(weight)
    reached = np.empty(len(weight) + 1, np.uint32)
    for word in range(len(vectors)):
        count = 0
        for column in range(len(weight)):  # without a branch, which would be mispredicted
            reached[count] = column
            count += gradient[word, column] != 0
        for column in reached[:count]:
            step = gradient[word, column]
            for d in range(vectors.shape[1]):
                of_vectors[word, d] += step * weight[column, d]
            for d in range(vectors.shape[1]):
                of_weight[column, d] += step * vectors[word, d]
    return of_vectors, of_weight
