"""The record of visits that all evidence sources share. It grows by counting, so `update` needs no training."""

from dataclasses import dataclass, replace

import numpy as np

from geocnn.config import Config
from geocnn.data.dataset import Dataset
from geocnn.data.fields import Fields
from geocnn.models.fusion.memo import Memo
from geocnn.models.fusion.visits import Visits
from geocnn.models.network.building import empty_graph, extended, landmarks_at, updated_graph
from geocnn.models.network.graph import Graph
from geocnn.sentinels import ELSEWHERE, NONE

APPS = 15  # that visits are counted by


@dataclass(frozen=True)
class History(Memo):
    visits: Visits  # by time
    graph: Graph  # the same by user and point, with the social network and the landmarks' positions

    @staticmethod
    def of(data: Dataset, config: Config) -> "History":
        fields = Fields.of(data.with_targets, data.timezone, sources=APPS)
        return History(Visits(fields), empty_graph(config, data)).holding_only(data)

    def holding_only(self, data: Dataset) -> "History":
        """A history of `data` alone, which numbers words and apps as this one does."""
        return History(Visits(self.visits.fields).extended(data), extended(self.graph.emptied(), data))

    def updated(self, data: Dataset, radius: float) -> "History":
        """With the visits and landmarks of `data`. A visit to ELSEWHERE goes to any landmark now within `radius`."""
        visits, graph = self.visits.extended(data), updated_graph(self.graph, data, radius)
        nearest = landmarks_at(graph, visits.keys.keys, radius, data.piles)
        place = np.where((visits.place == ELSEWHERE) & (nearest != NONE), nearest, visits.place)
        return History(replace(visits, place=place.astype(np.int32)), graph)
