"""The distance from each candidate to the nearest of a post's known points.

Candidates in the order of a k-d tree are halved again and again, and each half keeps only the points
that can be nearest to something in its box (Kanungo et al. 2002). A leaf is left with a few.
"""

import numpy as np

from geocnn.features.compiled import kernel
from geocnn.features.sparse import Sparse

FAR_M = 100_000  # stands for any greater distance, and for having no point at all
LEAF = 64


def tree_order(xyz: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree

    return KDTree(xyz, leafsize=LEAF // 2).indices


def nearest_distances(points: Sparse, spots: np.ndarray, candidates: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """[post, candidate] in metres. `points` are rows of `spots`, and `candidates` rows of `xyz`."""
    squares = _nearest(points.columns.offsets, points.columns.values, spots, candidates, xyz)
    return np.sqrt(squares, out=squares)


@kernel
def _nearest(
    offsets: np.ndarray, points: np.ndarray, spots: np.ndarray, candidates: np.ndarray, xyz: np.ndarray
) -> np.ndarray:
    width = candidates.shape[1]
    squares = np.full((len(offsets) - 1, width), np.float32(FAR_M**2))
    depth = max(0, int(np.ceil(np.log2(width / LEAF))))
    targets, boxes = np.empty((3, width), np.float32), np.empty((2 << depth, 2, 3), np.float32)
    # Depth first, so one list of points a level is all that is ever alive.
    kept, sizes = np.empty((depth + 1, np.diff(offsets).max(), 3), np.float32), np.empty(depth + 1, np.int64)
    for post in range(len(squares)):
        if post == 0 or len(candidates) > 1:
            for slot in range(width):
                for axis in range(3):
                    targets[axis, slot] = xyz[max(0, candidates[post, slot]), axis]
            _bound(targets, depth, boxes)
        sizes[0] = offsets[post + 1] - offsets[post]
        for at in range(sizes[0]):
            for axis in range(3):
                kept[0, at, axis] = spots[points[offsets[post] + at], axis]
        for leaf in range((1 << depth) if sizes[0] else 0):
            for level in range(1, depth + 1):
                if leaf % (1 << (depth - level)) == 0:  # the first leaf of a new node
                    node = ((1 << depth) + leaf) >> (depth - level)
                    sizes[level] = _prune(kept[level - 1, : sizes[level - 1]], boxes[node], kept[level])
            start, end = leaf * width >> depth, (leaf + 1) * width >> depth
            out, xs, ys, zs = (
                squares[post, start:end],
                targets[0, start:end],
                targets[1, start:end],
                targets[2, start:end],
            )
            for at in range(sizes[depth]):
                x, y, z = kept[depth, at, 0], kept[depth, at, 1], kept[depth, at, 2]
                for slot in range(len(out)):
                    dx, dy, dz = xs[slot] - x, ys[slot] - y, zs[slot] - z
                    square = dx * dx + dy * dy + dz * dz
                    out[slot] = square if square < out[slot] else out[slot]
    return squares


@kernel
def _bound(targets: np.ndarray, depth: int, boxes: np.ndarray) -> None:
    """The low and high corner of each node but the root. Node n has the children 2n and 2n + 1."""
    width, leaves = targets.shape[1], 1 << depth
    for node in range(2 * leaves - 1, 1, -1):
        for axis in range(3):
            if node >= leaves:
                inside = targets[axis, (node - leaves) * width >> depth : (node - leaves + 1) * width >> depth]
                boxes[node, 0, axis], boxes[node, 1, axis] = inside.min(), inside.max()
            else:
                boxes[node, 0, axis] = min(boxes[2 * node, 0, axis], boxes[2 * node + 1, 0, axis])
                boxes[node, 1, axis] = max(boxes[2 * node, 1, axis], boxes[2 * node + 1, 1, axis])


@kernel
def _prune(points: np.ndarray, box: np.ndarray, kept: np.ndarray) -> int:
    """Drop each point that the most central one beats even at the corner that suits it best."""
    best, least, count = 0, np.inf, 0
    for at in range(len(points)):
        square = 0.0
        for axis in range(3):
            square += (points[at, axis] - (box[0, axis] + box[1, axis]) / 2) ** 2
        if square < least:
            best, least = at, square
    for at in range(len(points)):
        lead = 0.0
        for axis in range(3):
            mine, central = np.float64(points[at, axis]), np.float64(points[best, axis])
            corner = box[1, axis] if mine > central else box[0, axis]
            lead += (central - mine) * (central + mine - 2 * corner)  # the difference of squared distances
            kept[count, axis] = points[at, axis]
        count += lead >= 0
    return count
