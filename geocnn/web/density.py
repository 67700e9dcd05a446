"""The figures behind `locate --report`: how many posts lie where, in areas that five or more users share."""

from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl

from geocnn import web
from geocnn.config import MIN_USERS
from geocnn.data.fields import DAY, HOUR, NO_TIME, UNKNOWN_HOUR, local_hours, seconds_of
from geocnn.data.places import points_of, rows_of
from geocnn.kernels.hashing import keys_of
from geocnn.web.backdrop import backdrop, listed
from geocnn.web.squares import FINEST, NOBODY, centres, has_enough_users, shared_squares, squares_of

STEPS_S = (HOUR, 3 * HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY, 365 * DAY, 3650 * DAY)
MOST_STEPS = 72  # of the time slider


class Density:
    """Keeps about 30 bytes of each located post, as they stream past."""

    def __init__(self, landmarks: pl.DataFrame, areas: pl.DataFrame | None, timezone: str, posts_timezone: str) -> None:
        self.landmarks, self.areas, self.zones = landmarks, areas, (timezone, posts_timezone)
        self.parts: list[pl.DataFrame] = []

    def add(self, posts: pl.DataFrame, table: pl.DataFrame) -> None:
        """Count in a chunk of posts, and their `table` of positions. Any thread may call it."""
        has_hour = local_hours(posts, *self.zones) != UNKNOWN_HOUR
        seconds = np.where(has_hour, *(seconds_of(posts, zone) for zone in self.zones))
        self.parts.append(
            table.select(
                pl.col("radius_m").cast(pl.Float32),
                pl.col("place").cast(pl.Categorical),
                **squares_of(points_of(table), table["radius_m"].to_numpy()),
                user=np.where(posts["user_id"].is_null(), NOBODY, keys_of(posts["user_id"])).astype(np.uint32),
                hour=(pl.Series(seconds).replace(NO_TIME, None) // HOUR).cast(pl.Int32),
                has_hour=has_hour,
                is_geotag=pl.col("origin") == "geotag",
                area=pl.lit(None if self.areas is None else rows_of(table["area_id"], self.areas), pl.Int32),
            )
        )

    def page(self, about: web.About, confidence: float | None) -> str:
        """The HTML of `locate --report`. Without a `confidence`, the points are `predict`'s first answers."""
        posts = pl.concat(self.parts)
        squares = shared_squares(posts)
        data = {
            "total": posts.height,
            "geotags": posts["is_geotag"].sum(),
            "anonymous": (posts["user"] == NOBODY).sum(),
            "timed": posts["hour"].count(),
            "confidence": confidence,
            "least_users": MIN_USERS,
            "timezone": self.zones[0],
            "squares": squares.rows(),
            "frames": _frames(posts),
            "places": _places(posts),
            "areas": [] if self.areas is None else listed(self.areas),
            "area_counts": _counts(posts, "area").to_dicts(),
            "backdrop": backdrop(self.landmarks, centres(squares)),
        }
        return web.page("density", "geocnn map", about, data)


def _frames(posts: pl.DataFrame) -> list[dict[str, Any]]:
    """The squares of each stretch of local time. Dates without a time of day allow no step under a day."""
    posts = posts.drop_nulls("hour")
    if posts.is_empty():
        return []
    first, last = np.quantile(posts["hour"], [0.005, 0.995], method="nearest")  # a stray date would stretch the line
    least = max((last - first) * HOUR / MOST_STEPS, HOUR if posts["has_hour"].mean() > 0.99 else DAY)  # type: ignore[operator]
    step = next((step for step in STEPS_S if step >= least), STEPS_S[-1]) // HOUR
    by_step, frames = posts.with_columns(pl.col("hour") // step).partition_by("hour", as_dict=True), []
    for number in range(first // step, last // step + 1):
        part = by_step.get((number,), posts.clear())
        start, end = (datetime.fromtimestamp(each * step * HOUR, UTC) for each in (number, number + 1))
        name = f"{start:%F %H:%M} to {end:%H:%M}" if step < 24 else f"{start:%F}, for {step // 24} days"
        frames.append(
            {"name": name.removesuffix(", for 1 days"), "posts": part.height, "squares": shared_squares(part).rows()}
        )
    return frames if len(frames) > 1 else []


def _counts(posts: pl.DataFrame, by: str, *more: pl.Expr) -> pl.DataFrame:
    counts = (
        posts.drop_nulls(by)
        .group_by(by)
        .agg(
            *more,
            posts=pl.len(),
            geotags=pl.sum("is_geotag"),
            radius_m=pl.col("radius_m").filter(~pl.col("is_geotag")).median(),
            is_shown=has_enough_users(),
        )
    )
    return counts.filter("is_shown").drop("is_shown").sort("posts", by, descending=True)


def _places(posts: pl.DataFrame) -> list[dict[str, Any]]:
    """Each is marked at the median of its users, one vote each, and only to about a kilometre."""
    votes = (pl.col(axis).filter(pl.col("user").is_first_distinct()).median() for axis in "xy")
    places = _counts(posts, "place", *votes).with_columns(pl.col("x", "y") // 4, level=FINEST - 2)
    lat, lon = centres(places).round(3).T
    return places.drop("x", "y", "level").with_columns(lat=lat, lon=lon).rename({"place": "name"}).to_dicts()
