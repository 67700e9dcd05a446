"""Which landmark each post belongs to, and an account of those that get none."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from geocnn import geo
from geocnn.config import LabelOptions
from geocnn.data.name_match import named_venues, tagged_venues
from geocnn.data.outlines import nearest_landmarks
from geocnn.data.piles import Pile, city_piles
from geocnn.data.places import points_of, rows_of
from geocnn.data.repeats import repeated
from geocnn.data.venue_tags import from_foursquare
from geocnn.errors import InputError

NOWHERE_NEAR_M = 50_000

# What becomes of a post.
LABELLED = "labelled"
REPOST = "repost"
REPEATED = "repeats another post"
NOT_IN_LIST = "landmark_id is not in the list"
NO_POINT = "no coordinates"
ON_PILE = "on a point that stands for the whole city"
AT_NO_LANDMARK = "away from every landmark"
UNNAMED = "names no landmark close by"
CHECK_IN = "from Foursquare (a check-in, if among the train rows)"
STATUSES = pl.Enum([LABELLED, REPOST, REPEATED, NOT_IN_LIST, NO_POINT, ON_PILE, AT_NO_LANDMARK, UNNAMED, CHECK_IN])


@dataclass(frozen=True)
class Labelled:
    """Posts with their labels."""

    posts: pl.DataFrame  # canonical, with `landmark` (a row of the list, or null) and `label_status`
    piles: list[Pile]  # those found before, and those among these posts
    has_list: bool

    def account(self, skipped: Counter[str]) -> str:
        """A few lines in which every row of the input is counted once."""
        posts = self.posts
        statuses = Counter(dict(posts["label_status"].value_counts().iter_rows())) + skipped
        lines = [f"{statuses.total():>9,} rows read"]
        lines += [f"{statuses.pop(LABELLED, 0):>9,} labelled"] * self.has_list
        lines += self._pile_lines(LABELLED, "keep their landmark_id, though the point stands for the whole city: ")
        if away := statuses.pop(AT_NO_LANDMARK, 0):
            about = f"{AT_NO_LANDMARK}: scored, and fusion learns where they are" if self.has_list else "geotagged"
            lines.append(f"{away:>9,} {about}")
            lines += self._pile_lines(AT_NO_LANDMARK, "stand for a whole town, and for no exact position: ")
        for status, count in sorted(statuses.items(), key=lambda item: (-item[1], item[0])):
            lines.append(
                f"{count:>9,} not learned from: {status}"
                if status == NO_POINT and not self.has_list
                else f"{count:>9,} left out: {status}"
            )
            if status == ON_PILE:
                lines += self._pile_lines(ON_PILE, "")
        filled = {"text": posts["text"] != "", "coordinates": posts["lat"].is_not_null()}
        filled |= {
            name: posts[name].is_not_null()
            for name in ("user_id", "created_at", "source", "user_location", "has_media")
        }
        shares = ", ".join(f"{name} {has.sum() / max(1, len(has)):.0%}" for name, has in filled.items())
        return "\n".join([*lines, f"Fields: {shares}"])

    def _pile_lines(self, status: str, remark: str) -> list[str]:
        sizes = (
            (pile, self.posts.filter(label_status=status, lat=pile.lat, lon=pile.lon).height) for pile in self.piles
        )
        return [
            f"{'':12}({pile.lat}, {pile.lon}): {size:,} posts{' ' if remark else ', '}{remark}{pile.cause}"
            for pile, size in sizes
            if size
        ]


def _check_overlap(points: np.ndarray, metres: np.ndarray, targets: np.ndarray, files: str) -> None:
    if len(points) and metres.min() > NOWHERE_NEAR_M:
        if geo.nearest(points[:, ::-1], targets)[1].min() <= NOWHERE_NEAR_M:
            raise InputError(f"{files}: latitude and longitude are swapped in the posts or in the landmarks")
        raise InputError(
            f"{files}: the posts are nowhere near the landmarks "
            f"(the closest is {metres.min() / 1000:,.0f} km away); are they of the same city?"
        )


def label(
    posts: pl.DataFrame, landmarks: pl.DataFrame, rule: LabelOptions, files: str = "posts", piles: Sequence[Pile] = ()
) -> Labelled:
    """Label posts: by their own landmark_id, or else by their coordinates.

    `files` is for messages. `piles` are a run's city-centre points, which a few new posts would not reveal.
    """
    posts = posts.rechunk()
    posts = posts.with_columns(repeated=repeated(posts))
    located = _located(posts, landmarks, rule)
    if landmarks.height:
        _check_overlap(points_of(located), located["metres"].to_numpy(), points_of(landmarks), files)
    if not rule.keep_piles:
        piles = city_piles(located.filter(~pl.col("repeated") & ~pl.col("is_repost")), rule.radius, piles)
    return Labelled(_assign(posts, located, landmarks, rule, piles), list(piles), landmarks.height > 0)


def label_each(posts: pl.DataFrame, landmarks: pl.DataFrame, rule: LabelOptions, piles: Sequence[Pile]) -> pl.DataFrame:
    """The same, where no post's label may depend on another post: no repeats or new piles are looked for."""
    return _assign(posts.with_columns(repeated=False), _located(posts, landmarks, rule), landmarks, rule, piles)


