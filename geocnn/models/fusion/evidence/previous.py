"""The user's previous visit: its age, the distance from it, and what usually follows it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from geocnn.config import Config
from geocnn.data.dataset import Dataset
from geocnn.data.fields import DAY, HOUR, NO_TIME
from geocnn.kernels.compiler import inline_kernel, kernel
from geocnn.kernels.hashing import KeyIndex, keys_of
from geocnn.kernels.ragged import row_range
from geocnn.kernels.sparse import Sparse
from geocnn.models.fusion.evidence.base import EvidenceSource, log_above
from geocnn.models.fusion.history import History
from geocnn.models.fusion.holdouts import Holdout
from geocnn.models.fusion.pairs import Features, Pairs
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.shortlist import Votes
from geocnn.models.fusion.user_visits import UNKNOWN_GAP_S, by_user, gap_between, user_windows
from geocnn.sentinels import ELSEWHERE, NONE

FAR_M = 100_000  # stands for an unknown distance
FOLLOWS_WITHIN_S = DAY


@dataclass(frozen=True, eq=False)
class PreviousVisit(EvidenceSource):
    reads_context = True

    category: np.ndarray  # [place]: a number; 0 for none
    follows: Sparse  # [landmark, landmark]: anybody's moves in the train rows; one more row, that of NONE, is empty
    category_follows: np.ndarray  # [category, category]: the log of how much oftener than by chance
    categories: KeyIndex
    window: int = 128  # of a user's visits, the nearest in time

    @classmethod
    def fit(cls, data: Dataset, history: History, config: Config) -> Self:
        categories = KeyIndex.of(keys_of(data.landmarks["category"]), most=500)
        category = _category_of(data, categories)
        return cls(category, categories=categories, **_moves(history, category, len(categories) + 1))

    def refit(self, holdout: Holdout, history: History) -> Self:
        return replace(self, **_moves(history, self.category, len(self.categories) + 1))

    def update(self, data: Dataset, history: History) -> Self:
        return replace(self, category=_category_of(data, self.categories))

    def candidates(self, query: Query) -> Votes:
        return {"follows": lambda: query.once(self._followers).shares(2)}

    def features(self, query: Query, pairs: Pairs) -> Features:
        xyz, (last, age) = query.history.graph.venue_xyz, query.once(self._previous)
        counts = _habits(*query.once(self._windows), last, self.category, pairs.place, pairs.places.offsets)
        followers, before, place = query.once(self._followers), pairs.of_post(last), pairs.place
        apart = xyz.take(place, axis=0, mode="clip") - xyz.take(before, axis=0, mode="clip")
        metres = np.where((before >= 0) & (place >= 0), np.sqrt(np.einsum("px,px->p", apart, apart)), np.float32(FAR_M))
        followed = followers.at(pairs.places)
        return {
            "is_there": lambda: place == before,
            "log_metres": lambda: np.log(metres + 50),
            "near_and_recent": lambda: 1 / (1 + metres / 500) / pairs.of_post(1 + age / (2 * HOUR)),
            "log_follows": lambda: log_above(followed, 0.1),
            "share_follows": lambda: followed / pairs.of_post(followers.totals() + 2),
            "category_follows": lambda: self.category_follows[self.category[before], self.category[place]],
            "log_own_follows": lambda: log_above(counts[0], 0.1),
            "share_own_follows": lambda: pairs.shares(counts[0], 1),
            "log_own_follows_category": lambda: log_above(counts[1], 0.1),
            "log_own_category": lambda: log_above(counts[2], 0.1),
            "log_own_latest": lambda: log_above(counts[3], 0.01),
            "log_own_routine": lambda: log_above(counts[4], 0.02),
            "share_own_routine": lambda: pairs.shares(counts[4], 0.3),
            "log_age": lambda: np.log(age + 60),
        }

    def _windows(self, query: Query) -> tuple:
        return user_windows(query, self.window)

    def _previous(self, query: Query) -> tuple[np.ndarray, np.ndarray]:
        return _previous(*query.once(self._windows))

    def _followers(self, query: Query) -> Sparse:
        place = query.once(self._previous)[0]
        return self.follows[np.where((place >= 0) & (place < len(self.follows)), place, NONE)]


def _category_of(data: Dataset, categories: KeyIndex) -> np.ndarray:
    return np.pad(categories.find(keys_of(data.landmarks["category"])) + 1, (0, -ELSEWHERE))


def _moves(history: History, category: np.ndarray, categories: int) -> dict[str, Any]:
    """Count the users' steps from one visit to their next."""
    visits, landmarks = history.once(by_user), history.visits.landmarks
    user = history.visits.user[visits.number]
    is_move = (user[1:] == user[:-1]) & (visits.time[:-1] != NO_TIME) & (np.diff(visits.time) < FOLLOWS_WITHIN_S)
    source, target = visits.place[:-1][is_move], visits.place[1:][is_move]
    counts = np.zeros((categories, categories), np.float32)
    np.add.at(counts, (category[source], category[target]), 1)
    by_chance = counts.sum(axis=1, keepdims=True) * counts.sum(axis=0) / (counts.sum() + 1)
    return {
        "follows": Sparse.of_pairs(source, target, (landmarks + 1, landmarks)),
        "category_follows": np.log((counts + 1) / (by_chance + 1)),
    }


