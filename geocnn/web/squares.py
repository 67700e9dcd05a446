"""Counting posts in the squares of a web map, so that no square shows fewer than five users."""

import numpy as np
import polars as pl

from geocnn import geo
from geocnn.config import MIN_USERS

FINEST = 17  # zoom level: squares of 300 m at the equator, and 230 m in New York
NOBODY = 0  # the user of posts that have none, since they may all be one person's


def squares_of(points: np.ndarray, radius_m: np.ndarray) -> dict[str, np.ndarray]:
    """`x` and `y` of each point's finest square, and the `level` of the finest that is as wide as its radius."""
    lat = np.radians(points[:, 0].clip(-85, 85))
    x, y = (points[:, 1] / 360 + 0.5) % 1, 0.5 - np.arcsinh(np.tan(lat)) / (2 * np.pi)
    level = np.log2(360 * geo.DEGREE_M * np.cos(lat) / np.maximum(radius_m, 1)).clip(0, FINEST)
    return {
        "x": (x * 2**FINEST).astype(np.int32),
        "y": (y * 2**FINEST).astype(np.int32),
        "level": level.astype(np.int8),
    }


def centres(squares: pl.DataFrame) -> np.ndarray:
    """[square, 2]: the latitude and longitude in the middle of each."""
    x, y = ((squares[axis].to_numpy() + 0.5) / 2.0 ** squares["level"].to_numpy() for axis in "xy")
    return np.stack([np.degrees(np.arctan(np.sinh(2 * np.pi * (0.5 - y)))), 360 * (x - 0.5)], axis=1)


def has_enough_users() -> pl.Expr:
    """Of a group of posts."""
    return pl.col("user").filter(pl.col("user") != NOBODY).n_unique() >= MIN_USERS


def shared_squares(posts: pl.DataFrame) -> pl.DataFrame:
    """level, x, y, posts and radius_m of the squares to draw, for posts that have `squares_of`, user and radius_m.

    The posts of a square with too few users move to the one of twice its width, and so on.
    """
    waiting = posts.select("x", "y", "user", posts=pl.lit(1, pl.UInt32), log_radius=pl.col("radius_m").log1p())
    levels, shown, left = posts["level"], [], waiting.clear()
    for level in range(FINEST, -1, -1):
        arriving = waiting.filter(levels == level).with_columns(pl.col("x", "y") // 2 ** (FINEST - level))
        users = pl.concat([left, arriving]).group_by("x", "y", "user").sum()
        is_shown = users.select(has_enough_users().over("x", "y")).to_series()
        squares = users.filter(is_shown).group_by("x", "y").agg(pl.sum("posts", "log_radius"))
        shown.append(squares.with_columns(level=level))
        left = users.filter(~is_shown).with_columns(pl.col("x", "y") // 2)
    typical = ((pl.col("log_radius") / pl.col("posts")).exp() - 1).round_sig_figs(2).round().cast(int)
    return pl.concat(shown).select("level", "x", "y", "posts", radius_m=typical).sort("level", "x", "y")
