"""What the train posts say of each landmark, for the report: counts, and words that many people use."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from geocnn.data.dataset import Dataset
from geocnn.data.fields import local_hours, post_keys
from geocnn.kernels.hashing import KeyIndex
from geocnn.text.tokens import tokenize

WORDS = 5
MIN_USERS = 5  # who must use a word at a landmark, so that it is about the place and not about a person


@dataclass(frozen=True)
class Profile:
    """Counts and words by landmark."""

    hours: np.ndarray  # [landmark, local hour]: train posts; the last column has those without a time
    words: dict[int, list[str]]  # by landmark
    learned: KeyIndex  # the keys of the posts that the saved model has learned from

    @staticmethod
    def of(data: Dataset, learned: Dataset) -> "Profile":
        """Describe the train rows `data`. `learned` is all that the saved model has seen."""
        posts = data.labelled
        hours = np.zeros((data.landmarks.height, 25), np.int32)
        np.add.at(hours, (posts["landmark"].to_numpy(), local_hours(posts, data.timezone)), 1)
        return Profile(
            hours, _telling_words(posts, learned.posts["user_id"]), KeyIndex.of(post_keys(learned.with_targets))
        )

    @property
    def sizes(self) -> np.ndarray:
        """[landmark]: its train posts."""
        return self.hours.sum(axis=1)


def _telling_words(posts: pl.DataFrame, user_ids: pl.Series) -> dict[int, list[str]]:
    """For each landmark, the words whose users add most to the divergence from the city's usage."""
    posts = posts.drop_nulls("user_id")  # they may all be one person's
    tokens = tokenize(posts["text"])
    people = posts.select("landmark", who=pl.col("user_id").str.to_lowercase().hash())
    uses = people[tokens.keys.rows].with_columns(word=tokens.words)
    names = pl.concat(
        [user_ids.str.to_lowercase(), tokens.words.filter(tokens.words.str.starts_with("@")).str.slice(1)]
    )
    uses = uses.filter(
        pl.col("word").str.contains(r"^#?\p{L}[\w]*$")
        & ~pl.col("word").str.strip_prefix("#").is_in(names.unique().implode())
    )
    counts = uses.unique().group_by("landmark", "word").len()
    here, anywhere = pl.col("len") / pl.sum("len").over("landmark"), pl.sum("len").over("word") / pl.sum("len")
    counts = counts.with_columns(gain=here * (here / anywhere / 2).log()).filter(
        pl.col("len") >= MIN_USERS, pl.col("gain") > 0
    )
    best = (
        counts.sort("landmark", -pl.col("gain"), "word")
        .group_by("landmark", maintain_order=True)
        .agg(pl.col("word").head(WORDS))
    )
    return dict(best.iter_rows())
