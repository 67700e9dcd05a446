"""A user's own visits, as evidence about their other posts."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from geocnn.data.fields import DAY, HOUR, NO_TIME
from geocnn.kernels.compiler import inline_kernel, kernel
from geocnn.kernels.ragged import Ragged, longest
from geocnn.kernels.sparse import Sparse
from geocnn.models.fusion.evidence.base import EvidenceSource, log_above
from geocnn.models.fusion.evidence.region_votes import lifts
from geocnn.models.fusion.pairs import Features, Pairs
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.shortlist import Votes
from geocnn.models.fusion.user_visits import UNKNOWN_GAP_S, gap_between, user_windows
from geocnn.models.fusion.visits import SPANS


@dataclass(frozen=True, eq=False)
class UserHistory(EvidenceSource):
    reads_context = True

    spans_s: dict[str, int] = field(default_factory=SPANS.copy)
    like_hour_s: float = 1.5 * HOUR  # apart on the clock, at which a visit counts half
    window: int = 256  # of a user's visits, the nearest in time, which bounds the cost of a heavy user
    # A visit's vote is `lasting`, plus each of `fading` (weight, seconds) as weight / (1 + gap / seconds).
    lasting: float = 0.2
    fading: tuple[tuple[float, float], ...] = ((1, 10 * DAY), (5, 3 * HOUR))
    vote_damping: float = 1

    def candidates(self, query: Query) -> Votes:
        return {"visited": lambda: query.once(self._visited).shares(self.vote_damping)}

    def by_region(self, query: Query) -> Features:
        if not (history := query.history).has_cells:
            return {}
        visited = query.once(self._visited).shares(self.vote_damping)
        return lifts(history.regions.summed(visited, history.regions.of_place), history)

    def features(self, query: Query, pairs: Pairs) -> Features:
        """For each way of weighing the user's visits: a place's share of them, its count, and their total."""
        rates = 1 / np.array([*self.spans_s.values(), self.like_hour_s], np.float32)
        counts, totals, gaps = _count(
            *query.once(self._windows), pairs.place, pairs.places.offsets, rates, query.history.visits.place_rows
        )
        found: Features = {"recency": lambda: -np.log1p(gaps / HOUR)}
        for way, count, total in zip(["ever", *self.spans_s, "like_hour", "like_weekday"], counts, totals, strict=True):
            found[f"share_{way}"] = partial(np.divide, count, pairs.of_post(total + 1e-6))
            found[f"log_count_{way}"] = partial(log_above, count, 0.01)
            found[f"log_total_{way}"] = partial(log_above, total, 0.01)
        return found

    def _visited(self, query: Query) -> Sparse:
        return visited_places(query, self.window, self.lasting, self.fading)

    def _windows(self, query: Query) -> tuple[tuple, np.ndarray, np.ndarray, np.ndarray]:
        return user_windows(query, self.window)


def visited_places(query: Query, window: int, lasting: float, fading: tuple[tuple[float, float], ...]) -> Sparse:
    """[post, landmark]: the user's other visits, weighted as UserHistory describes."""
    landmarks, rates = query.history.visits.landmarks, np.array(fading, np.float32)
    offsets, places, weights = _weighted_visits(*user_windows(query, window), float(lasting), rates, landmarks)
    return Sparse(Ragged(places, offsets), weights, landmarks)


@kernel
def _weighted_visits(
    visits: tuple,
    windows: np.ndarray,
    times: np.ndarray,
    own: np.ndarray,
    lasting: float,
    fading: np.ndarray,
    landmarks: int,
) -> tuple[np.ndarray, ...]:
    """[post, landmark] as compressed rows: the user's other visits, the nearer in time the heavier."""
    _, numbers, places, when = visits
    most, count = 1 + (windows[:, 1] - windows[:, 0]).sum(), 0
    offsets, columns, votes = np.zeros(len(times) + 1, np.int64), np.empty(most, np.int32), np.empty(most, np.float32)
    sums, weights = np.zeros(landmarks, np.float32), np.empty((windows[:, 1] - windows[:, 0]).max(), np.float32)
    for post in range(len(times)):
        start, end = windows[post, 0], windows[post, 1]
        _fade(when[start:end], times[post], lasting, fading, weights)
        for visit in range(np.uint64(start), np.uint64(end)):
            if numbers[visit] != own[post] and places[visit] >= 0:
                place = columns[np.uint64(count)] = np.uint32(places[visit])
                count += sums[place] == 0  # so a place is listed once
                sums[place] += weights[visit - np.uint64(start)]
        for entry in range(offsets[post], count):
            votes[entry], sums[columns[entry]] = sums[columns[entry]], 0
        offsets[post + 1] = count
    return offsets, columns[:count], votes[:count]


