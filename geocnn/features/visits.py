"""Who was where, and when: the train posts and check-ins, as evidence about other posts.

Places are the landmarks and one more, "elsewhere", which comes last and so is place -1.
"""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from geocnn.data.dataset import Dataset
from geocnn.features.fields import DAY, HOUR, Fields, post_keys, seconds_of, visit_keys
from geocnn.features.keys import Index, keys_of

SPANS = np.array([HOUR, 8 * HOUR, 3 * DAY, 30 * DAY], np.float64)  # over which a visit fades
RATES = (1 / SPANS).astype(np.float32)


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
        by_merit = np.argsort(place < 0, kind="stable")  # of two copies, one at a landmark wins, and then the older
        first = by_merit[np.unique(keys[by_merit], return_index=True)[1]]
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
