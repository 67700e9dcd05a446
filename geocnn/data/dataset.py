"""All that a model may learn from, read as a config says."""

import logging
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from geocnn import geo
from geocnn.config import Config
from geocnn.data.demo import demo_city
from geocnn.data.labels import CHECK_IN, ELSEWHERE, REPEATED, REPOST, label
from geocnn.data.landmarks import points_of, read_landmarks
from geocnn.data.network import Network, read_tables
from geocnn.data.piles import Pile
from geocnn.data.posts import PostReader
from geocnn.data.splits import PARTS, RULES, assign_folds, assign_split
from geocnn.data.venue_tags import without_tags
from geocnn.errors import InputError

log = logging.getLogger(__name__)

AWAY = -2  # in place of a landmark, for a post from somewhere else
SAME_MOMENT = "10m"  # within which a user's check-in and post are one event, sent to two services


@dataclass(frozen=True)
class Dataset:
    """A city and some of its posts. A model is only ever handed one that has no test rows."""

    posts: pl.DataFrame  # canonical, with `landmark` (a row of `landmarks`, or null), `fate` and `split`
    landmarks: pl.DataFrame
    timezone: str
    network: Network = field(default_factory=Network)
    piles: Sequence[Pile] = ()

    @property
    def labelled(self) -> pl.DataFrame:
        return self.placed.filter(pl.col("landmark") != AWAY)

    @property
    def placed(self) -> pl.DataFrame:
        """The labelled posts, and those known to be from elsewhere."""
        landmark = pl.when(pl.col("fate") == ELSEWHERE).then(AWAY).when(pl.col("fate") != CHECK_IN).then("landmark")
        return self.posts.with_columns(landmark=landmark).drop_nulls("landmark")

    @property
    def checkins(self) -> pl.DataFrame:
        """The table of check-ins, and the posts that count as such."""
        table = self.network["checkins"]
        return pl.concat([table, self.posts.filter(pl.col("fate") == CHECK_IN).select(table.columns)])

    @property
    def visits(self) -> pl.DataFrame:
        """The placed posts, then the check-ins, whose text is null."""
        return pl.concat([self.placed, self.checkins], how="diagonal")

    def fingerprint(self) -> int:
        return zlib.crc32(self.posts.write_csv().encode() + self.landmarks.write_csv().encode())

    def as_modelled(self, config: Config) -> "Dataset":
        return replace(self, posts=as_modelled(self.posts, config))

    def part(self, split: str) -> "Dataset":
        return replace(self, posts=self.posts.filter(pl.col("split") == split))

    def folds(self, config: Config) -> Iterator["Dataset"]:
        """The split that the config asks for, or each split of a cross-validation."""
        if config.folds == 1:
            splits = [assign_split(self.posts, config.split, config.seed)]
        else:
            splits = assign_folds(self.posts, config.split, config.seed, config.folds)
        for split in splits:
            data = replace(self, posts=self.posts.with_columns(split=split))
            sizes = Counter(data.labelled["split"])
            blank = f"; {sizes[None]:,} with a blank {config.split} are not used" if sizes[None] else ""
            log.info(f"Split ({config.split}): {', '.join(f'{sizes[name]:,} {name}' for name in PARTS)}{blank}")
            for name in PARTS:
                if not sizes[name]:
                    raise InputError(
                        f"{', '.join(config.posts)}: --split {config.split} leaves no labelled {name} rows"
                    )
            data = replace(data, posts=data.posts.drop_nulls("split"))
            yield data.until(data.part("train").posts["created_at"].max()) if config.split == "time" else data

    def until(self, end: object) -> "Dataset":
        """Without the check-ins that were still to come at `end`."""
        is_later = (pl.col("created_at") > pl.lit(end, pl.Datetime("us", "UTC"))).fill_null(False)
        return replace(
            self,
            posts=self.posts.filter(~(is_later & (pl.col("fate") == CHECK_IN))),
            network=self.network.replacing(checkins=self.network["checkins"].filter(~is_later)),
        )


def load_dataset(config: Config) -> Dataset:
    """Read and label the config's data, and log the account of it."""
    reader = PostReader(config, keep=[] if config.split in RULES else [config.split])
    tables = read_tables(vars(config), config)
    if config.landmarks:
        landmarks = read_landmarks(config.landmarks)
        posts = reader.whole(reader.files(config.posts))
    else:
        log.info("No --posts given: using the synthetic demo city, whose scores say nothing of real posts.")
        city = demo_city(config.demo_size)
        landmarks, posts, tables = city.landmarks, reader.whole(reader.values(city.posts)), city.network | tables
    files = f"{', '.join(config.posts)} and {config.landmarks}"
    data = assemble(posts, landmarks, tables, config, files, reader.passed_over)
    if data.labelled.is_empty():
        commonest = Counter(data.posts["fate"]).most_common(1)
        raise InputError(
            f"{files}: no post is at a landmark" + "".join(f" (most often: {fate})" for fate, _ in commonest)
        )
    log.info(f"Local time: {data.timezone}")
    return data


def assemble(
    posts: pl.DataFrame,
    landmarks: pl.DataFrame,
    tables: dict[str, pl.DataFrame],
    config: Config,
    files: str,
    passed_over: Counter[str],
    piles: Sequence[Pile] = (),
) -> Dataset:
    """Label canonical posts, and join them with the network."""
    labelled = label(posts, landmarks, config, files, piles)
    if posts.height or passed_over:
        log.info(labelled.account(passed_over))
    posts = labelled.posts.filter(~pl.col("fate").is_in([REPOST, REPEATED]))
    network = Network.of(tables, landmarks)
    # A check-in or tip that is one of the posts over again would give that post's label away.
    posted = posts.filter(pl.col("fate") != CHECK_IN)
    if config.foursquare_as_checkins:
        posts = posts.filter((pl.col("fate") != CHECK_IN) | ~_at_the_moment_of(posts, posted))
    network = network.replacing(
        checkins=network["checkins"].filter(~_at_the_moment_of(network["checkins"], posts)),
        tips=network["tips"].join(
            posted.with_columns(pl.col("text").str.strip_chars()),
            on=["landmark", "text"],
            how="anti",
            maintain_order="left",
        ),
    )
    timezone = config.timezone or geo.timezone_of(points_of(landmarks))
    return Dataset(as_modelled(posts, config), landmarks, timezone, network, labelled.piles)


def _at_the_moment_of(checkins: pl.DataFrame, posts: pl.DataFrame) -> pl.Series:
    """Whether each check-in lies within SAME_MOMENT of one of its user's posts."""
    is_close = pl.repeat(False, checkins.height, eager=True)
    if checkins.is_empty():
        return is_close
    asked, moments = (
        table.select("user_id", "created_at").with_row_index(name).drop_nulls().sort("created_at")
        for table, name in ((checkins, "checkin"), (posts, "post"))
    )
    pairs = asked.join_asof(
        moments, on="created_at", by="user_id", strategy="nearest", tolerance=SAME_MOMENT, check_sortedness=False
    )
    return is_close.scatter(pairs.drop_nulls("post")["checkin"], True)


def as_modelled(posts: pl.DataFrame, config: Config) -> pl.DataFrame:
    """Posts as a model of this config reads them, in training and ever after."""
    if config.ignore:
        posts = posts.with_columns(posts[field].clear(posts.height) for field in config.ignore)
    return posts.with_columns(without_tags(posts["text"])) if config.cut_tags else posts