@inline_kernel
def _fade(when: np.ndarray, time: int, lasting: float, fading: np.ndarray, weights: np.ndarray) -> None:
    """Fill in each visit's vote."""
    weights[: len(when)] = lasting
    for part in range(len(fading)):
        weight, seconds = fading[part, 0], fading[part, 1]
        for at in range(len(when)):
            weights[at] += weight * seconds / (seconds + gap_between(when[at], time))


@kernel
def _count(
    visits: tuple,
    windows: np.ndarray,
    times: np.ndarray,
    own: np.ndarray,
    wanted: np.ndarray,
    ends: np.ndarray,
    rates: np.ndarray,
    place_rows: int,
) -> tuple[np.ndarray, ...]:
    """The user's visits to the `wanted` places [way, pair], to any [way, post], and the gap to the nearest."""
    _, numbers, places, when = visits
    ways, most, room = len(rates) + 2, (windows[:, 1] - windows[:, 0]).max(), 1 + longest(ends)
    counts, totals = np.zeros((ways, len(wanted)), np.float32), np.zeros((ways, len(times)), np.float32)
    least_gaps = np.full(len(wanted), UNKNOWN_GAP_S)
    weights, gaps = np.ones((ways, most), np.float32), np.empty(most, np.float32)
    slot_of = np.zeros(place_rows, np.uint32)  # slot 0 collects the places that are not wanted
    sums, least = np.empty((room, ways), np.float32), np.empty(room, np.float32)
    for post in range(len(times)):
        start, end = windows[post, 0], windows[post, 1]
        if start == end:
            continue
        _weigh(when[start:end], times[post], rates, weights, gaps)

        before, slots = ends[post] - 1, 1 + ends[post + 1] - ends[post]  # its pairs are slots 1 and on
        sums[:slots], least[:slots] = 0, UNKNOWN_GAP_S
        for slot in range(1, slots):
            slot_of[wanted[before + slot]] = slot
        for at in range(end - start):
            if numbers[start + at] != own[post]:
                into = slot_of[places[start + at]]
                least[into] = min(least[into], gaps[at])
                for way in range(ways):
                    sums[into, way] += weights[way, at]

        for way in range(ways):
            total = sums[0, way]
            for slot in range(1, slots):
                counts[way, before + slot] = sums[slot, way]
                total += sums[slot, way]
            totals[way, post] = total
        for slot in range(1, slots):
            least_gaps[before + slot], slot_of[wanted[before + slot]] = least[slot], 0
    return counts, totals, least_gaps


@inline_kernel
def _weigh(when: np.ndarray, time: int, rates: np.ndarray, weights: np.ndarray, gaps: np.ndarray) -> None:
    """Fill in each visit's gap to the post, and its weights [way, visit] below the first row, which stays 1."""
    one, spans = np.float32(1), len(rates) - 1
    for at in range(len(when)):
        gaps[at] = gap_between(when[at], time)
    for span in range(spans):
        for at in range(len(when)):
            weights[1 + span, at] = one / (one + gaps[at] * rates[span]) ** 2
    for at in range(len(when)):
        apart = np.float64(when[at] - time)
        whole_days = np.floor((apart + (DAY + 1) / 2) * (1 / DAY))
        on_the_clock = np.float32(apart - whole_days * DAY) * rates[spans]
        are_timed = (when[at] != NO_TIME) & (time != NO_TIME)
        like_hour = one / (one + on_the_clock * on_the_clock) if are_timed else np.float32(0)
        is_same_weekday = np.rint(whole_days * (1 / 7)) * 7 == whole_days
        weights[1 + spans, at] = like_hour
        weights[2 + spans, at] = like_hour if is_same_weekday else np.float32(0)
