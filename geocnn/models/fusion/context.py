"""The other rows of an input, as evidence for each of its posts: `--context past` and `all`."""

from dataclasses import dataclass, replace

import polars as pl

from geocnn.data.dataset import Dataset
from geocnn.data.network import Network
from geocnn.models.fusion.history import History
from geocnn.models.fusion.memo import Memo
from geocnn.models.fusion.visits import Visits


@dataclass(frozen=True)
class Context(Memo):
    """Only sources that can leave out a post's own row, and under `is_past` all later ones, may read it."""

    is_past: bool
    posts: pl.DataFrame  # every row, geotagged or not
    tagged: Visits  # those with a place
    visits: Visits  # the same, with the history's

    @staticmethod
    def of(history: History, rows: Dataset, is_past: bool) -> "Context":
        """`rows` has the posts of the input, labelled."""
        rows = replace(rows, network=Network(), posts=rows.posts.drop_nulls("created_at") if is_past else rows.posts)
        return Context(is_past, rows.posts, Visits(history.visits.fields).extended(rows), history.visits.extended(rows))
