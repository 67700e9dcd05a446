"""Who was where, and when: the train posts and check-ins, as evidence about other posts.

Places are the landmarks and one more, "elsewhere", which comes last and so is place -1.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from geocnn.data.dataset import Dataset
from geocnn.features.compiled import kernel
from geocnn.features.fields import DAY, HOUR, NO_TIME, Fields, post_keys, seconds_of, visit_keys
from geocnn.features.keys import Index, keys_of
from geocnn.features.ragged import Ragged, offsets_of
from geocnn.features.sparse import Sparse

SPANS = np.array([HOUR, 8 * HOUR, 3 * DAY, 30 * DAY], np.float64)  # over which a visit fades
WINDOW = 512  # of a user's visits, the nearest in time, which bounds the cost of a heavy user
LATEST = 32  # of everybody's visits, the nearest in time, which may put a place on a shortlist
NOBODY = -2  # the place of a post's own visit, if it has none


@dataclass(frozen=True)
class Asked:
    """Some posts, in the terms of `Visits`."""

    user: np.ndarray
    time: np.ndarray
    codes: np.ndarray  # [post, field]
    own: np.ndarray  # the visit that the post itself is, or -1


def _codes(fields: Fields, posts: pl.DataFrame) -> np.ndarray:
    codes = fields.encode(posts)
    return np.stack([(codes["hour"] + 2) // 3, codes["weekday"], codes["source"]], axis=1).astype(np.int8)


@dataclass(frozen=True)
class Visits:
    """In order of time; those without one come first."""

    fields: Fields
    landmarks: int = 0
    users: Index = field(default_factory=Index)
    keys: Index = field(default_factory=Index)
    user: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    place: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    time: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    codes: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.int8))

    def extended(self, data: Dataset) -> "Visits":
        """With the visits of `data` that it does not have yet."""
        new = data.visits
        authors = keys_of(new["user_id"])
        users = self.users.extended(authors)
        keys = np.concatenate([self.keys.keys, visit_keys(data)])
        added = users.find(authors), new["landmark"].to_numpy().clip(-1), seconds_of(new), _codes(self.fields, new)
        user, place, time, codes = (
            np.concatenate([old, more.astype(old.dtype)])
            for old, more in zip((self.user, self.place, self.time, self.codes), added, strict=True)
        )
        first = np.unique(keys, return_index=True)[1]
        order = first[np.argsort(time[first], kind="stable")]
        return Visits(
            self.fields,
            data.landmarks.height,
            users,
            Index(keys[order]),
            user[order],
            place[order],
            time[order],
            codes[order],
        )

    def ask(self, posts: pl.DataFrame) -> Asked:
        return Asked(
            self.users.find(keys_of(posts["user_id"])),
            seconds_of(posts),
            _codes(self.fields, posts),
            self.keys.find(post_keys(posts)),
        )

    @cached_property
    def _by_user(self) -> tuple[np.ndarray, ...]:
        """Where each user starts and ends, and the number, place and time of each visit."""
        known = np.flatnonzero(self.user >= 0)
        rows = Ragged.grouped(known, self.user[known], len(self.users))
        return rows.offsets[:-1], rows.offsets[1:], rows.values, self.place[rows.values], self.time[rows.values]

    @cached_property
    def _by_place(self) -> tuple[np.ndarray, ...]:
        """Offsets, time, and the faded sum of the visits up to and from each. The last row has every visit."""
        timed = self.time != NO_TIME
        rows = Ragged.grouped(self.time[timed], self.place[timed] % (self.landmarks + 1), self.landmarks + 1)
        times, offsets = (
            np.concatenate([rows.values, self.time[timed]]),
            offsets_of(np.append(rows.lengths, timed.sum())),
        )
        return offsets, times, _running_sums(offsets, times)

    @cached_property
    def _tallies(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """[place]: visits and visitors; [field, place, code]: visits."""
        places = self.landmarks + 1
        place, by_code = self.place % places, np.zeros((3, places, int(self.codes.max(initial=0)) + 17), np.float32)
        np.add.at(by_code, (np.arange(3), place[:, None], self.codes), self.codes > 0)
        pairs = np.unique(np.where(self.user < 0, -1 - np.arange(len(place)), self.user) * np.int64(places) + place)
        return (
            np.bincount(place, minlength=places).astype(np.float32),
            np.bincount(pairs % places, minlength=places).astype(np.float32),
            by_code,
        )

    @cached_property
    def _code_shares(self) -> tuple[np.ndarray, np.ndarray]:
        by_code = self._tallies[2]
        overall = by_code.sum(axis=1) + 1
        return by_code.sum(axis=2), overall / overall.sum(axis=1, keepdims=True)

    @cached_property
    def popularity(self) -> np.ndarray:
        """[landmark]: its share of the visits, the recent ones counting more."""
        age = np.where(self.time == NO_TIME, np.inf, self.time.max(initial=0) - self.time.clip(0))
        weights = np.bincount(self.place % (self.landmarks + 1), 0.2 + np.exp(-age / (10 * DAY)), self.landmarks + 1)[
            :-1
        ]
        return (weights + 1e-6) / (weights.sum() + 1)

    def haunts(self, asked: Asked) -> Sparse:
        """[post, landmark]: the user's other visits, the nearer in time the heavier."""
        offsets, places, weights = _haunts(self._by_user, asked.user, asked.time, asked.own)
        return Sparse(Ragged(places, offsets), weights, self.landmarks)

    def happenings(self, asked: Asked) -> Sparse:
        """[post, landmark]: everybody's visits at about that time."""
        first = (np.searchsorted(self.time, asked.time) - LATEST // 2).clip(0, max(0, len(self.time) - LATEST))
        visit = first[:, None] + np.arange(min(LATEST, len(self.time)))
        usable = (visit != asked.own[:, None]) & (asked.time != NO_TIME)[:, None]
        weights = 1 / (1 + np.abs(self.time[visit] - asked.time[:, None]) / (6 * HOUR))
        return Sparse.evenly(np.where(usable, self.place[visit], -1), weights / LATEST, self.landmarks)

    def own_features(self, asked: Asked, places: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The user's visits to each place, [feature, post, place], and to any, [feature, post]."""
        here, anywhere, gaps = _own(self._by_user, asked.user, asked.time, asked.own, places, self.landmarks)
        return [*here / (anywhere[:, :, None] + 1e-6), *np.log(here + 0.01), *-np.log1p(gaps / HOUR)], [
            *np.log(anywhere + 0.01)
        ]

    def crowd_features(self, asked: Asked, places: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Everybody's visits to each place, [feature, post, place], and to any, [feature, post]."""
        (visits, visitors, by_code), (totals, overall) = self._tallies, self._code_shares
        own_place = np.where(asked.own >= 0, self.place[asked.own], NOBODY)
        own = (places == own_place[:, None]).astype(np.float32)
        # Whether the place is busier than others at that hour, on that weekday, and for that app.
        field, code = np.arange(3)[:, None, None], asked.codes.T[:, :, None]
        expected = overall[field, code]
        lifts = np.log(
            ((by_code[field, places, code] - own).clip(0) + 8 * expected) / (totals[field, places] - own + 8) / expected
        ) * (code > 0)

        # A post from after the history is shown how the history ended, and how long ago that was.
        times = self._by_place[1][self._by_place[0][-2] :]
        moment = asked.time.clip(times[0], times[-1]) if len(times) else asked.time
        timed = (asked.time != NO_TIME) & (len(times) > 0)
        rows = np.hstack([places % (self.landmarks + 1), np.full((len(places), 1), self.landmarks + 1)])
        faded = _faded(self._by_place, moment, rows)
        faded[:, :, :-1] -= own
        faded[:, :, -1] -= asked.own >= 0
        faded = np.log(faded.clip(0) * timed[:, None] + 0.05)
        sizes = np.log(np.stack([visits[places] - own, np.minimum(visitors[places], visits[places] - own)]) + 0.5)
        ahead = np.log1p(np.abs(asked.time - moment) * timed / HOUR)
        return [*sizes, *lifts, *faded[:, :, :-1]], [*faded[:, :, -1], timed, ahead]


@kernel
def _window(by_user: tuple, user: int, time: int) -> range:
    starts, ends, _, _, times = by_user
    start, end = (starts[user], ends[user]) if user >= 0 else (0, 0)
    if end - start > WINDOW:
        middle = end if time == NO_TIME else start + np.searchsorted(times[start:end], time)
        start = max(start, min(middle - WINDOW // 2, end - WINDOW))
    return range(start, min(end, start + WINDOW))


@kernel
def _gap(one: int, other: int) -> np.float32:
    """Seconds between two times; ten years if either is missing."""
    return np.float32(3650 * DAY if one == NO_TIME or other == NO_TIME else abs(one - other))


@kernel
def _haunts(by_user: tuple, users: np.ndarray, times: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, ...]:
    _, _, visits, places, when = by_user
    most = sum([len(_window(by_user, users[post], times[post])) for post in range(len(users))])
    offsets, found, weights, count = (
        np.zeros(len(users) + 1, np.int64),
        np.empty(most, np.int32),
        np.empty(most, np.float32),
        0,
    )
    for post in range(len(users)):
        for at in _window(by_user, users[post], times[post]):
            if visits[at] != own[post] and places[at] >= 0:
                gap = _gap(when[at], times[post])
                found[count], weights[count] = places[at], 0.2 + 1 / (1 + gap / (10 * DAY)) + 5 / (1 + gap / (3 * HOUR))
                count += 1
        offsets[post + 1] = count
    return offsets, found[:count], weights[:count]


@kernel
def _own(
    by_user: tuple, users: np.ndarray, times: np.ndarray, own: np.ndarray, wanted: np.ndarray, landmarks: int
) -> tuple[np.ndarray, ...]:
    """Visits counted plainly, faded over each span, and at a like hour of day; and the gap to the nearest."""
    _, _, visits, places, when = by_user
    (posts, width), kinds = wanted.shape, len(SPANS) + 3
    here, anywhere = np.zeros((kinds, posts, width), np.float32), np.zeros((kinds, posts), np.float32)
    gaps = np.full((1, posts, width), _gap(NO_TIME, NO_TIME), np.float32)
    slots, weights = np.zeros(landmarks + 1, np.int32), np.ones(kinds, np.float32)
    for post in range(posts):
        for slot in range(width):
            slots[wanted[post, slot]] = slot + 1
        for at in _window(by_user, users[post], times[post]):
            if visits[at] == own[post]:
                continue
            gap = _gap(when[at], times[post])
            for span in range(len(SPANS)):
                weights[1 + span] = 1 / (1 + gap / SPANS[span]) ** 2
            if when[at] == NO_TIME or times[post] == NO_TIME:
                weights[-2:] = 0
            else:
                apart = when[at] - times[post]
                weights[-2] = 1 / (1 + (((apart + DAY // 2) % DAY - DAY // 2) / (1.5 * HOUR)) ** 2)
                weights[-1] = weights[-2] * ((apart + DAY // 2) // DAY % 7 == 0)  # and on the same weekday
            slot = slots[places[at]] - 1
            for kind in range(kinds):
                anywhere[kind, post] += weights[kind]
            if slot >= 0:
                gaps[0, post, slot] = min(gaps[0, post, slot], gap)
                for kind in range(kinds):
                    here[kind, post, slot] += weights[kind]
        for slot in range(width):
            slots[wanted[post, slot]] = 0
    return here, anywhere, gaps


@kernel
def _running_sums(offsets: np.ndarray, times: np.ndarray) -> np.ndarray:
    sums = np.ones((len(times), 2, len(SPANS)), np.float32)
    for row in range(len(offsets) - 1):
        for step in range(1, offsets[row + 1] - offsets[row]):
            on, back = offsets[row] + step, offsets[row + 1] - 1 - step
            for span in range(len(SPANS)):
                sums[on, 0, span] += sums[on - 1, 0, span] * np.exp((times[on - 1] - times[on]) / SPANS[span])
                sums[back, 1, span] += sums[back + 1, 1, span] * np.exp((times[back] - times[back + 1]) / SPANS[span])
    return sums


@kernel
def _faded(by_place: tuple, moments: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """[span, post, place]: all the place's visits, faded by their distance in time, from just the two nearest."""
    offsets, times, sums = by_place
    faded = np.zeros((len(SPANS), *rows.shape), np.float32)
    for post in range(len(rows)):
        for slot in range(rows.shape[1]):
            start, end = offsets[rows[post, slot]], offsets[rows[post, slot] + 1]
            after = start + np.searchsorted(times[start:end], moments[post])
            for side, at in enumerate((after - 1, after)):
                for span in range(len(SPANS) if start <= at < end else 0):
                    spans = np.float32(abs(times[at] - moments[post]) / SPANS[span])
                    if spans < 16:
                        faded[span, post, slot] += sums[at, side, span] * np.exp(-spans)
    return faded
