"""What a post says besides its text."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from geocnn.data.dataset import Dataset
from geocnn.kernels.hashing import KeyIndex, hash_pair, keys_of

NO_TIME = -(2**62)
HOUR, DAY = 3600, 86_400
UNKNOWN_HOUR = 24
GROUPS = 4096
KNOWN_DAYS = 80 * 365  # from 1970 on, for which a time zone's changes are kept


def seconds_of(posts: pl.DataFrame, timezone: str = "UTC") -> np.ndarray:
    """Seconds since 1970 on the wall clocks of `timezone`, or NO_TIME."""
    times = posts["created_at"]
    if times.null_count() == len(times):
        return np.full(len(times), NO_TIME)
    micros = times.to_numpy()
    timed, seconds = ~np.isnat(micros), micros.view(np.int64) // 1_000_000
    if timezone != "UTC":
        moments, offsets = _changes(timezone)
        offsets = offsets.take(np.searchsorted(moments, seconds, "right"))
        if len(others := np.flatnonzero(timed & ((seconds < 0) | (seconds > KNOWN_DAYS * DAY)))):
            offsets[others] = _offsets(seconds[others], timezone)
        seconds += offsets
    return np.where(timed, seconds, NO_TIME)


def _offsets(seconds: np.ndarray, timezone: str) -> np.ndarray:
    times = pl.Series(seconds * 1_000_000).cast(pl.Datetime("us", "UTC"))
    wall = times.dt.convert_time_zone(timezone).dt.replace_time_zone(None)
    return wall.to_numpy().view(np.int64) // 1_000_000 - seconds


@cache
def _changes(timezone: str) -> tuple[np.ndarray, np.ndarray]:
    """The moments at which the clocks change, and the offsets from UTC around them. Asking polars takes long."""
    at_midnight = _offsets(np.arange(KNOWN_DAYS + 1) * DAY, timezone)
    days = np.flatnonzero(np.diff(at_midnight))
    before, after = days * DAY, (days + 1) * DAY
    for _ in range(DAY.bit_length()):
        is_changed = _offsets(middle := (before + after) // 2, timezone) != at_midnight[days]
        before, after = np.where(is_changed, before, middle), np.where(is_changed, middle, after)
    return after, at_midnight[np.append(0, days + 1)]


def local_hours(posts: pl.DataFrame, timezone: str, posts_timezone: str) -> np.ndarray:
    """0 to 23, or UNKNOWN_HOUR for a post without a time of day. A date alone is read as midnight, to the second."""
    local, as_written = seconds_of(posts, timezone), seconds_of(posts, posts_timezone)
    return np.where((local == NO_TIME) | (as_written % DAY == 0), UNKNOWN_HOUR, local // HOUR % 24)


def post_keys(posts: pl.DataFrame) -> np.ndarray:
    """[post]: a hash of its user, time and text, by which a run knows a post. A column `key` overrides it."""
    if "key" in posts:
        return posts["key"].to_numpy()
    seconds = seconds_of(posts)
    # An id may be a row number, or rounded, so it only stands in for a missing time.
    when = np.where(seconds == NO_TIME, keys_of(posts["id"]), seconds.view(np.uint64))
    return hash_pair(hash_pair(keys_of(posts["user_id"]), when), keys_of(posts["text"]))


def visit_keys(data: Dataset) -> np.ndarray:
    """The same for each of `data.visits`."""
    checkins = data.checkins
    who_and_when = hash_pair(keys_of(checkins["user_id"]), seconds_of(checkins).view(np.uint64))
    return np.concatenate(
        [post_keys(data.with_targets), hash_pair(who_and_when, checkins["landmark"].to_numpy().view(np.uint64))]
    )


@dataclass(frozen=True)
class Fields:
    """Codes the one-hot fields. In each, 0 means missing."""

    timezone: str
    sources: KeyIndex

    @staticmethod
    def of(posts: pl.DataFrame, timezone: str, sources: int = 1000) -> "Fields":
        return Fields(timezone, KeyIndex.of(keys_of(posts["source"]), min_count=2, most=sources))

    @property
    def sizes(self) -> dict[str, int]:
        """The number of codes of each field."""
        return {"hour": 25, "weekday": 8, "source": len(self.sources) + 1, "media": 3}

    def encode(self, posts: pl.DataFrame) -> dict[str, np.ndarray]:
        """For each field, the code of each post."""
        local = seconds_of(posts, self.timezone)
        known = local != NO_TIME
        return {
            "hour": known * (local // HOUR % 24 + 1),
            "weekday": known * ((local // DAY + 3) % 7 + 1),  # 1970 began on a Thursday
            "source": self.sources.find(keys_of(posts["source"])) + 1,
            "media": np.fmax(posts["has_media"].cast(pl.Float32).to_numpy() + 1, 0).astype(np.int64),
        }


@dataclass(frozen=True)
class Period:
    """The time that a model's train posts cover, in seconds since 1970. By default, all time."""

    start: int = NO_TIME
    end: int = -NO_TIME

    @staticmethod
    def of(posts: pl.DataFrame) -> "Period":
        seconds = seconds_of(posts)
        timed = seconds[seconds != NO_TIME]
        return Period(int(timed.min()), int(timed.max())) if len(timed) else Period()

    def days_outside(self, posts: pl.DataFrame) -> np.ndarray:
        """[post]: how long before or after the period each was written; 0 within it, and NaN without a time."""
        seconds = seconds_of(posts)
        days = np.abs(seconds - seconds.clip(self.start, self.end)) / DAY
        return np.where(seconds == NO_TIME, np.nan, days).astype(np.float32)


def groups_of(posts: pl.DataFrame) -> np.ndarray:
    """[post]: a number that all posts of a user share, and too many other users for it to identify anyone."""
    return (keys_of(posts["user_id"].fill_null(posts["id"])) % np.uint64(GROUPS)).astype(np.int16)
