"""Rahimi et al. (2017): a bag of words through one hidden layer."""

import numpy as np
import torch
from torch import Tensor, nn

from geocnn.config import Config
from geocnn.models.base import Batch
from geocnn.models.layers.noise import Dropout
from geocnn.models.layers.words import WordModel, WordTables


class BagOfWordsMlp(WordModel):
    def __init__(self, config: Config, tables: WordTables) -> None:
        super().__init__(config, tables)
        # A bag of words times a matrix is the sum of those words' rows.
        self.hidden = nn.EmbeddingBag(len(tables.vocabulary), config.hidden, mode="sum", sparse=True)
        nn.init.normal_(self.hidden.weight, std=0.01)
        self.bias = nn.Parameter(torch.zeros(config.hidden))
        self.dropout = Dropout(config.dropout)
        self.output = nn.Linear(config.hidden, len(tables.landmarks))

    def forward(self, batch: Batch) -> Tensor:
        posts = self.text(batch)
        summed = self.hidden(self.tensor(posts.values), self.tensor(posts.offsets[:-1]))
        norm = self.tensor(np.sqrt(posts.lengths.clip(1), dtype=np.float32))[:, None]
        return self.output(self.dropout(torch.relu(summed / norm + self.bias)))


MODEL = BagOfWordsMlp
