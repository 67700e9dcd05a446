"""A trained run: load it, rank landmarks for posts, and say why."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import numpy as np
import polars as pl
import torch

from geocnn import geo
from geocnn.config import Answering, Reading, split_settings
from geocnn.data.dataset import as_modelled
from geocnn.data.landmarks import points_of
from geocnn.data.posts import PostReader
from geocnn.data.schema import KEPT
from geocnn.data.scope import allowed_by
from geocnn.errors import InputError
from geocnn.explanation import reasons
from geocnn.models import Model, model_class
from geocnn.models.base import NONE, Batch
from geocnn.outcomes import DEPTH, UNLISTED, Outcomes
from geocnn.precision import HeldOut, groups_of
from geocnn.ranking import Ranking, chance_of, rank
from geocnn.run_folder import About, RunFolder
from geocnn.threads import threaded_map

if TYPE_CHECKING:
    import pandas as pd

REASONS = 5
Observer = Callable[[pl.DataFrame, Ranking], None]  # sees every piece, ranked at least DEPTH deep
Tables = TypeVar("Tables")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Learned(Generic[Tables]):
    """A model as it is saved."""

    tables: Tables
    weights: dict[str, np.ndarray]

    @staticmethod
    def of(model: Model) -> "Learned":
        return Learned(model.tables, {name: weight.numpy() for name, weight in model.state_dict().items()})


def load_model(folder: RunFolder, part: str = "model") -> Model:
    kind = model_class(folder.about.config.model)
    learned = folder.part(part, Learned[kind.Tables])  # type: ignore[name-defined]
    model = kind(folder.about.config, learned.tables)
    try:
        model.load_state_dict({name: torch.from_numpy(array) for name, array in learned.weights.items()})
    except RuntimeError:
        raise InputError(f"{folder.path}: the run is damaged (its config does not fit its weights)") from None
    return model


class Geotagger:
    """Ranks a city's landmarks for any post.

    >>> Geotagger.load("runs/a").predict("Penguins at feeding time", top=5)
    """

    def __init__(self, model: Model, landmarks: pl.DataFrame, about: About, held_out: HeldOut | None = None) -> None:
        self.model, self.landmarks, self.about = model.eval(), landmarks, about
        self.held_out = held_out or HeldOut.empty()
        self._places = landmarks["id"].alias("landmark_id"), landmarks["name"], landmarks["lat"], landmarks["lon"]

    @classmethod
    def load(cls, path: str | Path, device: str = "cpu") -> Self:
        """Open a run folder. On the device `cuda`, a neural model's layers run on the GPU."""
        if device not in ("cpu", "cuda") or (device == "cuda" and not torch.cuda.is_available()):
            raise InputError(f"device: {device!r} is not at hand; it is cpu or, with a GPU, cuda")
        folder = RunFolder(path)
        return cls(load_model(folder).to(device), folder.landmarks, folder.about, folder.part("held_out", HeldOut))

    def predict(self, posts: Any, top: int = 1, *, keep: Sequence[str] = (), **options: Any) -> "pd.DataFrame":
        """The `top` landmarks for each post: id, rank, landmark_id, name, lat, lon, probability.

        `posts` is a string, a list of strings or of records, or a DataFrame. `keep` names input columns
        to copy. `options` are those of `geocnn predict`: precision, explain, chain, category, area,
        column, date_order, posts_timezone and skip_bad.
        """
        reading, answering = split_settings(options | {"top": top}, Reading, Answering)
        reader = PostReader(reading, [keep] if isinstance(keep, str) else keep)
        return _to_pandas(self.stream(reader, reader.values(posts), answering))

    def explain(self, posts: Any, top: int = REASONS, **options: Any) -> "pd.DataFrame":
        """The `top` words and fields that most support each post's best landmark.

        Columns: id, landmark_id, name, probability, kind (word or field), reason, and weight, by which
        the probability falls without it. A post that `precision` leaves unanswered has no rows.
        """
        reading, answering = split_settings(options | {"top": top}, Reading, Answering)
        reader, allowed = PostReader(reading), allowed_by(answering, self.landmarks)

        def explained(posts: pl.DataFrame) -> pl.DataFrame:
            ranking = self.rank(posts, 1, allowed)
            answers = self._table(posts, ranking, allowed).select("id", "landmark_id", "name", "probability")
            why = self._reasons(posts, ranking, allowed, answering.top)
            table = answers[why["row"]].hstack(why.drop("row"))
            if answering.precision is None:
                return table
            return table.filter(self._supported(posts, ranking, allowed)[why["row"]] >= answering.precision)

        tables = list(_in_pieces(explained, reader.values(posts), self.model.piece // 32))
        return _to_pandas(tables or [explained(reader.empty())])

    def stream(
        self, reader: PostReader, chunks: Iterable[pl.DataFrame], asked: Answering, observe: Observer | None = None
    ) -> Iterator[pl.DataFrame]:
        """Predictions for the chunks of `reader`, in order and as soon as each is ready."""
        allowed = allowed_by(asked, self.landmarks)
        top = min(asked.top, self.landmarks.height if allowed is None else int(allowed.sum()))

        def answer(posts: pl.DataFrame) -> pl.DataFrame:
            ranking = self.rank(posts, max(top, DEPTH) if observe else top, allowed)
            if observe:
                observe(posts, ranking)
                ranking = ranking.head(top)
            table = self._table(posts, ranking, allowed)
            if asked.explain:
                why = self._reasons(posts, ranking, allowed, REASONS)
                named = pl.when(kind="field").then(pl.format("[{}]", "reason")).otherwise("reason")
                why = why.group_by("row").agg(named.str.join(" ").alias("reasons"))
                table = table.with_columns(
                    reasons=pl.Series(dtype=pl.String).clear(table.height).scatter(why["row"] * top, why["reasons"])
                )
            if asked.precision is not None:
                sure = pl.lit(pl.Series(np.repeat(self._supported(posts, ranking, allowed) >= asked.precision, top)))
                table = table.with_columns(
                    pl.when(sure).then(pl.col("^(landmark_id|name|lat|lon|probability|reasons)$"))
                )
                table = table.filter(sure | (pl.col("rank") == 1))
            return table

        tables = _in_pieces(answer, chunks, self.model.piece // (32 if asked.explain else 1 + top // 32))
        yield first if (first := next(tables, None)) is not None else answer(reader.empty())
        yield from tables

    def rank(self, posts: pl.DataFrame, top: int, allowed: np.ndarray | None = None) -> Ranking:
        """Rank canonical posts."""
        if posts.is_empty():
            return Ranking.empty(top)
        return rank(
            self.model, self._encode(posts, allowed), top, self.about.calibration, allowed, self.landmarks.height
        )

    def rank_all(self, posts: pl.DataFrame, top: int, allowed: np.ndarray | None = None) -> Ranking:
        """The same, on every core."""
        return Ranking.joined(
            [Ranking.empty(top), *_in_pieces(lambda piece: self.rank(piece, top, allowed), [posts], self.model.piece)]
        )

    def score(self, posts: pl.DataFrame, traits: dict[str, np.ndarray], allowed: np.ndarray | None = None) -> Outcomes:
        """How canonical posts are ranked, beside their true `landmark`."""
        ranking, truth = self.rank_all(posts, DEPTH, allowed), posts["landmark"].fill_null(UNLISTED).to_numpy()
        places = np.vstack([points_of(self.landmarks), [np.nan, np.nan]])
        own = np.where(posts["lat"].is_null().to_numpy()[:, None], places[truth.clip(-1)], points_of(posts))
        error = geo.distance(own, places[ranking.landmarks[:, 0]])
        # To two digits, so that a run does not tell where exactly a post was.
        error = pl.Series(error).round_sig_figs(2).to_numpy().astype(np.float32)
        supported = self._supported(posts, ranking, allowed)
        return Outcomes(truth, ranking.landmarks, ranking.probabilities, ranking.elsewhere, supported, error, traits)

    def trial(self, posts: pl.DataFrame) -> HeldOut:
        """The first answers to labelled posts that the model has not learned from, as `precision` judges by them."""
        ranking = self.rank_all(posts, 1)
        right = ranking.landmarks[:, 0] == posts["landmark"].to_numpy()
        return HeldOut(ranking.probabilities[:, 0], right, *self._kinds(posts), groups_of(posts))

    def _kinds(self, posts: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        posts = as_modelled(posts, self.about.config)
        return ~self.model.knows_users(posts), self.about.period.days_outside(posts)

    def _supported(self, posts: pl.DataFrame, ranking: Ranking, allowed: np.ndarray | None) -> np.ndarray:
        """[post]: the highest precision at which its first answer may be given."""
        # A scope raises probabilities on a premise that no held-out post has tested, so they are judged without it.
        whole = ranking if allowed is None else self.rank(posts, 1)
        supported = self.held_out.supported(whole.probabilities[:, 0], *self._kinds(posts))
        return supported * (whole.landmarks[:, 0] == ranking.landmarks[:, 0])

    def _encode(self, posts: pl.DataFrame, allowed: np.ndarray | None) -> Batch:
        posts = as_modelled(posts, self.about.config)
        return self.model.encode(posts) if allowed is None else self.model.encode_within(posts, allowed)

    def _reasons(self, posts: pl.DataFrame, ranking: Ranking, allowed: np.ndarray | None, most: int) -> pl.DataFrame:
        def chance(tried: pl.DataFrame, landmarks: np.ndarray) -> np.ndarray:
            if tried.is_empty():
                return np.empty(0)
            return chance_of(self.model, self._encode(tried, allowed), landmarks, self.about.calibration, allowed)

        return reasons(as_modelled(posts, self.about.config), ranking.landmarks[:, 0], chance, most)

    def _table(self, posts: pl.DataFrame, ranking: Ranking, allowed: np.ndarray | None) -> pl.DataFrame:
        count, top = ranking.landmarks.shape
        post = pl.Series(np.arange(count, dtype=np.uint32).repeat(top))
        place = pl.Series(_filled(ranking.landmarks, allowed).ravel().view(np.uint32))
        columns = [
            posts["id"][post],
            pl.Series("rank", np.arange(1, top + 1)[None].repeat(count, axis=0).ravel()),
            *(column[place] for column in self._places),
            pl.Series("probability", ranking.probabilities.ravel().astype(np.float64).round(7)),
        ]
        if self.model.knows_elsewhere:
            columns.append(pl.Series("p_elsewhere", ranking.elsewhere.astype(np.float64).round(7).repeat(top)))
        for column in posts.columns:
            if (name := column.removeprefix(KEPT)) != column:
                while name == "reasons" or any(name == other.name for other in columns):
                    name = f"post_{name}"
                columns.append(posts[column][post].alias(name))
        return pl.DataFrame(columns)


def _to_pandas(tables: Iterable[pl.DataFrame]) -> "pd.DataFrame":
    from geocnn.data.frames import as_pandas

    return as_pandas(tables)


def _filled(ranked: np.ndarray, allowed: np.ndarray | None) -> np.ndarray:
    """Landmarks that the model does not name come last, in the order of the list."""
    if len(short := np.flatnonzero(ranked[:, -1] == NONE)):
        top = ranked.shape[1]
        spare = np.arange(top) if allowed is None else np.flatnonzero(allowed)[:top]
        for row in (ranked[post] for post in short):
            named = row[row != NONE]
            row[len(named) :] = np.setdiff1d(spare, named)[: top - len(named)]
    return ranked


def _in_pieces(work: Callable[[pl.DataFrame], Result], chunks: Iterable[pl.DataFrame], size: int) -> Iterator[Result]:
    """Share pieces among the cores. The first is done on the spot, as it is often the only one."""
    pieces = (piece for chunk in chunks for piece in chunk.iter_slices(max(1, size)))
    yield from map(work, islice(pieces, 1))
    if (second := next(pieces, None)) is not None:
        threads = torch.get_num_threads()
        try:
            yield from threaded_map(work, chain([second], pieces), initializer=lambda: torch.set_num_threads(1))
        finally:
            torch.set_num_threads(threads)  # the workers' setting also became the default of new threads
