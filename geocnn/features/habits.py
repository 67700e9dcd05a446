"""A user's own visits, as evidence about their other posts."""

import numpy as np

from geocnn.features.compiled import kernel, step
from geocnn.features.fields import DAY, HOUR, NO_TIME
from geocnn.features.ragged import Ragged
from geocnn.features.sparse import Sparse
from geocnn.features.visits import RATES, SPANS, Asked, Visits

WINDOW = 512  # of a user's visits, the nearest in time, which bounds the cost of a heavy user


class Habits:
    def __init__(self, visits: Visits) -> None:
        known = np.flatnonzero(visits.user >= 0)
        rows = Ragged.grouped(known, visits.user[known], len(visits.users))
        # Where each user starts, and the number, place and time of each visit.
        self._by_user = rows.offsets, rows.values, visits.place[rows.values], visits.time[rows.values]
        self._landmarks = visits.landmarks

    def votes(self, asked: Asked) -> Sparse:
        """[post, landmark]: the user's other visits, the nearer in time the heavier."""
        offsets, places, weights = _haunts(self._by_user, asked.user, asked.time, asked.own, self._landmarks)
        return Sparse(Ragged(places, offsets), weights, self._landmarks).shares(1)

    def features(self, asked: Asked, places: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The user's visits to each place, [feature, post, place], and to any, [feature, post]."""
        here, anywhere, gaps = _own(self._by_user, asked.user, asked.time, asked.own, places, self._landmarks)
        pairs = [*here / (anywhere[:, :, None] + 1e-6), *np.log(here + 0.01), *-np.log1p(gaps / HOUR)]
        return pairs, [*np.log(anywhere + 0.01)]


@step
def _window(by_user: tuple, user: int, time: int) -> tuple[int, int]:
    offsets, _, _, times = by_user
    start, end = (offsets[user], offsets[user + 1]) if user >= 0 else (0, 0)
    if end - start > WINDOW:
        middle = end if time == NO_TIME else start + np.searchsorted(times[start:end], time)
        start = max(start, min(middle - WINDOW // 2, end - WINDOW))
    return start, min(end, start + WINDOW)


@step
def _gap(one: int, other: int) -> np.float32:
    """Seconds between two times; ten years if either is missing."""
    return np.float32(3650 * DAY if (one == NO_TIME) | (other == NO_TIME) else abs(one - other))


@kernel
def _haunts(
    by_user: tuple, users: np.ndarray, times: np.ndarray, own: np.ndarray, landmarks: int
) -> tuple[np.ndarray, ...]:
    _, visits, places, when = by_user
    windows = [_window(by_user, users[post], times[post]) for post in range(len(users))]
    most, count = 1 + sum([end - start for start, end in windows]), 0
    offsets, found, weights = np.zeros(len(users) + 1, np.int64), np.empty(most, np.int32), np.empty(most, np.float32)
    sums = np.zeros(landmarks + 1, np.float32)
    for post, (start, end) in enumerate(windows):
        for at in range(start, end):
            if visits[at] != own[post] and places[at] >= 0:
                gap = _gap(when[at], times[post])
                found[count] = places[at]
                count += sums[places[at]] == 0
                sums[places[at]] += 0.2 + 10 * DAY / (10 * DAY + gap) + 15 * HOUR / (3 * HOUR + gap)
        for at in range(offsets[post], count):
            weights[at], sums[found[at]] = sums[found[at]], 0
        offsets[post + 1] = count
    return offsets, found[:count], weights[:count]


@kernel
def _own(
    by_user: tuple, users: np.ndarray, times: np.ndarray, own: np.ndarray, wanted: np.ndarray, landmarks: int
) -> tuple[np.ndarray, ...]:
    """Visits counted plainly, faded over each span, and at a like hour of day; and the gap to the nearest."""
    _, visits, places, when = by_user
    (posts, width), kinds = wanted.shape, len(SPANS) + 3
    here, anywhere = np.zeros((kinds, posts, width), np.float32), np.zeros((kinds, posts), np.float32)
    gaps = np.full((1, posts, width), _gap(NO_TIME, NO_TIME), np.float32)
    slots, weights = np.zeros(landmarks + 1, np.uint32), np.ones((kinds + 1, WINDOW), np.float32)
    sums = np.empty((width + 1, kinds + 1), np.float32)  # the first row is for the places that are not wanted
    for post in range(posts):
        start, end = _window(by_user, users[post], times[post])
        if start == end:
            continue
        _likeness(when[start:end], times[post], weights)
        sums[:, :kinds], sums[:, kinds] = 0, _gap(NO_TIME, NO_TIME)
        for slot in range(width):
            slots[wanted[post, slot]] = slot + 1
        for at in range(end - start):
            if visits[start + at] != own[post]:
                slot = slots[places[start + at]]
                for kind in range(kinds):
                    sums[slot, kind] += weights[kind, at]
                sums[slot, kinds] = min(sums[slot, kinds], weights[kinds, at])
        for kind in range(kinds):
            total = sums[0, kind]
            for slot in range(width):
                here[kind, post, slot], total = sums[slot + 1, kind], total + sums[slot + 1, kind]
            anywhere[kind, post] = total
        for slot in range(width):
            gaps[0, post, slot], slots[wanted[post, slot]] = sums[slot + 1, kinds], 0
    return here, anywhere, gaps


@step
def _likeness(when: np.ndarray, time: int, weights: np.ndarray) -> None:
    """Below a row of ones: each visit faded over each span, by hour of day, by weekday too; and its gap."""
    one, last = np.float32(1), len(weights) - 1
    for at in range(len(when)):
        weights[last, at] = _gap(when[at], time)
    for span in range(len(SPANS)):
        for at in range(len(when)):
            weights[1 + span, at] = one / (one + weights[last, at] * RATES[span]) ** 2
    for at in range(len(when)):
        apart = np.float64(when[at] - time)
        days = np.floor((apart + (DAY + 1) / 2) * (1 / DAY))
        hours = np.float32(apart - days * DAY) * np.float32(1 / (1.5 * HOUR))
        like = one / (one + hours * hours) if (when[at] != NO_TIME) & (time != NO_TIME) else np.float32(0)
        weights[last - 2, at] = like
        weights[last - 1, at] = like if np.rint(days * (1 / 7)) * 7 == days else np.float32(0)
