"""Who was where, and when: the train posts and check-ins as arrays."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from geocnn.data.dataset import Dataset
from geocnn.data.fields import DAY, HOUR, Fields, post_keys, seconds_of, visit_keys
from geocnn.kernels.hashing import KeyIndex, keys_of
from geocnn.sentinels import ELSEWHERE

SPANS = {"1h": HOUR, "8h": 8 * HOUR, "3d": 3 * DAY, "30d": 30 * DAY}  # seconds over which a visit fades
CODES = ("hour", "weekday", "source")  # the hour in blocks of three; in each, 0 means missing


@dataclass(frozen=True)
class VisitQuery:
    """Posts to be ranked, numbered as `Visits` numbers its own. Each array has a row a post."""

    user: np.ndarray  # NONE for a stranger
    time: np.ndarray
    codes: np.ndarray
    own: np.ndarray  # the visit that the post itself is, which must not count for it; mostly NONE


@dataclass(frozen=True)
class Visits:
    """Each array has a row a visit, in order of time. Those without a time come first."""

    fields: Fields
    landmarks: int = 0  # in the list
    users: KeyIndex = field(default_factory=KeyIndex)
    keys: KeyIndex = field(default_factory=KeyIndex)
    user: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))  # a number of `users`, or NONE
    place: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))  # a landmark, or ELSEWHERE
    time: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # seconds since 1970, or NO_TIME
    codes: np.ndarray = field(default_factory=lambda: np.empty((0, len(CODES)), np.int8))

    @property
    def place_rows(self) -> int:
        """The length of a table that a place can index, ELSEWHERE counting from its end."""
        return self.landmarks - ELSEWHERE

    def extended(self, data: Dataset) -> "Visits":
        """With the visits of `data` that it does not have yet."""
        new = data.visits
        authors = keys_of(new["user_id"])
        users = self.users.extended(authors)
        added = {
            "user": users.find(authors),
            "place": new["landmark"].to_numpy(),
            "time": seconds_of(new),
            "codes": self._codes(new),
        }
        arrays = {
            name: np.concatenate([getattr(self, name), more], dtype=getattr(self, name).dtype)
            for name, more in added.items()
        }
        keys = np.concatenate([self.keys.keys, visit_keys(data)])
        # Of two copies of a visit, one at a landmark wins, and then the older.
        by_merit = np.argsort(arrays["place"] == ELSEWHERE, kind="stable")
        distinct = by_merit[np.unique(keys[by_merit], return_index=True)[1]]
        order = distinct[np.argsort(arrays["time"][distinct], kind="stable")]
        arrays = {name: values[order] for name, values in arrays.items()}
        return Visits(self.fields, data.landmarks.height, users, KeyIndex(keys[order]), **arrays)

    def query(self, posts: pl.DataFrame) -> VisitQuery:
        """Look up canonical posts."""
        user, own = self.users.find(keys_of(posts["user_id"])), self.keys.find(post_keys(posts))
        return VisitQuery(user, seconds_of(posts), self._codes(posts), own)

    def _codes(self, posts: pl.DataFrame) -> np.ndarray:
        codes = self.fields.encode(posts)
        return np.stack([(codes["hour"] + 2) // 3, codes["weekday"], codes["source"]], axis=1).astype(np.int8)
