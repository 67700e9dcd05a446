"""Where each post may be, as a mixture of soft discs: its best point, and the circle that holds a given share.

The kernels take arrays [slot, post], so that their innermost loops run over posts, and are vectorised.
"""

import numpy as np

from geocnn import geo
from geocnn.data.discs import Discs
from geocnn.kernels.compiler import kernel

STEPS = 16  # towards the median
TOLERANCE = 0.12  # more expected distance, that the likeliest place may have and still be the point
HALVINGS = 12  # of the range of radii, which leaves 0.4%
LEAST_RADIUS_M, MOST_RADIUS_M = 10, 2 * geo.EARTH_RADIUS_M


class Posterior:
    def __init__(self, discs: Discs, parts: np.ndarray, weights: np.ndarray) -> None:
        """`parts` [post, slot] are numbers of `discs`, and each row of `weights` adds up to 1."""
        self.parts, self.weights = parts, weights
        self._parts, self._weights = parts.T.copy(), weights.T.astype(np.float32, order="C")
        self._squared_spreads = np.square(discs.spread_m, dtype=np.float32).take(self._parts)
        self.points = self._medians(discs.xyz)  # [post, 2]
        offsets = _offsets(discs.xyz, self._parts, geo.cartesian(self.points))
        self._squared_distances = np.einsum("xsp,xsp->sp", offsets, offsets)

    def mass_within(self, metres: np.ndarray) -> np.ndarray:
        """[post]: the probability that it lies so near its point."""
        squares = np.square(metres, dtype=np.float32)
        return _mass_within(self._squared_distances, self._squared_spreads, self._weights, squares)

    def radii(self, masses: np.ndarray) -> np.ndarray:
        """[post]: the reverse."""
        low, high = np.full((2, len(masses)), [[LEAST_RADIUS_M], [MOST_RADIUS_M]])
        for _ in range(HALVINGS):
            is_enough = self.mass_within(middle := np.sqrt(low * high)) >= masses
            low, high = np.where(is_enough, low, middle), np.where(is_enough, middle, high)
        return geo.arc(high)

    def _medians(self, centres: np.ndarray) -> np.ndarray:
        """The points of least expected distance, by Weiszfeld's steps from each post's likeliest disc."""
        start = centres[self.parts[np.arange(len(self.parts)), self.weights.argmax(axis=1)]]
        mixture = _offsets(centres, self._parts, start), self._squared_spreads, self._weights
        at, from_start = _step(*mixture, np.zeros((3, len(start)), np.float32))
        for _ in range(STEPS - 1):
            at, _ = _step(*mixture, at)
        # Where the likeliest place is hardly worse, it is taken, for its chance of being the very spot.
        is_worth = from_start > (1 + TOLERANCE) * _step(*mixture, at)[1]
        return geo.points_at(start + at.T * is_worth[:, None])


@kernel
def _offsets(centres: np.ndarray, parts: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """[3, slot, post]: from a point for each post to its discs. The near ones keep their precision in 32 bits."""
    offsets = np.empty((3, *parts.shape), np.float32)
    for slot in range(len(parts)):
        for post in range(len(xyz)):
            for axis in range(3):
                offsets[axis, slot, post] = centres[np.uint32(parts[slot, post]), axis] - xyz[post, axis]
    return offsets


@kernel
def _step(
    offsets: np.ndarray, squared_spreads: np.ndarray, weights: np.ndarray, at: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Weiszfeld's next point after `at` [3, post], and the expected distance from `at`."""
    posts = weights.shape[1]
    sums, pulls, expected = np.zeros((3, posts), np.float32), np.zeros(posts, np.float32), np.zeros(posts, np.float32)
    pull = np.empty(posts, np.float32)
    for slot in range(len(weights)):
        for post in range(posts):
            x, y, z = (
                offsets[0, slot, post] - at[0, post],
                offsets[1, slot, post] - at[1, post],
                offsets[2, slot, post] - at[2, post],
            )
            distance = np.sqrt(squared_spreads[slot, post] + x * x + y * y + z * z)
            pull[post] = weights[slot, post] / distance
            pulls[post] += pull[post]
            expected[post] += weights[slot, post] * distance
        for axis in range(3):
            for post in range(posts):
                sums[axis, post] += pull[post] * offsets[axis, slot, post]
    return sums / pulls, expected


@kernel
def _mass_within(
    squared_distances: np.ndarray, squared_spreads: np.ndarray, weights: np.ndarray, squared_radii: np.ndarray
) -> np.ndarray:
    masses, half, four = np.full(len(squared_radii), 0.5, np.float32), np.float32(0.5), np.float32(4)
    for slot in range(len(weights)):
        for post in range(len(masses)):
            spread, radius = squared_spreads[slot, post], squared_radii[post]
            beyond = spread + squared_distances[slot, post] - radius
            outside = beyond / np.sqrt(beyond * beyond + four * radius * spread)  # from -1 to 1
            masses[post] -= half * weights[slot, post] * outside
    return masses
