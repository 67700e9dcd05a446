"""The k largest values of a row. Unlike in torch.topk, a tie always goes to the earlier place.

Sorting and heaps spend their time on branches that the processor guesses wrong. This takes three steps with hardly
any: find a bar that the best k reach, collect the few values that do, and rank those by counting.
With torch.topk, the CNN's prediction takes 1.2 times as long.
"""

import numpy as np

from geocnn.kernels.compiler import inline_kernel, kernel
from geocnn.kernels.simd import LANES, add, bits_above, broadcast, if_above, load, lowest_bit, maximum, padded, store


@kernel
def top_columns(values: np.ndarray, count: int) -> np.ndarray:
    """[row, count]: the columns with the largest finite values, largest first, and then -1."""
    best, workspace = np.full((len(values), count), -1, np.int32), top_k_workspace(values.shape[1])
    for row in range(len(values)):
        top_k(values[row], -np.inf, best[row], workspace)
    return best


@kernel
def top_k_workspace(width: int) -> tuple[np.ndarray, np.ndarray]:
    """The arrays that `top_k` works in, for rows up to this width."""
    return np.empty((3, padded(width) + LANES), np.float32), np.empty((2, padded(width) + 1), np.int32)


@inline_kernel
def top_k(values: np.ndarray, least: float, best: np.ndarray, workspace: tuple) -> int:
    """Fill `best` with the places of the largest values above `least`, in order, and return how many there are."""
    floats, integers = workspace
    row, kept, ranks, places, ties = floats[0], floats[1], floats[2], integers[0], integers[1]
    for place in range(len(values)):
        row[place] = values[place]
    store(row, (len(values),), -np.inf)
    width, k = padded(len(values)), len(best)

    bar = max(np.float32(least), _bar(row, width, k, kept, ranks))
    count = _collect(row, width, k, np.float32(least), bar, kept, places)
    _count_larger(kept, count, ranks)
    ties[:count] = 0
    for at in range(count):
        shared = np.int32(ranks[at])  # by equal values, which then follow each other in the order of their places
        rank = shared + ties[shared]
        if rank < k:
            best[rank] = places[at]
        ties[shared] += 1
    return min(count, k)


@inline_kernel
def _bar(row: np.ndarray, width: int, k: int, winners: np.ndarray, ranks: np.ndarray) -> np.float32:
    """Deal the row into groups. Nothing below the k-th best of the groups' winners can be among the k best."""
    groups = padded(2 * k)
    if groups >= width:
        return np.float32(-np.inf)
    for first in range(0, groups, LANES):
        largest = load(row, (first,))
        for at in range(first + groups, width, groups):
            largest = maximum(load(row, (at,)), largest)
        store(winners, (first,), largest)
    _count_larger(winners, groups, ranks)
    bar = np.float32(np.inf)
    for first in range(0, groups, LANES):
        among_best = bits_above(k, load(ranks, (first,)))
        while among_best:
            lane, among_best = lowest_bit(among_best)
            bar = min(bar, winners[first + lane])
    return bar


@inline_kernel
def _collect(
    row: np.ndarray, width: int, k: int, least: float, bar: float, kept: np.ndarray, places: np.ndarray
) -> int:
    """Copy out the values above the bar, and about the first k that are on it. Return their number."""
    count, on_the_bar, just_below = 0, 0, max(least, np.nextafter(bar, np.float32(-np.inf)))
    for first in range(0, width, LANES):
        passing = bits_above(load(row, (first,)), just_below if on_the_bar < k else bar)
        while passing:
            lane, passing = lowest_bit(passing)
            kept[count], places[count] = row[first + lane], first + lane
            on_the_bar += kept[count] == bar
            count += 1
    return count


@inline_kernel
def _count_larger(values: np.ndarray, count: int, ranks: np.ndarray) -> None:
    """For each of the first `count` values, how many of them are larger."""
    for first in range(0, count, LANES):
        these, larger = load(values, (first,)), broadcast(0)
        for other in range(count):
            larger = if_above(values[other], these, add(larger, 1), larger)
        store(ranks, (first,), larger)
