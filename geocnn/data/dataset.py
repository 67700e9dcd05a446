"""All that a model may learn from, read as a config says."""

import logging
from collections import Counter
from dataclasses import dataclass, replace

import polars as pl

from geocnn import geo
from geocnn.config import Config
from geocnn.data.demo import demo_city
from geocnn.data.labels import REPEATED, REPOST, UNLISTED, label
from geocnn.data.landmarks import points_of, read_landmarks
from geocnn.data.posts import PostReader
from geocnn.data.splits import RULES, assign_split
from geocnn.errors import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    """A city and some of its posts. A model is only ever handed one that has no test rows."""

    posts: pl.DataFrame  # canonical, with `landmark` (a row of `landmarks`, or null), `fate` and `split`
    landmarks: pl.DataFrame
    timezone: str

    @property
    def labelled(self) -> pl.DataFrame:
        return self.posts.filter(pl.col("landmark").is_not_null())

    def part(self, split: str) -> "Dataset":
        return replace(self, posts=self.posts.filter(pl.col("split") == split))


def load_dataset(config: Config) -> Dataset:
    """Read, label and split the posts, and log the account of them."""
    reader = PostReader(config, keep=[] if config.split in RULES else [config.split])
    if config.landmarks:
        landmarks = read_landmarks(config.landmarks)
        posts = reader.whole(reader.files(config.posts))
    else:
        log.info("No --posts given: using the synthetic demo city, whose scores say nothing of real posts.")
        city = demo_city(config.demo_size)
        landmarks, posts = city.landmarks, reader.whole(reader.values(city.posts))
    files = f"{', '.join(config.posts)} and {config.landmarks}"
    labelled = label(posts, landmarks, config, files)
    log.info(labelled.account(reader.passed_over))

    posts = labelled.posts.filter(~pl.col("fate").is_in([REPOST, REPEATED]))
    if posts["landmark"].is_null().all():
        commonest = Counter(posts["fate"]).most_common(1)
        cause = f" (most often: {commonest[0][0]})" if commonest else ""
        raise InputError(f"{files}: no post is at a landmark{cause}")
    posts = posts.filter(pl.col("fate") != UNLISTED)
    posts = posts.with_columns(split=assign_split(posts, config.split, config.seed))
    data = Dataset(
        posts.drop_nulls("split"), landmarks, config.timezone or geo.timezone_of(points_of(landmarks))
    )

    sizes = Counter(posts.filter(pl.col("landmark").is_not_null())["split"])
    blank = f"; {sizes[None]:,} with a blank {config.split} are not used" if sizes[None] else ""
    log.info(
        f"Split ({config.split}): {sizes['train']:,} train, {sizes['val']:,} val, {sizes['test']:,} test{blank}. Local time: {data.timezone}."
    )
    for split in ("train", "val", "test"):
        if not sizes[split]:
            raise InputError(f"{files}: --split {config.split} leaves no labelled {split} rows")
    return data
