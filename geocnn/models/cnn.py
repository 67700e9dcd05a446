"""Lim et al. (2019): a CNN over a post's text and profile location, with its time, source and media use.

With only the text switched on it is Kim's (2014) classifier: CNN-Rand or CNN-PreW, by its vectors.
"""

from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Self, cast

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, linear

from geocnn.config import Config
from geocnn.data.dataset import Dataset
from geocnn.data.fields import Fields
from geocnn.errors import InputError
from geocnn.kernels.ragged import Ragged
from geocnn.models.base import Batch, landmarks_with_posts
from geocnn.models.layers.convolution import Convolution
from geocnn.models.layers.noise import Dropout, random_mask
from geocnn.models.layers.words import WordModel, WordTables
from geocnn.text.tokens import tokenize
from geocnn.text.vectors import starting_vectors
from geocnn.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class CnnTables(WordTables):
    fields: Fields
    dimensions: int
    one_hot: float = 4  # in place of 1, or these few weights learn too slowly beside hundreds of filters


class Cnn(WordModel):
    Tables = CnnTables

    def __init__(self, config: Config, tables: CnnTables) -> None:
        super().__init__(config, tables)
        branches = [name for name in ("text", "location") if getattr(config, f"use_{name}")]
        self.one_hots = {name: size for name, size in tables.fields.sizes.items() if getattr(config, f"use_{name}")}
        if not branches and not self.one_hots:
            raise InputError("every branch of the CNN is switched off")
        self.embedding = nn.Embedding.from_pretrained(
            torch.empty(len(tables.vocabulary), tables.dimensions), freeze=False, sparse=True
        )
        self.convolutions = nn.ModuleDict({name: Convolution(config, tables.dimensions) for name in branches})
        self.pooled = len(config.widths) * config.filters
        self.dropout = Dropout(config.dropout)
        self.output = nn.Linear(len(branches) * self.pooled + sum(self.one_hots.values()), len(tables.landmarks))

    @classmethod
    def prepare(cls, config: Config, data: Dataset) -> Self:
        posts = data.labelled
        tokens = tokenize(pl.concat([posts["text"], posts["user_location"]]) if config.use_location else posts["text"])
        vocabulary = Vocabulary.of(tokens, config.min_count)
        vectors = starting_vectors(vocabulary.spell(tokens), vocabulary.encode(tokens), config)
        model = cls(
            config,
            CnnTables(landmarks_with_posts(data), vocabulary, Fields.of(posts, data.timezone), vectors.shape[1]),
        )
        model.embedding.weight.data = torch.from_numpy(vectors)
        return model

    def encode(self, posts: pl.DataFrame) -> Batch:
        batch = super().encode(posts)
        if self.config.use_location:
            batch["location"] = self.words(posts["user_location"])
        return batch | self.tables.fields.encode(posts) if self.one_hots else batch

    def forward(self, batch: Batch) -> Tensor:
        """The paper's dropout and softmax layer over the concatenated features, taken one part at a time."""
        if self.training:
            batch = self.with_gaps(batch)
        *weights, of_one_hots = self.derived("output", self._output_parts)
        if self.one_hots:  # a one-hot times a matrix is a column of it
            starts = accumulate(self.one_hots.values(), initial=0)
            columns = self.tensor(
                np.stack([batch[name] + start for name, start in zip(self.one_hots, starts, strict=False)], axis=1)
            )
            kept = self.dropout(torch.ones(columns.shape, device=self.device)) if self.training else None
            logits = embedding_bag(columns, of_one_hots, mode="sum", per_sample_weights=kept).add_(self.output.bias)
        else:
            logits = self.output.bias.repeat(len(batch["text"]), 1)
        for name, weight in zip(self.convolutions, weights, strict=True):
            logits += self._branch(name, batch[name], weight)
        return logits

    def _branch(self, name: str, posts: Ragged, weight: Tensor) -> Tensor:
        """Its part of the logits."""
        if not self.training and len(posts) > 1 and (empty := posts.lengths == 0).sum() > 1:  # one stands for all
            rows = np.append(empty.argmax(), np.flatnonzero(~empty))
            return self._branch(name, posts[rows], weight).index_select(0, self.tensor(np.cumsum(~empty) * ~empty))
        convolution = cast(Convolution, self.convolutions[name])
        pooled = convolution(*self.rows_of(name, posts, partial(convolution.project, self.embedding)))
        return linear(self.dropout(pooled), weight)

    def _output_parts(self) -> list[Tensor]:
        sizes = [self.pooled] * len(self.convolutions) + [sum(self.one_hots.values())]
        *of_branches, of_one_hots = self.output.weight.split(sizes, dim=1)
        return [part.contiguous() for part in (*of_branches, self.tables.one_hot * of_one_hots.T)]

    def with_gaps(self, batch: Batch) -> Batch:
        """Blank some fields, so that "missing" is learned even from posts that have them all."""
        time, source, media, location = ~random_mask(self.config.field_dropout, 4, len(batch["text"]))
        shown = {"hour": time, "weekday": time, "source": source, "media": media}
        gaps = {name: batch[name] * shown[name] for name in self.one_hots}
        if "location" in batch:
            gaps["location"] = batch["location"].where(location[batch["location"].rows])
        return batch | gaps | {"text": self.text(batch)}


MODEL = Cnn
