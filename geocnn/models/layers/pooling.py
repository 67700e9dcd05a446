"""Convolution and 1-max pooling as gather, add and max.

A filter of width 3 over the words a, b, c gives `first(a) + second(b) + third(c)`. A table that holds
those parts for each word, as [word, slot, filter], therefore does all that the convolution did. Widths
(1, 2, 3) have six slots. The result equals that of zero-padding every post to `length`, with no padding.
With torch's bags in place of the kernel, the CNN's prediction on a CPU takes 5 times as long.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from geocnn.kernels.compiler import kernel
from geocnn.kernels.int16_table import Int16Table
from geocnn.kernels.ragged import Ragged
from geocnn.kernels.simd import LANES, add_product, broadcast, if_above, load, maximum, prefetch, store

AHEAD = 24  # words by which fetching the table runs ahead of reading it


def pooled_features(
    table: Tensor | Int16Table, posts: Ragged, widths: tuple[int, ...], length: int, bias: Tensor
) -> Tensor:
    """[post, width x filter]. The bias and ReLU come after the max, which gives the same for less work."""
    pooled = max_over_windows(table, posts, widths, length).flatten(1)
    return (pooled + bias if pooled.requires_grad else pooled.add_(bias)).relu_()


def max_over_windows(table: Tensor | Int16Table, posts: Ragged, widths: tuple[int, ...], length: int) -> Tensor:
    """[post, width, filter]. `posts` hold rows of the table, at most `length` each."""
    if isinstance(table, Int16Table):
        pooled = _pool(table.numbers, table.scales, posts.values, posts.offsets, np.array(widths), length, None)
        return torch.from_numpy(pooled)[:, :, : table.columns]
    if not table.is_cpu:
        return max_over_windows_in_torch(table, posts, widths, length)
    if spare := -table.shape[2] % LANES:
        return max_over_windows(pad(table, (0, spare)), posts, widths, length)[:, :, :-spare]
    return _Pool.apply(table, posts, np.array(widths), length)


def max_over_windows_in_torch(table: Tensor, posts: Ragged, widths: tuple[int, ...], length: int) -> Tensor:
    """The same for any device, as two bags: one sums each window, and one takes each post's largest.

    Only the posts' words and offsets cross to the device, and nothing waits for it.
    """
    if not len(posts.values):  # the sum keeps the table in the graph, as DDP needs
        return table[:0].sum().float().repeat(len(posts), len(widths), table.shape[2])
    words, offsets = (
        torch.from_numpy(array).to(table.device, non_blocking=True) for array in (posts.values, posts.offsets)
    )
    group_width, group_start, width, shift, slot = _slots(widths, table.device)
    token, (_, slots, filters) = torch.arange(len(words), device=table.device), table.shape
    post = torch.searchsorted(offsets, token, right=True)[:, None]
    # [token, slot]: the word that the slot reads. A window that would pass `length` repeats the last that fits.
    read = torch.minimum(token[:, None], offsets[post - 1] + length - width) + shift
    windows = embedding_bag(
        (words[read.clamp(max=len(words) - 1)] * slots + slot).flatten(),
        table.flatten(0, 1),
        (token[:, None] * slots + group_start).flatten(),
        mode="sum",
        per_sample_weights=(read < offsets[post]).flatten().to(table.dtype),
    )
    pooled = embedding_bag(token, windows.view(len(words), -1), offsets[:-1], mode="max")
    pooled = pooled.float().unflatten(1, (len(widths), filters))
    has_padding = offsets.diff()[:, None, None] + group_width[:, None] <= length  # for a whole window
    return torch.where(has_padding, pooled.relu(), pooled)


@cache
def _slots(widths: tuple[int, ...], device: torch.device) -> tuple[Tensor, ...]:
    """For each group of filters, its width and first slot; for each slot, its width, its shift and its number."""
    starts, slots = np.cumsum(widths) - widths, np.arange(sum(widths))
    facts = widths, starts, np.repeat(widths, widths), slots - np.repeat(starts, widths), slots
    return tuple(torch.tensor(fact, device=device) for fact in facts)


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, posts: Ragged, widths: np.ndarray, length: int) -> Tensor:
        winners = np.empty((len(posts), len(widths), table.shape[2]), np.float32)
        context.pooled = posts, widths, winners, table.shape
        scales = np.ones(len(table), np.float32)
        pooled = _pool(
            table.detach().contiguous().numpy(), scales, posts.values, posts.offsets, widths, length, winners
        )
        return torch.from_numpy(pooled)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        posts, widths, winners, shape = context.pooled
        of_table = torch.zeros(shape)
        _pass_back(gradients[0].contiguous().numpy(), posts.values, posts.offsets, widths, winners, of_table.numpy())
        return of_table, None, None, None


@kernel
def _pool(
    table: np.ndarray,
    scales: np.ndarray,
    words: np.ndarray,
    offsets: np.ndarray,
    widths: np.ndarray,
    length: int,
    winners: np.ndarray | None,
) -> np.ndarray:
    """If `winners` is given, it receives the place in its post at which each filter's best window starts."""
    pooled = np.empty((len(offsets) - 1, len(widths), table.shape[2]), np.float32)
    last = len(words) - 1
    for post in range(len(pooled)):
        start, size, slot = offsets[post], offsets[post + 1] - offsets[post], 0
        for group, width in enumerate(widths):
            for f in range(0, table.shape[2], LANES):
                best, winner = broadcast(0 if size + width <= length else -np.inf), broadcast(size)  # padding alone
                for first in range(min(size, length - width + 1)):
                    window = broadcast(0)
                    for shift in range(min(width, size - first)):
                        at = start + first + shift
                        word = np.uint32(words[np.uint64(at)])
                        coming = np.uint32(words[np.uint64(min(at + AHEAD, last))])
                        for line in range(0, LANES, 32):
                            prefetch(table, (coming, slot + shift, f + line))
                        window = add_product(window, load(table, (word, slot + shift, f)), scales[word])
                    if winners is not None:
                        winner = if_above(window, best, first, winner)
                    best = maximum(window, best)
                store(pooled, (post, group, f), best)
                if winners is not None:
                    store(winners, (post, group, f), winner)
            slot += width
    return pooled


@kernel
def _pass_back(
    gradient: np.ndarray,
    words: np.ndarray,
    offsets: np.ndarray,
    widths: np.ndarray,
    winners: np.ndarray,
    table: np.ndarray,
) -> None:
    for post in range(len(gradient)):
        start, size, slot = offsets[post], offsets[post + 1] - offsets[post], 0
        for group, width in enumerate(widths):
            for shift in range(min(width, size)):
                for f in range(table.shape[2]):
                    place = np.int64(winners[post, group, f]) + shift
                    word = np.uint32(words[np.uint64(start + min(place, size - 1))])
                    table[word, np.uint64(slot + shift), f] += gradient[post, group, f] * np.float32(place < size)
            slot += width
