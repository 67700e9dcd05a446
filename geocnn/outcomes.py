"""How some labelled posts were ranked: all that evaluation needs, and no text."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

if TYPE_CHECKING:
    from geocnn.ranking import Ranking

DEPTH = 20  # ranks kept
UNLISTED = -9  # the truth of a post whose landmark the run's list does not have


@dataclass(frozen=True)
class Outcomes:
    truth: np.ndarray  # [post]: rows of the landmark list
    ranked: np.ndarray  # [post, rank]; negative where the model had no more candidates
    probabilities: np.ndarray

    @staticmethod
    def of(posts: pl.DataFrame, ranking: "Ranking") -> "Outcomes":
        return Outcomes(
            posts["landmark"].fill_null(UNLISTED).to_numpy(), ranking.landmarks, ranking.probabilities
        )