@kernel
def _previous(visits: tuple, windows: np.ndarray, times: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[post]: the place of the user's last visit before it, or NONE, and the seconds since."""
    _, numbers, places, when = visits
    place, age = np.full(len(times), NONE, np.int32), np.full(len(times), UNKNOWN_GAP_S)
    for post in range(len(times)):
        for visit in range(windows[post, 1] - 1, windows[post, 0] - 1, -1):
            if when[visit] != NO_TIME and when[visit] < times[post] and numbers[visit] != own[post]:
                place[post], age[post] = places[visit], gap_between(when[visit], times[post])
                break
    return place, age


@kernel
def _habits(
    visits: tuple,
    windows: np.ndarray,
    times: np.ndarray,
    own: np.ndarray,
    previous: np.ndarray,
    category: np.ndarray,
    wanted: np.ndarray,
    ends: np.ndarray,
) -> np.ndarray:
    """[5, pair]: five counts of the user's visits.

    Those to the place straight after `previous`, and straight after its category; those to the place's category;
    earlier ones to the place, fading with each visit since; and those of late weeks at this time of day.
    """
    _, numbers, places, when = visits
    counts, by_place = np.zeros((5, len(wanted)), np.float32), np.zeros((len(category), 4), np.float32)
    by_category = np.zeros(category.max() + 1, np.float32)
    routine = np.empty((windows[:, 1] - windows[:, 0]).max(), np.float32)
    for post in range(len(times)):
        start, end, time, last = windows[post, 0], windows[post, 1], times[post], previous[post]
        _routines(when[start:end], time, routine)
        last_kind = category[last] if last != NONE and category[last] else NONE
        after, weight = NONE, np.float32(1)
        for visit in range(end - 1, start - 1, -1):
            at = np.uint64(visit)
            if numbers[at] != own[post]:
                place = places[at]
                kind = category[place]
                by_category[np.uint64(kind)] += 1
                if after != NONE:
                    by_place[after, 0] += np.float32(place == last)
                    by_place[after, 1] += np.float32(kind == last_kind)
                if when[at] < time and weight > 1e-4:
                    by_place[place, 2] += weight
                    weight *= np.float32(0.9)
                by_place[place, 3] += routine[np.uint64(visit - start)]
                after = place
        by_category[0] = 0  # which is none
        for pair in row_range(ends, post):
            place = wanted[pair]
            counts[0, pair], counts[1, pair] = by_place[place, 0], by_place[place, 1]
            counts[2, pair], counts[3, pair] = by_category[category[place]], by_place[place, 2]
            counts[4, pair] = by_place[place, 3]
        for place in places[start:end]:
            by_category[np.uint64(category[place])] = 0
            by_place[place, 0] = by_place[place, 1] = by_place[place, 2] = by_place[place, 3] = 0
    return counts


@inline_kernel
def _routines(when: np.ndarray, time: int, alike: np.ndarray) -> None:
    """Fill in how like `time` each of `when` is: within about an hour on the clock, and a month or so apart at most."""
    one = np.float32(1)
    for at in range(len(when)):
        days = (when[at] - time) * (1 / DAY)
        hours, months = np.float32((days - np.rint(days)) * 24), np.float32(days * (1 / 30))
        are_timed = (when[at] != NO_TIME) & (time != NO_TIME)
        alike[at] = one / ((one + hours * hours) * (one + months * months)) if are_timed else np.float32(0)
