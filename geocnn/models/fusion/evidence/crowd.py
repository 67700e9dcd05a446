"""Everybody's visits, as evidence about a post: where people go, and where they were at about that time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from geocnn.data.fields import HOUR, NO_TIME
from geocnn.kernels.ragged import Ragged
from geocnn.kernels.sparse import Sparse
from geocnn.kernels.timeline import Timeline
from geocnn.models.fusion.evidence.base import EvidenceSource, log_above
from geocnn.models.fusion.history import History
from geocnn.models.fusion.pairs import Features, Pairs
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.shortlist import Votes
from geocnn.models.fusion.visits import CODES, SPANS
from geocnn.sentinels import NONE


@dataclass(frozen=True, eq=False)
class Crowd(EvidenceSource):
    spans_s: dict[str, int] = field(default_factory=SPANS.copy)
    voters: int = 16  # visits, the nearest in time, which share one vote
    vote_fading_s: float = 6 * HOUR  # the gap at which a visit's vote halves
    smoothing: float = 8  # visits' worth of the city's own pattern, added to each place's

    def candidates(self, query: Query) -> Votes:
        return {"meanwhile": partial(self._meanwhile, query)}

    def features(self, query: Query, pairs: Pairs) -> Features:
        (visits, visitors, *by_code), asked = query.history.once(tallies), query.visits
        own_place = np.where(asked.own != NONE, query.history.visits.place[asked.own], NONE)
        is_own = pairs.place == pairs.of_post(own_place)
        others = visits.take(pairs.place) - is_own

        def log_lift(field: int) -> np.ndarray:
            """How much busier than others the place is for the post's code."""
            counts, totals, overall = (table[field] for table in by_code)
            code = pairs.of_post(asked.codes[:, field])
            count = np.maximum(counts.take(pairs.place * counts.shape[1] + code) - is_own, 0)
            expected = overall.take(code)
            share = (count + self.smoothing * expected) / (totals.take(pairs.place) - is_own + self.smoothing)
            return np.log(share / expected) * (code > 0)

        return {
            "log_visits": lambda: log_above(others, 0.5),
            "log_visitors": lambda: log_above(np.minimum(visitors.take(pairs.place), others), 0.5),
            **{f"log_lift_{code}": partial(log_lift, field) for field, code in enumerate(CODES)},
            **self._around_that_time(query, pairs, is_own, own_place != NONE),
        }

    def _meanwhile(self, query: Query) -> Sparse:
        """[post, landmark]: the places of the visits that are nearest in time."""
        visits, asked, count = query.history.visits, query.visits, min(self.voters, len(query.history.visits.time))
        first = (np.searchsorted(visits.time, asked.time) - self.voters // 2).clip(0, len(visits.time) - count)
        voters = first[:, None] + np.arange(count)
        is_usable = (voters != asked.own[:, None]) & (asked.time != NO_TIME)[:, None]
        gaps = np.abs(visits.time.take(voters) - asked.time[:, None]).astype(np.float32)
        votes = self.vote_fading_s / self.voters / (self.vote_fading_s + gaps)
        return Sparse.evenly(np.where(is_usable, visits.place.take(voters), NONE), votes, visits.landmarks)

    def _around_that_time(self, query: Query, pairs: Pairs, is_own: np.ndarray, is_visit: np.ndarray) -> Features:
        """The visits to each place, and to any, faded by their distance in time. A post's own is left out."""
        (by_place, overall), time = query.history.once(self._timelines), query.visits.time
        is_timed = (time != NO_TIME) & (len(overall.times) > 0)
        # A post from after the history is shown how the history ended, and how long ago that was.
        moment = time.clip(overall.times[0], overall.times[-1]) if len(overall.times) else time

        @cache
        def here() -> np.ndarray:
            rows = pairs.places.with_values(pairs.place % query.history.visits.place_rows)
            return np.maximum(by_place.around(moment, is_timed, rows) - is_own, 0)

        @cache
        def anywhere() -> np.ndarray:
            rows = Ragged.even(np.zeros((len(time), 1), np.int32))
            return np.maximum(overall.around(moment, is_timed, rows) - is_visit, 0)

        def log_sum(sums: Callable[[], np.ndarray], row: int) -> np.ndarray:
            return log_above(sums()[row], 0.05)

        found: Features = {
            "is_timed": lambda: is_timed,
            "log_hours_outside": lambda: np.log1p(np.abs(time - moment) * is_timed / HOUR),
        }
        for row, span in enumerate(self.spans_s):
            found |= {
                f"log_count_{span}": partial(log_sum, here, row),
                f"log_total_{span}": partial(log_sum, anywhere, row),
            }
        return found

    def _timelines(self, history: History) -> tuple[Timeline, Timeline]:
        """Of each place, and of all together."""
        visits, spans = history.visits, [*self.spans_s.values()]
        time, place = (values[visits.time != NO_TIME] for values in (visits.time, visits.place))
        by_place = Timeline(time, place % visits.place_rows, visits.place_rows, spans)
        return by_place, Timeline(time, np.zeros_like(place), 1, spans)


def tallies(history: History) -> tuple[np.ndarray, ...]:
    """Visits [place], visitors [place], visits [field, place, code] and [field, place], and shares [field, code]."""
    visits, rows = history.visits, history.visits.place_rows
    place = visits.place % rows
    # A visit without a user counts as another visitor.
    visitor = np.where(visits.user == NONE, -1 - np.arange(len(place)), visits.user)
    distinct_pairs = np.unique(visitor * np.int64(rows) + place)
    counts = (np.bincount(each, minlength=rows).astype(np.float32) for each in (place, distinct_pairs % rows))
    codes = int(visits.codes.max(initial=0)) + 17  # with room for any that no visit has
    by_code = np.zeros((len(CODES), rows, codes), np.float32)
    np.add.at(by_code, (np.arange(len(CODES)), place[:, None], visits.codes), visits.codes > 0)
    overall = by_code.sum(axis=1) + 1
    return *counts, by_code, by_code.sum(axis=2), overall / overall.sum(axis=1, keepdims=True)
