"""The table of `geocnn locate`: a point, a radius and a name for every post."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from geocnn.config import LocateOptions
from geocnn.data.discs import Discs
from geocnn.data.labels import label_each
from geocnn.data.outlines import Outlines
from geocnn.data.places import points_of
from geocnn.inference.answers import answered, with_kept
from geocnn.inference.context import ContextRows, in_context
from geocnn.inference.predictor import Predictor
from geocnn.io.posts import PostReader
from geocnn.kernels.sparse import Sparse
from geocnn.progress import reported
from geocnn.sentinels import NONE

SAMPLES = 32  # points that stand for a disc
LIKELY = 0.5  # the probability from which a landmark or an area names a post's place
CHUNK = 2048

Chunks = Iterable[pl.DataFrame]
Observer = Callable[[pl.DataFrame, pl.DataFrame], None]  # sees each chunk of posts, and its table


@dataclass(frozen=True)
class Areas:
    """Polygons such as neighbourhoods, and how much of each of a predictor's discs lies in them."""

    table: pl.DataFrame
    outlines: Outlines
    shares: Sparse  # [disc, area]

    @staticmethod
    def of(table: pl.DataFrame, discs: Discs) -> "Areas":
        outlines = Outlines(table)
        holding = outlines.holding(discs.samples(SAMPLES).reshape(-1, 2))
        shares = Sparse.of_pairs(np.arange(len(holding)) // SAMPLES, holding, (len(discs), table.height))
        return Areas(table, outlines, shares.scaled(1 / SAMPLES))

    def likeliest(self, parts: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each mixture of discs, its likeliest area or NONE, and the probability of that."""
        best, probabilities = Sparse.evenly(parts, weights, len(self.shares)).product(self.shares).largest(1)
        return best[:, 0], probabilities[:, 0]


def positions(
    predictor: Predictor,
    reader: PostReader,
    read: Callable[[], Chunks],
    options: LocateOptions,
    areas: pl.DataFrame | None = None,
    is_pipe: bool = False,
    observe: Observer | None = None,
) -> Iterator[pl.DataFrame]:
    """At least one table for the chunks that `read` gives, in order.

    Unless they come from a pipe, a context calls `read` once more, so that the posts need not stay in memory.
    """
    context = options.context or ("none" if not predictor.model.reads_context else "past" if is_pipe else "all")
    if is_pipe or context == "none":
        groups = in_context(predictor, read(), context, as_they_come=True)
    else:
        rows = ContextRows(predictor, is_past=context == "past")
        groups = iter([(rows.adding(reported(read(), "Read {} posts for their context", len)), read())])
    shared: dict[int, Areas] = {}  # by the number of discs, which a context may add to

    def work(predictor: Predictor) -> Callable[[pl.DataFrame], pl.DataFrame]:
        if areas is not None and len(predictor.discs) not in shared:
            shared.clear()
            shared[len(predictor.discs)] = Areas.of(areas, predictor.discs)
        return partial(_table, predictor, options.confidence, shared.get(len(predictor.discs)), observe)

    return reported(answered(work, groups, predictor, reader, CHUNK), "Located {} posts", len)


def _table(
    predictor: Predictor, confidence: float, areas: Areas | None, observe: Observer | None, posts: pl.DataFrame
) -> pl.DataFrame:
    is_tagged = posts["lat"].is_not_null()
    parts = [_of_geotags(predictor, areas, posts.filter(is_tagged))]
    if not is_tagged.all():
        parts.append(_of_estimates(predictor, confidence, areas, posts.filter(~is_tagged)))
    found = pl.concat(parts, how="vertical_relaxed")[np.argsort(np.argsort(~is_tagged.to_numpy(), kind="stable"))]
    found = found.with_columns(pl.col("landmark", "area").replace(NONE, None))

    columns = [posts["id"], *found.select("lat", "lon", "origin", "radius_m")]
    names, more = [], []
    if predictor.listed.height:
        landmark, probability = (
            predictor.listed[found["landmark"].fill_null(0)],
            _shown(found, "landmark", "probability"),
        )
        more += [predictor.listed["id"].gather(found["landmark"]).alias("landmark_id"), probability]
        names.append(landmark["name"].zip_with((probability >= LIKELY).fill_null(False), landmark["name"].clear(1)))
    if areas:
        area, probability = (
            areas.table.select(pl.col("id", "name").gather(found["area"])),
            _shown(found, "area", "area_probability"),
        )
        more += [area["id"].alias("area_id"), area["name"].alias("area_name"), probability]
        names.append(area["name"].zip_with((probability >= LIKELY).fill_null(False), area["name"].clear(1)))
    names.append(predictor.towns.naming(points_of(found), found["radius_m"].to_numpy().astype(float)))
    table = with_kept([*columns, pl.select(place=pl.coalesce(names)).to_series(), *more], posts)
    if observe:
        observe(posts, table)
    return table


def _shown(found: pl.DataFrame, answer: str, probability: str) -> pl.Series:
    return found.select(
        pl.when(pl.col(answer).is_not_null()).then(pl.col(probability).cast(float).round(4))
    ).to_series()


def _of_geotags(predictor: Predictor, areas: Areas | None, posts: pl.DataFrame) -> pl.DataFrame:
    landmark = pl.repeat(NONE, posts.height, eager=True)
    if posts.height and predictor.listed.height:
        landmark = label_each(posts, predictor.listed, predictor.model.config, predictor.piles)["landmark"]
    return posts.select("lat", "lon").with_columns(
        origin=pl.lit("geotag"),
        radius_m=pl.lit(0, pl.Int64),
        landmark=landmark,
        probability=1.0,
        area=areas.outlines.holding(points_of(posts)) if areas else NONE,
        area_probability=1.0,
    )


def _of_estimates(predictor: Predictor, confidence: float, areas: Areas | None, posts: pl.DataFrame) -> pl.DataFrame:
    posterior, radii, best = predictor.locate(posts, confidence)
    area, area_probability = areas.likeliest(posterior.parts, posterior.weights) if areas else (NONE, 0.0)
    return pl.DataFrame(posterior.points.round(6), ["lat", "lon"], orient="row").with_columns(
        origin=pl.lit("estimate"),
        radius_m=pl.Series(radii).round_sig_figs(3).round().cast(pl.Int64),
        landmark=np.where(best.probabilities[:, 0] > best.elsewhere, best.landmarks[:, 0], NONE),
        probability=best.probabilities[:, 0],
        area=area,
        area_probability=area_probability,
    )
