"""The distance from each candidate to the nearest of a post's known points.

Candidates in the order of a k-d tree are halved again and again, and each half keeps only the points
that can be nearest to something in its box (Kanungo et al. 2002). A leaf is left with a few.
With scipy's k-d tree a post at a time, VIT takes over 30 times as long on 19,000 venues.
"""

from typing import Any

import numpy as np

from geocnn.kernels.compiler import inline_kernel, kernel
from geocnn.kernels.ragged import Ragged, longest
from geocnn.kernels.simd import (
    LANES,
    add,
    add_product,
    bits_above,
    broadcast,
    if_above,
    load,
    lowest_bit,
    padded,
    store,
)
from geocnn.kernels.sparse import Sparse

FAR_M = 100_000  # stands for any greater distance, and for having no point at all
LEAF = 512  # candidates, at most


def tree_order(xyz: np.ndarray) -> np.ndarray:
    """The points in the order of a k-d tree, in which near ones stand together."""
    from scipy.spatial import KDTree

    return KDTree(xyz, leafsize=32).indices


def nearest_distances(
    points: Sparse, spots: np.ndarray, candidates: np.ndarray | Ragged, xyz: np.ndarray
) -> np.ndarray:
    """Metres, laid out as `Sparse.at` lays out its values. `points` are rows of `spots`, and `candidates` of `xyz`."""
    if isinstance(candidates, np.ndarray):
        return nearest_distances(points, spots, Ragged.even(candidates), xyz).reshape(len(points), candidates.shape[1])
    squares = _nearest(points.columns.offsets, points.columns.values, spots, candidates.values, candidates.offsets, xyz)
    return np.sqrt(squares, out=squares)


@kernel
def _nearest(
    offsets: np.ndarray,
    points: np.ndarray,
    spots: np.ndarray,
    candidates: np.ndarray,
    ends: np.ndarray,
    xyz: np.ndarray,
) -> np.ndarray:
    """For each post's candidates, the squared distance to its nearest point."""
    posts, width, is_shared = len(offsets) - 1, longest(ends), len(ends) == 2  # one row serves all
    squares = np.empty(posts * width + LANES, np.float32)  # each leaf writes past its end, over those to come
    depth, done = _depth(width), 0
    targets, boxes = np.zeros((3, width + LANES), np.float32), np.empty((2 << depth, 2, 3), np.float32)
    # Depth first, so one list of points a level is all that is ever alive: x, y, z and a row to work in.
    kept, sizes = np.zeros((depth + 1, 4, padded(longest(offsets))), np.float32), np.empty(depth + 1, np.int64)
    for post in range(posts):
        if post == 0 or not is_shared:
            width = ends[post + 1] - ends[post]
            depth = _depth(width)
            for slot in range(width):
                for axis in range(3):
                    targets[axis, slot] = xyz[max(0, candidates[ends[post] + slot]), axis]
            _bound(targets, width, depth, boxes)
        sizes[0] = offsets[post + 1] - offsets[post]
        for at, point in enumerate(points[offsets[post] : offsets[post + 1]]):
            for axis in range(3):
                kept[0, axis, at] = spots[np.uint32(point), axis]
        for leaf in range(1 << depth):
            for level in range(1, depth + 1):
                if leaf & ((1 << (depth - level)) - 1) == 0:  # the first leaf of a new node
                    node = ((1 << depth) + leaf) >> (depth - level)
                    sizes[level] = _prune(kept[level - 1], sizes[level - 1], boxes[node], kept[level])
            for first in range(leaf * width >> depth, (leaf + 1) * width >> depth, LANES):
                store(squares, (done + first,), _least_squares(targets, first, kept[depth], sizes[depth]))
        done += width
    return squares[:done]


@inline_kernel
def _depth(candidates: int) -> int:
    """The halvings that it takes to get down to leaves."""
    depth = 0
    while candidates > LEAF << depth:
        depth += 1
    return depth


@inline_kernel
def _least_squares(targets: np.ndarray, first: int, points: np.ndarray, count: int) -> Any:
    """For the lanes of targets from `first` on, the squared distance to the nearest of `count` points."""
    xs, ys, zs = load(targets, (0, first)), load(targets, (1, first)), load(targets, (2, first))
    least = broadcast(FAR_M**2)
    for at in range(count):
        dx, dy, dz = add(xs, -points[0, at]), add(ys, -points[1, at]), add(zs, -points[2, at])
        square = add_product(add_product(add_product(0, dx, dx), dy, dy), dz, dz)
        least = if_above(least, square, square, least)
    return least


@kernel
def _bound(targets: np.ndarray, width: int, depth: int, boxes: np.ndarray) -> None:
    """The low and high corner of each node but the root. Node n has the children 2n and 2n + 1."""
    leaves = 1 << depth
    for node in range(2 * leaves - 1, 1, -1):
        for axis in range(3):
            if node >= leaves:
                inside = targets[axis, (node - leaves) * width >> depth : (node - leaves + 1) * width >> depth]
                boxes[node, 0, axis], boxes[node, 1, axis] = inside.min(), inside.max()
            else:
                boxes[node, 0, axis] = min(boxes[2 * node, 0, axis], boxes[2 * node + 1, 0, axis])
                boxes[node, 1, axis] = max(boxes[2 * node, 1, axis], boxes[2 * node + 1, 1, axis])


@inline_kernel
def _prune(points: np.ndarray, count: int, box: np.ndarray, kept: np.ndarray) -> int:
    """Drop each point that the most central one beats even at the corner that suits it best."""
    for first in range(0, count, LANES):
        squares = broadcast(0)
        for axis in range(3):
            off = add(load(points, (axis, first)), -(box[0, axis] + box[1, axis]) / 2)
            squares = add_product(squares, off, off)
        store(points, (3, first), squares)
    best, least, left = 0, np.float32(np.inf), 0
    for at in range(count):
        if points[3, at] < least:
            best, least = at, points[3, at]
    for first in range(0, count, LANES):
        lead = broadcast(0)  # the difference of the squared distances
        for axis in range(3):
            mine, central = load(points, (axis, first)), points[axis, best]
            corner = if_above(mine, central, box[1, axis], box[0, axis])
            both = add(add_product(mine, corner, -1), add_product(central, corner, -1))
            lead = add_product(lead, add_product(central, mine, -1), both)
        stay = bits_above(lead, -1e-6) & (-1 if count - first >= 64 else (1 << count - first) - 1)
        while stay:
            lane, stay = lowest_bit(stay)
            for axis in range(3):
                kept[axis, np.uint64(left)] = points[axis, np.uint64(first + lane)]
            left += 1
    return left
