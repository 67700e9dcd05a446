"""The figures behind `predict --report`. They are counts by listed landmark: no user, and no post."""

from dataclasses import replace
from threading import Lock

import numpy as np
import polars as pl

from geocnn import web
from geocnn.config import DEPTH
from geocnn.data.fields import UNKNOWN_HOUR, local_hours
from geocnn.data.places import rows_of
from geocnn.inference.ranking import Ranking
from geocnn.runs.run import Run
from geocnn.web.backdrop import backdrop
from geocnn.web.density import Density


def counts_for(run: Run, posts_timezone: str) -> "LandmarkCounts | CellCounts":
    """What gathers the figures of a run's predictions."""
    kind = LandmarkCounts if run.landmarks.height else CellCounts
    return kind(run.landmarks, run.metadata.timezone, posts_timezone)


class CellCounts:
    """A cell may be a home, so the answers of a run without a list are drawn as located posts are."""

    def __init__(self, landmarks: pl.DataFrame, timezone: str, posts_timezone: str) -> None:
        self.density = Density(landmarks, None, timezone, posts_timezone)
        self.unanswered: list[int] = []

    def add(self, posts: pl.DataFrame, ranking: Ranking, table: pl.DataFrame) -> None:
        first = table.filter(rank=1).select("lat", "lon", place="name", radius_m=0, origin=pl.lit("estimate"))
        self.density.add(*(each.filter(first["lat"].is_not_null()) for each in (posts, first)))
        self.unanswered.append(first["lat"].null_count())

    def page(self, about: web.About) -> str:
        left_out = [f"{sum(self.unanswered):,} posts were not answered."] * any(self.unanswered)
        return self.density.page(replace(about, caveats=[*about.caveats, *left_out]), None)


class LandmarkCounts:
    """Adds up first answers, and probabilities by local hour, as predictions stream past."""

    def __init__(self, landmarks: pl.DataFrame, timezone: str, posts_timezone: str) -> None:
        self.landmarks, self.zones, self.lock = landmarks, (timezone, posts_timezone), Lock()
        self.first, self.expected = np.zeros(landmarks.height, int), np.zeros((landmarks.height, UNKNOWN_HOUR + 1))
        self.totals = dict.fromkeys(("total", "answered", "timed", "elsewhere", "likelier_elsewhere"), 0.0)

    def add(self, posts: pl.DataFrame, ranking: Ranking, table: pl.DataFrame) -> None:
        """Count in a chunk of posts, and the `table` that is written of them. Any thread may call it."""
        first = rows_of(table.filter(rank=1)["landmark_id"], self.landmarks)
        is_answered, hours = first.is_not_null().to_numpy(), local_hours(posts, *self.zones)
        post, rank = np.nonzero((ranking.landmarks >= 0) & is_answered[:, None])
        of_answered = {
            "answered": is_answered,
            "timed": hours != UNKNOWN_HOUR,
            "elsewhere": ranking.elsewhere,
            "likelier_elsewhere": ranking.elsewhere > ranking.probabilities[:, 0],
        }
        with self.lock:
            np.add.at(self.first, first.drop_nulls().to_numpy(), 1)
            weights = ranking.probabilities[post, rank].astype(float)
            np.add.at(self.expected, (ranking.landmarks[post, rank], hours[post]), weights)
            self.totals["total"] += posts.height
            for name, values in of_answered.items():
                self.totals[name] += float(values[is_answered].sum())

    def page(self, about: web.About) -> str:
        """The HTML of `predict --report`."""
        places = pl.DataFrame({"row": np.arange(len(self.first))}).with_columns(
            first=self.first,
            expected=self.expected.sum(axis=1).round(2),
            hours=self.expected[:, :UNKNOWN_HOUR].round(2),
        )
        data = {
            **self.totals,
            "timezone": self.zones[0],
            "depth": DEPTH,
            "places": places.filter(pl.col("first") + pl.col("expected") > 0).to_dicts(),
            "backdrop": backdrop(self.landmarks),
        }
        return web.page("predictions", "geocnn predictions", about, data)
