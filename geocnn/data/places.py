"""Looking landmarks up in their list."""

import numpy as np
import polars as pl


def points_of(table: pl.DataFrame) -> np.ndarray:
    """[row, 2]: the latitude and longitude of posts or landmarks; NaN where there is none."""
    return np.stack([table["lat"].to_numpy(), table["lon"].to_numpy()], axis=1)


def visited_points(visits: pl.DataFrame, places: pl.DataFrame) -> np.ndarray:
    """[row, 2]: a visit is where its coordinates say, or else at its `landmark`."""
    of_places = points_of(places)[visits["landmark"].to_numpy().clip(0)]
    return np.where(visits["lat"].is_null().to_numpy()[:, None], of_places, points_of(visits))


def is_cell(places: pl.DataFrame) -> np.ndarray:
    """[place]: whether it was found from the posts' points, and is no listed landmark."""
    return places["reach_m"].is_not_null().to_numpy() if "reach_m" in places else np.zeros(places.height, bool)


def rows_of(ids: pl.Series, landmarks: pl.DataFrame) -> pl.Series:
    """The row of each id in the list, or null."""
    return ids.replace_strict(
        landmarks["id"], pl.Series(range(landmarks.height), dtype=pl.Int64), default=None, return_dtype=pl.Int64
    )
