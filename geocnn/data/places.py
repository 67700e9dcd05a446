"""Looking landmarks up in their list."""

import numpy as np
import polars as pl


def points_of(table: pl.DataFrame) -> np.ndarray:
    """[row, 2]: the latitude and longitude of posts or landmarks; NaN where there is none."""
    return np.stack([table["lat"].to_numpy(), table["lon"].to_numpy()], axis=1)


def index_of(ids: pl.Series, landmarks: pl.DataFrame) -> pl.Series:
    """The row of each id in the list, or null."""
    return ids.replace_strict(landmarks["id"], pl.Series(range(landmarks.height)), default=None, return_dtype=pl.Int64)
