"""The map in a few dozen regions. Of a stranger's post, or one from a new spot, that is about all that can be told."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
import torch
from torch.nn.functional import embedding_bag

from geocnn import geo
from geocnn.data.dataset import Dataset
from geocnn.data.discs import Discs
from geocnn.data.places import is_cell, points_of
from geocnn.kernels.sparse import Sparse
from geocnn.models.fusion.memo import Memo
from geocnn.sentinels import ELSEWHERE

# Regions at most, and the widths that evidence is smoothed over, in steps from one region to the next.
OF_A_LIST = 32, {"near": 1.0}
WITH_CELLS = 128, {"near": 2.0, "wide": 8.0}
HAUNTS_PER_REGION = 3


@dataclass(frozen=True)
class Regions(Memo):
    discs: Discs = field(default_factory=Discs)
    of_place: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # [place]: the nearest
    widths: dict[str, float] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.discs)

    @staticmethod
    def of(data: Dataset) -> "Regions":
        """Each has about as many haunts: pairs of a user and a place of theirs."""
        haunts = data.labelled.select("landmark", who=pl.coalesce("user_id", "id")).unique(maintain_order=True)
        if haunts.is_empty():
            return Regions()
        most, widths = WITH_CELLS if is_cell(data.landmarks).any() else OF_A_LIST
        points = points_of(data.landmarks)[haunts["landmark"].to_numpy()]
        discs = Discs.partition(points, min(most, haunts.height // HAUNTS_PER_REGION))
        # What is off a shortlist is seldom at the busy spot that a region has formed around.
        discs = replace(discs, spread_m=np.maximum(discs.spread_m, _steps(discs) / 3))
        return Regions(discs, widths=widths).over(data.landmarks)

    def over(self, places: pl.DataFrame) -> "Regions":
        """The same regions, for a longer list of places."""
        if not len(self):
            return self
        return replace(self, of_place=np.pad(self.discs.nearest(points_of(places)), (0, -ELSEWHERE)))

    def summed(self, votes: Sparse, region: np.ndarray) -> Sparse:
        """[row, region], from `votes` for things that each lie in a `region`."""
        columns = votes.columns.with_values(region.take(votes.columns.values).astype(np.int32))
        return Sparse(columns, votes.values, len(self))

    def smoothed(self, votes: Sparse, width: str) -> np.ndarray:
        """[row, region]: each vote shared with the regions around it."""
        return weighted_rows(votes, self.once(_closeness)[width])


def weighted_rows(weights: Sparse, table: np.ndarray) -> np.ndarray:
    """weights @ table"""
    offsets, columns, values, rows = map(torch.from_numpy, (*weights.arrays, table))
    return embedding_bag(columns.long(), rows, offsets[:-1], mode="sum", per_sample_weights=values).numpy()


def _apart(discs: Discs) -> np.ndarray:
    return geo.distance(discs.points[:, None], discs.points)


def _steps(discs: Discs) -> np.ndarray:
    """[region]: metres to the next."""
    return np.sort(_apart(discs), axis=1)[:, :2].max(axis=1)


def _closeness(regions: Regions) -> dict[str, np.ndarray]:
    steps = _apart(regions.discs) / (np.median(_steps(regions.discs)) + 1)
    weights = {name: 1 / (1 + (steps / width) ** 2) ** 2 for name, width in regions.widths.items()}
    return {name: (each / each.sum(axis=1, keepdims=True)).astype(np.float32) for name, each in weights.items()}
