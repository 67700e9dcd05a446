"""Fusion's layers over (post, place) pairs as one kernel, which takes a few pairs through all of them in the cache.

Its lanes run across pairs, so it reads features as they were made, one after the other, and is never transposed.
"""

import numpy as np

from geocnn.kernels.compiler import inline_kernel, kernel
from geocnn.kernels.simd import LANES, add_product, broadcast, load, maximum, store

ROWS = 4  # of a layer, worked out together


@kernel
def pair_scores(
    features: np.ndarray,
    posts: np.ndarray,
    of_post: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    bias: np.ndarray,
    last: np.ndarray,
) -> np.ndarray:
    """[1 + extra, pair], from features [feature, pair]. `posts` [pair] rises, and has each one's row of `of_post`.

    With hidden = relu(first @ features + of_post) and middle = second @ hidden + bias, the first row is
    last @ relu(middle[: len(last)]), and the extra ones are the rest of middle.
    """
    count, pairs = features.shape
    scores = np.empty((1 + len(second) - len(last), pairs), np.float32)
    given, hidden, middle = _tile(count), _tile(len(first)), _tile(len(second))
    for start in range(0, pairs, LANES):
        size = min(LANES, pairs - start)
        for feature in range(count):
            if size == LANES:
                store(given, (feature, 0), load(features, (feature, start)))
            else:
                for lane in range(size):
                    given[feature, lane] = features[feature, start + lane]
        for lane in range(size):
            if lane == 0 or posts[start + lane] != posts[start + lane - 1]:
                for unit in range(len(first)):  # each post writes over the end of the one before
                    store(hidden, (unit, lane), of_post[posts[start + lane], unit])
        _add_layer(first, given, hidden)
        for unit in range(len(first)):
            store(hidden, (unit, 0), maximum(load(hidden, (unit, 0)), 0))
        for unit in range(len(second)):
            store(middle, (unit, 0), bias[unit])
        _add_layer(second, hidden, middle)
        total = broadcast(0)
        for unit in range(len(last)):
            total = add_product(total, maximum(load(middle, (unit, 0)), 0), last[unit])
        store(middle, (len(last) - 1, 0), total)
        for row in range(len(scores)):
            for lane in range(size):
                scores[row, start + lane] = middle[len(last) - 1 + row, lane]
    return scores


@kernel
def _tile(rows: int) -> np.ndarray:
    """Lanes for each row, from the start of a cache line, with room to write past both the lanes and the rows."""
    size = (rows + ROWS) * (2 * LANES + 16)
    memory = np.zeros(size + 16, np.float32)
    return memory[-np.int64(memory.ctypes.data) % 64 // 4 :][:size].reshape(rows + ROWS, -1)


@inline_kernel
def _add_layer(weight: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
    for row in range(0, len(weight), ROWS):
        end = len(weight) - 1
        w0, w1, w2, w3 = weight[row], weight[min(row + 1, end)], weight[min(row + 2, end)], weight[min(row + 3, end)]
        a, b = load(outputs, (row, 0)), load(outputs, (row + 1, 0))
        c, d = load(outputs, (row + 2, 0)), load(outputs, (row + 3, 0))
        for k in range(weight.shape[1]):
            lanes = load(inputs, (k, 0))
            a, b = add_product(a, lanes, w0[k]), add_product(b, lanes, w1[k])
            c, d = add_product(c, lanes, w2[k]), add_product(d, lanes, w3[k])
        store(outputs, (row, 0), a)
        store(outputs, (row + 1, 0), b)
        store(outputs, (row + 2, 0), c)
        store(outputs, (row + 3, 0), d)
