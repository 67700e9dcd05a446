"""A trained run: load it, and rank landmarks for posts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import numpy as np
import polars as pl
import torch

from geocnn.config import Reading, settings
from geocnn.data.posts import PostReader
from geocnn.data.schema import KEPT
from geocnn.errors import InputError
from geocnn.models import Model, model_class
from geocnn.ranking import NONE, Ranking, rank
from geocnn.run_folder import About, RunFolder
from geocnn.threads import threaded_map

if TYPE_CHECKING:
    import pandas as pd

PIECE = 8192  # posts that one thread takes at a time
Tables = TypeVar("Tables")


@dataclass(frozen=True)
class Learned(Generic[Tables]):
    """A model as it is saved."""

    tables: Tables
    weights: dict[str, np.ndarray]


class Geotagger:
    """Ranks a city's landmarks for any post.

    >>> Geotagger.load("runs/a").predict("Penguins at feeding time", top=5)
    """

    def __init__(self, model: Model, landmarks: pl.DataFrame, about: About) -> None:
        self.model, self.landmarks, self.about = model.eval(), landmarks, about

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Open a run folder."""
        folder = RunFolder(path)
        kind = model_class(folder.about.config.model)
        learned = folder.part("model", Learned[kind.Tables])  # type: ignore[name-defined]
        model = kind(folder.about.config, learned.tables)
        try:
            model.load_state_dict({name: torch.from_numpy(array) for name, array in learned.weights.items()})
        except RuntimeError:
            raise InputError(f"{path}: the run is damaged (its config does not fit its weights)") from None
        return cls(model, folder.landmarks, folder.about)

    @property
    def learned(self) -> Learned:
        return Learned(
            self.model.tables, {name: weight.numpy() for name, weight in self.model.state_dict().items()}
        )

    def predict(
        self, posts: Any, top: int = 1, *, keep: Sequence[str] = (), **reading: Any
    ) -> "pd.DataFrame":
        """The `top` landmarks for each post: id, rank, landmark_id, name, lat, lon, probability.

        `posts` is a string, a list of strings or of records, or a DataFrame. `keep` names input columns
        to copy into the result. Other keywords are the reading settings, such as `date_order`.
        """
        reader = PostReader(
            settings(Reading, reading) if reading else None, [keep] if isinstance(keep, str) else keep
        )
        return pl.concat(self.stream(reader, reader.values(posts), top)).to_pandas()

    def stream(
        self, reader: PostReader, chunks: Iterable[pl.DataFrame], top: int = 1
    ) -> Iterator[pl.DataFrame]:
        """Predictions for the chunks of `reader`, in order and as soon as each is ready."""
        if not isinstance(top, int | np.integer) or top < 1:
            raise InputError(f"top must be a whole number of at least 1, not {top!r}")
        top = min(int(top), self.landmarks.height)
        answered = False
        for table in _in_pieces(
            lambda posts: self._table(posts, self.rank(posts, top)), chunks, PIECE * 32 // max(32, top)
        ):
            answered = True
            yield table
        if not answered:
            yield self._table(reader.empty(), Ranking.empty(top))

    def rank(self, posts: pl.DataFrame, top: int) -> Ranking:
        """Rank canonical posts."""
        return rank(self.model, self.model.encode(posts), top, self.about.temperature)

    def rank_all(self, posts: pl.DataFrame, top: int) -> Ranking:
        return Ranking.joined(list(_in_pieces(lambda piece: self.rank(piece, top), [posts], PIECE)))

    def _table(self, posts: pl.DataFrame, ranking: Ranking) -> pl.DataFrame:
        count, top = ranking.landmarks.shape
        post = np.repeat(np.arange(count, dtype=np.uint32), top)
        places = self.landmarks[self._filled(ranking.landmarks).ravel()]
        columns = {
            "id": posts["id"].gather(post),
            "rank": np.tile(np.arange(1, top + 1), count),
            "landmark_id": places["id"],
            "name": places["name"],
            "lat": places["lat"],
            "lon": places["lon"],
            "probability": ranking.probabilities.ravel().astype(np.float64).round(7),
        }
        for column in posts.columns:
            if (name := column.removeprefix(KEPT)) != column:
                columns[f"post_{name}" if name in columns else name] = posts[column].gather(post)
        return pl.DataFrame(columns)

    def _filled(self, ranked: np.ndarray) -> np.ndarray:
        """Landmarks that the model cannot name come last, in the order of the list."""
        for row in (ranked[i] for i in np.flatnonzero(ranked[:, -1] == NONE)):
            named = row[row != NONE]
            row[len(named) :] = np.setdiff1d(np.arange(len(row)), named)[: len(row) - len(named)]
        return ranked


def _in_pieces(work: Any, chunks: Iterable[pl.DataFrame], size: int) -> Iterator[Any]:
    """Share pieces among the cores. The first is done on the spot, as it is often the only one."""
    pieces = (piece for chunk in chunks for piece in chunk.iter_slices(max(1, size)))
    yield from map(work, islice(pieces, 1))
    if (second := next(pieces, None)) is not None:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield from threaded_map(work, chain([second], pieces))
        finally:
            torch.set_num_threads(threads)
