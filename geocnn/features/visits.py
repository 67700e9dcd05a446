"""Who was where, and when: the train posts and check-ins, as evidence about other posts.

Places are the landmarks and one more, "elsewhere", which comes last and so is place -1.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from geocnn.data.dataset import Dataset
from geocnn.features.compiled import kernel, step
from geocnn.features.fields import DAY, HOUR, NO_TIME, Fields, post_keys, seconds_of, visit_keys
from geocnn.features.keys import Index, keys_of
from geocnn.features.ragged import Ragged, offsets_of
from geocnn.features.sparse import Sparse

SPANS = np.array([HOUR, 8 * HOUR, 3 * DAY, 30 * DAY], np.float64)  # over which a visit fades
RATES = (1 / SPANS).astype(np.float32)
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
        offsets, places, weights = _haunts(self._by_user, asked.user, asked.time, asked.own, self.landmarks)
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
        own_place = np.where(asked.own >= 0, self.place[asked.own], NOBODY)
        usual = _usual(self._tallies, self._code_shares, asked.codes, own_place, places)

        # A post from after the history is shown how the history ended, and how long ago that was.
        times = self._by_place[1][self._by_place[0][-2] :]
        moment = asked.time.clip(times[0], times[-1]) if len(times) else asked.time
        timed = (asked.time != NO_TIME) & (len(times) > 0)
        here, anywhere = _faded(self._by_place, moment, timed, own_place, places)
        ahead = np.log1p(np.abs(asked.time - moment) * timed / HOUR)
        return [*np.log(usual, out=usual), *np.log(here, out=here)], [*np.log(anywhere), timed, ahead]


@step
def _window(by_user: tuple, user: int, time: int) -> tuple[int, int]:
    starts, ends, _, _, times = by_user
    start, end = (starts[user], ends[user]) if user >= 0 else (0, 0)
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
    _, _, visits, places, when = by_user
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
    _, _, visits, places, when = by_user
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


@kernel
def _running_sums(offsets: np.ndarray, times: np.ndarray) -> np.ndarray:
    sums = np.ones((len(times), 2, len(SPANS)), np.float32)
    for row in range(len(offsets) - 1):
        for done in range(1, offsets[row + 1] - offsets[row]):
            on, back = offsets[row] + done, offsets[row + 1] - 1 - done
            for span in range(len(SPANS)):
                sums[on, 0, span] += sums[on - 1, 0, span] * np.exp((times[on - 1] - times[on]) / SPANS[span])
                sums[back, 1, span] += sums[back + 1, 1, span] * np.exp((times[back] - times[back + 1]) / SPANS[span])
    return sums


@kernel
def _usual(tallies: tuple, shares: tuple, codes: np.ndarray, own_places: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Visits, visitors, and how much busier than others the place is at that hour, on that weekday, for that app."""
    (visits, visitors, by_code), (totals, overall) = tallies, shares
    usual, half, prior = np.ones((5, *places.shape), np.float32), np.float32(0.5), np.float32(8)
    for post in range(len(places)):
        for slot in range(places.shape[1]):
            place = places[post, slot]
            own = np.float32(place == own_places[post])
            usual[0, post, slot] = visits[place] - own + half
            usual[1, post, slot] = min(visitors[place], visits[place] - own) + half
            for kind in range(3):
                code = codes[post, kind]
                if code:
                    count, expected = max(by_code[kind, place, code] - own, np.float32(0)), overall[kind, code]
                    usual[2 + kind, post, slot] = (count + prior * expected) / (
                        (totals[kind, place] - own + prior) * expected
                    )
    return usual


@step
def _fading(spans: np.float32) -> np.float32:
    """exp(-spans), and 0 from 16 on, in arithmetic that vectorises: a series for a 16th of it, squared four times."""
    x, power = min(spans, np.float32(16)) * np.float32(-1 / 16), np.float32(1)
    for order in (7, 6, 5, 4, 3, 2, 1):
        power = np.float32(1) + power * x * np.float32(1 / order)
    for _ in range(4):
        power *= power
    return power if spans < 16 else np.float32(0)


@kernel
def _faded(
    by_place: tuple, moments: np.ndarray, timed: np.ndarray, own_places: np.ndarray, places: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """[span, post, place] and [span, post]: all visits, faded by their distance in time, from just the two nearest."""
    offsets, times, sums = by_place
    (posts, width), floor = places.shape, np.float32(0.05)
    here, anywhere = np.full((len(SPANS), posts, width), floor), np.full((len(SPANS), posts), floor)
    size = (width + 1) * len(SPANS)
    ages, faded = np.empty(2 * size, np.float32), np.empty(2 * size, np.float32)
    rows, afters = np.empty(width + 1, np.int64), np.empty(width + 1, np.int64)
    for post in np.flatnonzero(timed):
        moment = moments[post]
        for slot in range(width):
            rows[slot] = places[post, slot] if places[post, slot] >= 0 else len(offsets) - 3
        rows[width] = len(offsets) - 2
        for slot in range(width + 1):
            afters[slot] = _first_from(times, offsets[rows[slot]], offsets[rows[slot] + 1], moment)
        for slot in range(width + 1):
            for side in range(2):
                at = afters[slot] - 1 + side
                inside = (offsets[rows[slot]] <= at) & (at < offsets[rows[slot] + 1])
                visit = np.uint64(at * inside)
                age = np.float32(abs(times[visit] - moment)) if inside else np.float32(np.inf)
                for span in range(len(SPANS)):
                    pair = np.uint64(side * size + slot * len(SPANS) + span)
                    ages[pair], faded[pair] = age * RATES[span], sums[visit, side, span]
        for cell in range(2 * size):
            faded[cell] *= _fading(ages[cell])
        for span in range(len(SPANS)):
            for slot in range(width):
                cell, own = slot * len(SPANS) + span, np.float32(places[post, slot] == own_places[post])
                here[span, post, slot] += max(faded[cell] + faded[size + cell] - own, np.float32(0))
            cell, own = width * len(SPANS) + span, np.float32(own_places[post] != NOBODY)
            anywhere[span, post] += max(faded[cell] + faded[size + cell] - own, np.float32(0))
    return here, anywhere


@step
def _first_from(times: np.ndarray, start: int, end: int, moment: int) -> int:
    """Binary search, with no branch on what it finds."""
    size = end - start
    while size > 0:
        half = size >> 1
        start += (size - half) & ((times[np.uint64(start + half)] - moment) >> 63)
        size = half
    return start