def _located(posts: pl.DataFrame, landmarks: pl.DataFrame, rule: LabelOptions) -> pl.DataFrame:
    """The posts that have a point, each with its `row`, and its `nearest` landmark's row, `name` and `metres`."""
    located = posts.with_row_index("row").filter(pl.col("lat").is_not_null())
    if landmarks.is_empty():
        return located.with_columns(nearest=pl.lit(None, pl.Int64), metres=np.inf, name=pl.lit(None, pl.String))
    nearest, metres = nearest_landmarks(points_of(located), landmarks, rule.radius)
    return located.with_columns(nearest=nearest, metres=metres, name=landmarks["name"].gather(nearest))


def _assign(
    posts: pl.DataFrame, located: pl.DataFrame, landmarks: pl.DataFrame, rule: LabelOptions, piles: Sequence[Pile]
) -> pl.DataFrame:
    if landmarks.is_empty():  # a post's landmark_id then means nothing
        posts = posts.with_columns(landmark_id=pl.lit(None, pl.String))
    is_open = located["landmark_id"].is_null() & located["nearest"].is_not_null()
    unlabelled = located.select("row", "text", "lat", "lon", "nearest", "metres").filter(is_open)
    near = unlabelled.select(pl.when(pl.col("metres") <= rule.radius).then("nearest")).to_series()
    on_pile = pl.any_horizontal(False, *((pl.col("lat") == pile.lat) & (pl.col("lon") == pile.lon) for pile in piles))
    is_near = pl.repeat(False, posts.height, eager=True).scatter(unlabelled["row"], near.is_not_null())
    if rule.label_by_name:
        near = named_venues(unlabelled, landmarks)
    elif rule.label_by_tag:
        near = tagged_venues(unlabelled, landmarks).fill_null(near)
    near = unlabelled.select(pl.when(~on_pile).then(near)).to_series()

    landmark = rows_of(posts["landmark_id"], landmarks).scatter(unlabelled["row"], near)
    posts = posts.with_columns(landmark=landmark)
    checked_in = pl.col("landmark").is_not_null() & (from_foursquare(posts) if rule.foursquare_as_checkins else False)
    causes = {
        REPEATED: pl.col("repeated"),
        REPOST: pl.col("is_repost"),
        CHECK_IN: checked_in,
        LABELLED: pl.col("landmark").is_not_null(),
        NOT_IN_LIST: pl.col("landmark_id").is_not_null(),
        NO_POINT: pl.col("lat").is_null(),
        ON_PILE: on_pile & is_near,
        UNNAMED: pl.lit(is_near),
        AT_NO_LANDMARK: pl.lit(True),
    }
    posts = posts.with_columns(
        landmark_id=posts["landmark_id"].fill_null(landmarks["id"].gather(landmark)),
        label_status=pl.coalesce(pl.when(holds).then(pl.lit(status, STATUSES)) for status, holds in causes.items()),
    )
    return posts.drop("repeated")
