"""What every evidence source provides."""

from typing import ClassVar, Self

import numpy as np

from geocnn.config import Config
from geocnn.data.dataset import Dataset
from geocnn.kernels.ragged import Ragged
from geocnn.models.base import FitFunction
from geocnn.models.fusion.history import History
from geocnn.models.fusion.holdouts import Holdout
from geocnn.models.fusion.pairs import Features, Pairs
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.shortlist import Votes


class EvidenceSource:
    """A frozen dataclass of parameters and tables, all of which a run stores.

    A saved run relies on what each vote's and feature's name means. To compute one differently, give it a new name.
    """

    needs_posts: ClassVar[bool] = True  # if not, it also serves a run that has only a list
    needs_cells: ClassVar[bool] = False  # if so, it serves only a run that has some
    reads_context: ClassVar[bool] = False

    @classmethod
    def fit(cls, data: Dataset, history: History, config: Config) -> Self:
        """Learn from the train rows, of which `history` was made. By default, the history is all that is needed."""
        return cls()

    def trained(self, data: Dataset, fit: FitFunction) -> Self:
        """Finish `fit`, for a source that holds a neural model."""
        return self

    def refit(self, holdout: Holdout, history: History) -> Self:
        """As it would be had it seen only the holdout's known rows, of which `history` was made."""
        return self

    def update(self, data: Dataset, history: History) -> Self:
        """With new posts and landmarks, which `history` already has, and no training."""
        return self

    def candidates(self, query: Query) -> Votes:
        """Votes for the landmarks that should make the posts' shortlists."""
        return {}

    def terms(self, query: Query) -> Ragged | None:
        """Numbers for what each post has that a context should remember of its user; None if nothing."""
        return None

    def by_region(self, query: Query) -> Features:
        """Features [post, region] or [post]. The region ranker gets them, and the ranker those of each place."""
        return {}

    def features(self, query: Query, pairs: Pairs) -> Features:
        """What the ranker is told of the posts, and of each of their places."""
        return {}


def log_above(values: np.ndarray, floor: float) -> np.ndarray:
    """The log of a count or share that may be 0."""
    return np.log(values + floor)
