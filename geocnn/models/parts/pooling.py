"""Convolution and 1-max pooling as gather, add and max.

A filter of width 3 over the words a, b, c gives `first(a) + second(b) + third(c)`. A table that holds
those parts for each word, as [word, slot, filter], therefore does all that the convolution did. Widths
(1, 2, 3) have six slots. The result equals that of zero-padding every post to `length`, with no padding.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from geocnn.features.compiled import kernel
from geocnn.features.ragged import Ragged


def max_over_windows(table: Tensor, posts: Ragged, widths: tuple[int, ...], length: int) -> Tensor:
    """[post, width x filter]. `posts` hold rows of the table, at most `length` each."""
    if not table.is_cpu:
        return max_over_windows_in_torch(table, posts, widths, length)
    if table.requires_grad:
        return _Pool.apply(table, posts, np.array(widths), length)
    return torch.from_numpy(pool(table.numpy(), posts.values, posts.offsets, np.array(widths), length, None))


def max_over_windows_in_torch(table: Tensor, posts: Ragged, widths: tuple[int, ...], length: int) -> Tensor:
    """The same for any device."""
    rows, lengths = posts.rows, posts.lengths
    place = np.arange(len(rows)) - posts.offsets[rows]
    words, post, place_, left, size = (
        torch.from_numpy(array).to(table.device)
        for array in (posts.values, rows, place, lengths[rows] - place, lengths)
    )
    parts, pooled = iter(table[words].unbind(1)), []
    for width in widths:
        windows = torch.stack([next(parts).roll(-shift, 0) * (left > shift)[:, None] for shift in range(width)]).sum(0)
        windows = windows.masked_fill((place_ + width > length)[:, None], -torch.inf)
        padding = table.new_zeros(len(posts), table.shape[2]).masked_fill((size + width > length)[:, None], -torch.inf)
        pooled.append(padding.scatter_reduce(0, post[:, None].expand_as(windows), windows, "amax"))
    return torch.cat(pooled, dim=1)


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, posts: Ragged, widths: np.ndarray, length: int) -> Tensor:
        winners = np.empty((len(posts), len(widths), table.shape[2]), np.int32)
        context.pooled = posts, widths, winners, table.shape
        return torch.from_numpy(pool(table.detach().numpy(), posts.values, posts.offsets, widths, length, winners))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        posts, widths, winners, shape = context.pooled
        spread = torch.zeros(shape)
        _spread(
            gradients[0].contiguous().numpy().reshape(winners.shape),
            posts.values,
            posts.offsets,
            widths,
            winners,
            spread.numpy(),
        )
        return spread, None, None, None


@kernel
def pool(
    table: np.ndarray,
    words: np.ndarray,
    offsets: np.ndarray,
    widths: np.ndarray,
    length: int,
    winners: np.ndarray | None,
) -> np.ndarray:
    """If `winners` is given, it receives the position at which each filter's best window starts."""
    filters = table.shape[2]
    pooled = np.empty((len(offsets) - 1, len(widths), filters), np.float32)
    window = np.empty(filters, np.float32)
    for post in range(len(pooled)):
        start, end, slot = offsets[post], offsets[post + 1], 0
        for group, width in enumerate(widths):
            best = pooled[post, group]
            best[:] = 0 if end - start + width <= length else -np.inf  # a window of padding alone
            if winners is not None:
                winners[post, group] = end
            for first in range(start, min(end, start + length - width + 1)):
                part = table[words[first], slot]
                for f in range(filters):
                    window[f] = part[f]
                for shift in range(1, min(width, end - first)):
                    part = table[words[first + shift], slot + shift]
                    for f in range(filters):
                        window[f] += part[f]
                if winners is not None:
                    winner = winners[post, group]
                    for f in range(filters):
                        winner[f] = np.int32(first) if window[f] > best[f] else winner[f]
                for f in range(filters):
                    best[f] = window[f] if window[f] > best[f] else best[f]
            slot += width
    return pooled.reshape(len(pooled), len(widths) * filters)


@kernel
def _spread(
    gradient: np.ndarray,
    words: np.ndarray,
    offsets: np.ndarray,
    widths: np.ndarray,
    winners: np.ndarray,
    table: np.ndarray,
) -> None:
    for post in range(len(gradient)):
        slot = 0
        for group, width in enumerate(widths):
            for f in range(table.shape[2]):
                if gradient[post, group, f] != 0:
                    first = winners[post, group, f]
                    for shift in range(min(width, offsets[post + 1] - first)):
                        table[words[first + shift], slot + shift, f] += gradient[post, group, f]
            slot += width
