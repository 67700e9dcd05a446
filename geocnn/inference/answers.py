"""Rankings as the tables that users get."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import polars as pl

from geocnn.config import DEPTH, PredictOptions
from geocnn.data.scope import allowed_by
from geocnn.inference.context import in_context
from geocnn.inference.predictor import Predictor, on_every_core
from geocnn.inference.ranking import Ranking
from geocnn.io.posts import PostReader
from geocnn.io.schema import KEPT, ROW
from geocnn.sentinels import NONE

REASONS = 5
EXPLAINING_COST = 32  # posts that can be ranked in the time that one is explained
Observer = Callable[[pl.DataFrame, Ranking, pl.DataFrame], None]  # sees posts, their ranks to DEPTH, and their table


def predictions(
    predictor: Predictor,
    reader: PostReader,
    chunks: Iterable[pl.DataFrame],
    options: PredictOptions,
    observe: Observer | None = None,
    as_they_come: bool = False,
) -> Iterator[pl.DataFrame]:
    """At least one table of answers for the `chunks` of `reader`, in order and as soon as each is ready."""
    allowed = allowed_by(options, predictor.landmarks)
    top = min(options.top, predictor.landmarks.height if allowed is None else int(allowed.sum()))

    def answer(predictor: Predictor, posts: pl.DataFrame) -> pl.DataFrame:
        deep = predictor.rank(posts, max(top, DEPTH) if observe else top, allowed)
        ranking = deep.head(top)
        table = answer_table(predictor, posts, ranking, allowed)
        is_sure = _is_sure(predictor, posts, ranking, options, allowed)
        if options.explain:
            table = _with_reasons(table, predictor.reasons(posts, ranking, is_sure, REASONS, allowed), top)
        if not is_sure.all():
            table = _blanked(table, is_sure.repeat(top))
        if observe:
            observe(posts, deep, table)
        return table

    size = predictor.model.chunk_size // (EXPLAINING_COST if options.explain else 1 + top // 32)
    return answered(
        lambda each: partial(answer, each),
        in_context(predictor, chunks, options.context, as_they_come),
        predictor,
        reader,
        size,
    )


def explanations(
    predictor: Predictor, reader: PostReader, chunks: Iterable[pl.DataFrame], options: PredictOptions
) -> Iterator[pl.DataFrame]:
    """The same, with a row for each of a post's `top` reasons."""
    allowed = allowed_by(options, predictor.landmarks)

    def explain(predictor: Predictor, posts: pl.DataFrame) -> pl.DataFrame:
        ranking = predictor.rank(posts, 1, allowed)
        answers = answer_table(predictor, posts, ranking, allowed)
        is_sure = _is_sure(predictor, posts, ranking, options, allowed)
        why = predictor.reasons(posts, ranking, is_sure, options.top, allowed)
        return answers.select("id", "landmark_id", "name", "probability", f"^{ROW}$")[why["row"]].hstack(
            why.drop("row")
        )

    size = predictor.model.chunk_size // EXPLAINING_COST
    return answered(
        lambda each: partial(explain, each), in_context(predictor, chunks, options.context), predictor, reader, size
    )


def answer_table(
    predictor: Predictor, posts: pl.DataFrame, ranking: Ranking, allowed: np.ndarray | None = None
) -> pl.DataFrame:
    """A row for each post and rank: id, rank, landmark_id, name, lat, lon, probability, p_elsewhere, kept columns."""
    (count, top), landmarks = ranking.landmarks.shape, predictor.landmarks
    post = pl.Series(np.arange(count, dtype=np.uint32).repeat(top))
    place = pl.Series(_filled(ranking.landmarks, allowed).ravel().view(np.uint32))
    columns = [
        posts["id"][post],
        pl.Series("rank", np.arange(1, top + 1)[None].repeat(count, axis=0).ravel()),
        landmarks["id"][place].alias("landmark_id"),
        *(landmarks[name][place] for name in ("name", "lat", "lon")),
        pl.Series("probability", ranking.probabilities.ravel().astype(np.float64).round(7)),
    ]
    if predictor.model.knows_elsewhere and predictor.listed.height:
        columns.append(pl.Series("p_elsewhere", ranking.elsewhere.astype(np.float64).round(7).repeat(top)))
    return with_kept(columns, posts, post)


def with_kept(columns: list[pl.Series], posts: pl.DataFrame, rows: pl.Series | slice = slice(None)) -> pl.DataFrame:
    """The columns, and these `rows` of those that the posts carry along. One whose name is taken gets a prefix."""
    for column in posts.columns:
        if (name := column.removeprefix(KEPT)) != column or column == ROW:
            while name == "reasons" or any(name == other.name for other in columns):
                name = f"post_{name}"
            columns = [*columns, posts[column][rows].alias(name)]
    return pl.DataFrame(columns)


def answered(
    work_of: Callable[[Predictor], Callable[[pl.DataFrame], pl.DataFrame]],
    groups: Iterable[tuple[Predictor, Iterable[pl.DataFrame]]],
    plain: Predictor,
    reader: PostReader,
    size: int,
) -> Iterator[pl.DataFrame]:
    """The work of each group's predictor on each `size` of its posts, and an empty table if there are none."""
    tables = (table for predictor, chunks in groups for table in on_every_core(work_of(predictor), chunks, size))
    yield first if (first := next(tables, None)) is not None else work_of(plain)(reader.empty())
    yield from tables


def _is_sure(
    predictor: Predictor, posts: pl.DataFrame, ranking: Ranking, options: PredictOptions, allowed: np.ndarray | None
) -> np.ndarray:
    """[post]: whether its first answer may be given at the precision that is asked for, if any."""
    if options.precision is None:
        return np.ones(posts.height, bool)
    return predictor.supported(posts, ranking, allowed) >= options.precision


def _with_reasons(table: pl.DataFrame, why: pl.DataFrame, top: int) -> pl.DataFrame:
    """Put each post's reasons, as one text, beside its first answer."""
    named = pl.when(kind="field").then(pl.format("[{}]", "reason")).otherwise("reason")
    why = why.group_by("row").agg(named.str.join(" ").alias("reasons"))
    return table.with_columns(
        reasons=pl.Series(dtype=pl.String).clear(table.height).scatter(why["row"] * top, why["reasons"])
    )


def _blanked(table: pl.DataFrame, is_sure: np.ndarray) -> pl.DataFrame:
    """A post whose rows are not sure keeps just one, without a landmark."""
    sure = pl.lit(pl.Series(is_sure))
    table = table.with_columns(pl.when(sure).then(pl.col("^(landmark_id|name|lat|lon|probability|reasons)$")))
    return table.filter(sure | (pl.col("rank") == 1))


def _filled(ranked: np.ndarray, allowed: np.ndarray | None) -> np.ndarray:
    """Landmarks that the model does not name come last, in the order of the list."""
    if len(short := np.flatnonzero(ranked[:, -1] == NONE)):
        top = ranked.shape[1]
        spare = np.arange(top) if allowed is None else np.flatnonzero(allowed)[:top]
        for row in (ranked[post] for post in short):
            named = row[row != NONE]
            row[len(named) :] = np.setdiff1d(spare, named)[: top - len(named)]
    return ranked
