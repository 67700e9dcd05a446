"""Johnson and Zhang (2015): filters applied straight to one-hot words.

A filter times a one-hot word is one of its weights, so the filters are a table of words and no one-hot
tensor is ever built.
"""

import torch
from torch import Tensor, nn

from geocnn.config import Config
from geocnn.models.base import Batch
from geocnn.models.parts.linear import Linear
from geocnn.models.parts.noise import Dropout
from geocnn.models.parts.pooling import max_over_windows
from geocnn.models.parts.words import WordModel, WordTables, distinct


class OneHotCnn(WordModel):
    def __init__(self, config: Config, tables: WordTables) -> None:
        super().__init__(config, tables)
        self.filters = nn.Embedding(len(tables.vocabulary), sum(config.widths) * config.filters, sparse=True)
        nn.init.normal_(self.filters.weight, std=0.01)
        self.bias = nn.Parameter(torch.zeros(len(config.widths) * config.filters))
        self.dropout = Dropout(config.dropout)
        self.output = Linear(len(self.bias), len(tables.landmarks))

    def forward(self, batch: Batch) -> Tensor:
        posts, table = self.text(batch), self.filters.weight.detach()
        if torch.is_grad_enabled():
            words, posts = distinct(posts)
            table = self.filters(self.tensor(words))
        pooled = max_over_windows(
            table.unflatten(1, (-1, self.config.filters)), posts, self.config.widths, self.config.max_tokens
        )
        return self.output(self.dropout(torch.relu(pooled + self.bias)))


MODEL = OneHotCnn
