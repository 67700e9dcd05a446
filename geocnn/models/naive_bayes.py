"""Multinomial naive Bayes over word n-grams.

log P(gram | landmark) = log(1 + count / smoothing) + log(smoothing / total). The first term is zero
wherever the count is, so the weights stay sparse; scikit-learn's would take gigabytes for a city's 3-grams.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
import torch
from torch import Tensor

from geocnn.config import Config
from geocnn.data.dataset import Dataset
from geocnn.kernels.hashing import KeyIndex, distinct_in_rows
from geocnn.kernels.ragged import Ragged
from geocnn.kernels.sparse import Sparse
from geocnn.models.base import Batch, Model
from geocnn.text.ngrams import word_ngrams
from geocnn.text.tokens import tokenize


@dataclass(frozen=True)
class Counts:
    landmarks: np.ndarray
    grams: KeyIndex
    seen: Sparse  # [gram, landmark]: the first term above
    unseen: np.ndarray  # [landmark]: the second
    prior: np.ndarray


def _counts(keys: Ragged, grams: KeyIndex) -> Sparse:
    return Sparse.counting(keys.with_values(grams.find(keys.values)), len(grams))


class NaiveBayes(Model):
    Tables = Counts

    @classmethod
    def prepare(cls, config: Config, data: Dataset) -> Self:
        posts = data.labelled
        landmarks, labels, sizes = np.unique(posts["landmark"].to_numpy(), return_inverse=True, return_counts=True)
        keys = word_ngrams(tokenize(posts["text"]).keys, config.ngrams)
        grams = KeyIndex.of(distinct_in_rows(keys), config.min_count)
        counts = _counts(Ragged.grouped(keys.values, labels[keys.rows], len(landmarks)), grams).scipy()
        unseen = np.log(config.smoothing / (counts.sum(axis=1) + config.smoothing * max(1, len(grams))))
        seen = Sparse.of((counts.T / config.smoothing).log1p())
        return cls(
            config,
            Counts(
                landmarks,
                grams,
                seen,
                unseen.astype(np.float32),
                np.log(sizes / sizes.sum(), dtype=np.float32),
            ),
        )

    def encode(self, posts: pl.DataFrame) -> Batch:
        return {"grams": _counts(word_ngrams(tokenize(posts["text"]).keys, self.config.ngrams), self.tables.grams)}

    def forward(self, batch: Batch) -> Tensor:
        grams, tables = batch["grams"], self.tables
        known = grams.columns.lengths.astype(np.float32)[:, None]
        return torch.from_numpy(grams.dense_product(tables.seen) + known * tables.unseen + tables.prior)


MODEL = NaiveBayes
