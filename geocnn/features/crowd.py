"""Everybody's visits, as evidence about a post: where people go, and where they were at about that time."""

from functools import cached_property

import numpy as np

from geocnn.features.compiled import kernel, step
from geocnn.features.fields import DAY, HOUR, NO_TIME
from geocnn.features.ragged import Ragged, offsets_of
from geocnn.features.sparse import Sparse
from geocnn.features.visits import RATES, SPANS, Asked, Visits

LATEST = 32  # visits, the nearest in time, which may put a place on a shortlist
NOBODY = -2  # the place of a post's own visit, if it has none


class Crowd:
    def __init__(self, visits: Visits) -> None:
        self._visits = visits
        # Each landmark's share of the visits, the recent ones counting more.
        age = np.where(visits.time == NO_TIME, np.inf, visits.time.max(initial=0) - visits.time.clip(0))
        places = visits.landmarks + 1
        weights = np.bincount(visits.place % places, 0.2 + np.exp(-age / (10 * DAY)), places)[:-1]
        self._popularity = (weights + 1e-6) / (weights.sum() + 1)
        self._by_popularity = np.argsort(-self._popularity, kind="stable")

    @cached_property
    def _history(self) -> tuple[tuple, tuple]:
        """Only `features` needs these, whereas every shortlist needs `popular`."""
        return _tallies(self._visits), _timeline(self._visits)

    def popular(self, allowed: np.ndarray, count: int, posts: int) -> Sparse:
        """[post, landmark]: the shares of the most visited, the same for every post."""
        first = self._by_popularity[allowed[self._by_popularity]][None, :count]
        return Sparse.evenly(first.repeat(posts, 0), 0.3 * self._popularity[first].repeat(posts, 0), len(allowed))

    def votes(self, asked: Asked) -> Sparse:
        """[post, landmark]: the visits at about that time."""
        time, place = self._visits.time, self._visits.place
        first = (np.searchsorted(time, asked.time) - LATEST // 2).clip(0, max(0, len(time) - LATEST))
        visit = first[:, None] + np.arange(min(LATEST, len(time)))
        usable = (visit != asked.own[:, None]) & (asked.time != NO_TIME)[:, None]
        weights = 6 * HOUR / LATEST / (6 * HOUR + np.abs(time.take(visit) - asked.time[:, None]).astype(np.float32))
        return Sparse.evenly(np.where(usable, place.take(visit), -1), weights, self._visits.landmarks)

    def features(self, asked: Asked, places: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The visits to each place, [feature, post, place], and to any, [feature, post]."""
        tallies, timeline = self._history
        own_place = np.where(asked.own >= 0, self._visits.place[asked.own], NOBODY)
        usual = _usual(tallies, asked.codes, own_place, places)

        # A post from after the history is shown how the history ended, and how long ago that was.
        times = timeline[1][timeline[0][-2] :]
        moment = asked.time.clip(times[0], times[-1]) if len(times) else asked.time
        timed = (asked.time != NO_TIME) & (len(times) > 0)
        in_order = np.flatnonzero(timed)[np.argsort(moment[timed])]
        here, anywhere = _faded(timeline, moment, in_order, own_place, places)
        ahead = np.log1p(np.abs(asked.time - moment) * timed / HOUR)
        return [*np.log(usual, out=usual), *np.log(here, out=here)], [*np.log(anywhere), timed, ahead]


def _tallies(visits: Visits) -> tuple[np.ndarray, ...]:
    """Visits and visitors by place; visits by [field, place, code] and [field, place]; shares by [field, code]."""
    places = visits.landmarks + 1
    place, by_code = visits.place % places, np.zeros((3, places, int(visits.codes.max(initial=0)) + 17), np.float32)
    np.add.at(by_code, (np.arange(3), place[:, None], visits.codes), visits.codes > 0)
    pairs = np.unique(np.where(visits.user < 0, -1 - np.arange(len(place)), visits.user) * np.int64(places) + place)
    counts = (np.bincount(each, minlength=places).astype(np.float32) for each in (place, pairs % places))
    overall = by_code.sum(axis=1) + 1
    return *counts, by_code, by_code.sum(axis=2), overall / overall.sum(axis=1, keepdims=True)


def _timeline(visits: Visits) -> tuple[np.ndarray, ...]:
    """By place: offsets, time, and the faded sum of the visits up to and from each. The last row has every visit."""
    timed, places = visits.time != NO_TIME, visits.landmarks + 1
    rows = Ragged.grouped(visits.time[timed], visits.place[timed] % places, places)
    times, offsets = np.concatenate([rows.values, visits.time[timed]]), offsets_of(np.append(rows.lengths, timed.sum()))
    return offsets, times, _running_sums(offsets, times)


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
def _usual(tallies: tuple, codes: np.ndarray, own_places: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Visits, visitors, and how much busier than others the place is at that hour, on that weekday, for that app."""
    visits, visitors, by_code, totals, overall = tallies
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
    timeline: tuple, moments: np.ndarray, in_order: np.ndarray, own_places: np.ndarray, places: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """[span, post, place] and [span, post]: all visits, faded by their distance in time, from just the two nearest."""
    offsets, times, sums = timeline
    (posts, width), floor = places.shape, np.float32(0.05)
    here, anywhere = np.full((len(SPANS), posts, width), floor), np.full((len(SPANS), posts), floor)
    size = (width + 1) * len(SPANS)
    ages, faded = np.empty(2 * size, np.float32), np.empty(2 * size, np.float32)
    afters = offsets[:-1].copy()  # each row's first visit from the moment on; it seldom moves from post to post
    for post in in_order:
        moment = moments[post]
        for slot in range(width + 1):
            place = places[post, slot] if slot < width else -1
            row = np.uint64(place if place >= 0 else len(afters) - 1 - (slot < width))
            start, end = offsets[row], offsets[row + np.uint64(1)]
            if afters[row] < end and times[afters[row]] < moment:
                afters[row] = _first_from(times, afters[row] + 1, end, moment)
            for side in range(2):
                at = afters[row] - 1 + side
                inside = (start <= at) & (at < end)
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
    """A search in ever longer strides, since the visit is mostly near the start."""
    stride = 1
    while start + stride <= end and times[start + stride - 1] < moment:
        start, stride = start + stride, stride * 2
    return start + int(np.searchsorted(times[start : min(end, start + stride - 1)], moment))
