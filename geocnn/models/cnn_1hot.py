"""Johnson and Zhang (2015): filters applied straight to one-hot words.

A filter times a one-hot word is one of its weights, so the filters are a table of words and no one-hot
tensor is ever built.
"""

import numpy as np
import torch
from torch import Tensor, nn

from geocnn.config import Config
from geocnn.models.base import Batch
from geocnn.models.layers.noise import Dropout
from geocnn.models.layers.pooling import pooled_features
from geocnn.models.layers.words import WordModel, WordTables


class OneHotCnn(WordModel):
    def __init__(self, config: Config, tables: WordTables) -> None:
        super().__init__(config, tables)
        self.filters = nn.Embedding(len(tables.vocabulary), sum(config.widths) * config.filters, sparse=True)
        nn.init.normal_(self.filters.weight, std=0.01)
        self.bias = nn.Parameter(torch.zeros(len(config.widths) * config.filters))
        self.dropout = Dropout(config.dropout)
        self.output = nn.Linear(len(self.bias), len(tables.landmarks))

    def forward(self, batch: Batch) -> Tensor:
        table, posts = self.rows_of("text", self.text(batch), self._parts)
        pooled = pooled_features(table, posts, self.config.widths, self.config.max_tokens, self.bias)
        return self.output(self.dropout(pooled))

    def _parts(self, words: np.ndarray) -> Tensor:
        return self.filters(self.tensor(words)).unflatten(1, (-1, self.config.filters))


MODEL = OneHotCnn
