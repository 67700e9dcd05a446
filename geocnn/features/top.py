"""The largest few values of a row, found with hardly a branch for the processor to guess wrong.

Unlike in torch.topk, a tie always goes to the earlier place.
"""

import numpy as np

from geocnn.features.compiled import kernel, step
from geocnn.features.lanes import LANES, add, bits_above, if_above, larger, load, lowest_bit, padded, spread, store


@kernel
def room_for(width: int) -> tuple[np.ndarray, np.ndarray]:
    """What `top_of` works in, for rows up to this width."""
    return np.empty((3, padded(width) + LANES), np.float32), np.empty((2, padded(width) + 1), np.int32)


@step
def top_of(values: np.ndarray, least: float, best: np.ndarray, room: tuple) -> int:
    """Fill `best` with the places of the largest values above `least`, in order, and return how many there are."""
    row, kept, ranks, places, ties = room[0][0], room[0][1], room[0][2], room[1][0], room[1][1]
    width = padded(len(values))
    for place in range(len(values)):
        row[place] = values[place]
    store(row, (len(values),), -np.inf)

    # Deal the row into groups. Nothing below the k-th best of their winners can be among the k best.
    bar, groups = np.float32(least), padded(2 * len(best))
    if groups < width:
        for first in range(0, groups, LANES):
            winners = load(row, (first,))
            for at in range(first + groups, width, groups):
                winners = larger(load(row, (at,)), winners)
            store(kept, (first,), winners)
        _count_above(kept, groups, ranks)
        lowest = np.float32(np.inf)
        for first in range(0, groups, LANES):
            bits = bits_above(len(best), load(ranks, (first,)))
            while bits:
                lane, bits = lowest_bit(bits)
                lowest = min(lowest, kept[first + lane])
        bar = max(bar, lowest)

    count, level, below = 0, 0, max(np.float32(least), np.nextafter(bar, np.float32(-np.inf)))
    for first in range(0, width, LANES):
        bits = bits_above(load(row, (first,)), below if level < len(best) else bar)
        while bits:
            lane, bits = lowest_bit(bits)
            place = first + lane
            kept[count], places[count], ties[count] = row[place], place, 0
            count, level = count + 1, level + (row[place] == bar)
    _count_above(kept, count, ranks)
    for at in range(count):
        shared = np.int32(ranks[at])
        rank = shared + ties[shared]
        if rank < len(best):
            best[rank] = places[at]
        ties[shared] += 1
    return min(count, len(best))


@step
def _count_above(values: np.ndarray, count: int, ranks: np.ndarray) -> None:
    for first in range(0, count, LANES):
        these, above = load(values, (first,)), spread(0)
        for other in range(count):
            above = if_above(values[other], these, add(above, 1), above)
        store(ranks, (first,), above)


@kernel
def top_columns(values: np.ndarray, count: int) -> np.ndarray:
    """[row, count]: the columns with the largest finite values, or -1."""
    best, room = np.full((len(values), count), -1, np.int32), room_for(values.shape[1])
    for row in range(len(values)):
        top_of(values[row], -np.inf, best[row], room)
    return best
