"""The scores of Lim et al.'s CNN, as evidence."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch

from geocnn.config import Config, load_config
from geocnn.data.dataset import Dataset
from geocnn.models.base import FitFunction
from geocnn.models.cnn import Cnn, CnnTables
from geocnn.models.fusion.evidence.base import EvidenceSource
from geocnn.models.fusion.evidence.class_scores import ClassScores
from geocnn.models.fusion.history import History
from geocnn.models.fusion.holdouts import Holdout
from geocnn.models.fusion.pairs import Features, Pairs
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.shortlist import Votes

EPOCHS = 12
SHARED_SETTINGS = ("vectors", "dimensions", "filters", "seed")  # the others of a fusion run are its ranker's


@dataclass(frozen=True, eq=False)
class CnnEvidence(EvidenceSource):
    config: Config
    tables: CnnTables
    weights: dict[str, np.ndarray]
    favourites: int = 16  # landmarks that get a vote

    @classmethod
    def fit(cls, data: Dataset, history: History, config: Config) -> Self:
        config = load_config("cnn_meta", epochs=EPOCHS, **{name: getattr(config, name) for name in SHARED_SETTINGS})
        cnn = Cnn.prepare(config, data)
        return cls(config, cnn.tables, cnn.weights())

    def trained(self, data: Dataset, fit: FitFunction) -> Self:
        fit(cnn := Cnn.prepare(self.config, data), data)
        return replace(self, tables=cnn.tables, weights=cnn.weights())

    def refit(self, holdout: Holdout, history: History) -> Self:
        return self.trained(holdout.past, holdout.training.fit)

    def candidates(self, query: Query) -> Votes:
        return {"likeliest": lambda: query.once(self._scores).likeliest(query.allowed, self.favourites)}

    def features(self, query: Query, pairs: Pairs) -> Features:
        return query.once(self._scores).features(query, pairs)

    @cached_property
    def _model(self) -> Cnn:
        return Cnn.restore(self.config, self.tables, self.weights)

    def _scores(self, query: Query) -> ClassScores:
        with torch.no_grad():
            return ClassScores(self.tables.landmarks, self._model(self._model.encode(query.posts)).numpy())
