"""What the neural text classifiers share: a vocabulary, and hiding some words from training."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
import torch
from torch import Tensor

from geocnn.config import Config
from geocnn.data.dataset import Dataset
from geocnn.kernels.ragged import Ragged
from geocnn.models.base import Batch, FitFunction, Model, landmarks_with_posts
from geocnn.models.layers.noise import random_mask
from geocnn.models.layers.projection_table import ProjectionTable
from geocnn.text.tokens import tokenize
from geocnn.text.vocabulary import Vocabulary, stand_ins


@dataclass(frozen=True)
class WordTables:
    landmarks: np.ndarray
    vocabulary: Vocabulary


class WordModel(Model):
    """A classifier that reads a post's text as rows of a table of words."""

    Tables: ClassVar[type] = WordTables

    @classmethod
    def prepare(cls, config: Config, data: Dataset) -> Self:
        vocabulary = Vocabulary.of(tokenize(data.labelled["text"]), config.min_count)
        return cls(config, WordTables(landmarks_with_posts(data), vocabulary))

    def encode(self, posts: pl.DataFrame) -> Batch:
        return {"text": self.words(posts["text"])}

    def words(self, texts: pl.Series) -> Ragged:
        """The vocabulary's rows for the first `max_tokens` of each text."""
        return self.tables.vocabulary.encode(tokenize(texts)).head(self.config.max_tokens)

    def rows_of(self, name: str, posts: Ragged, project: Callable[[np.ndarray], Tensor]) -> tuple[Any, Ragged]:
        """A table with what `project` gives for each of the posts' words, and the posts as rows of it."""
        if not torch.is_grad_enabled():
            return self.derived(name, lambda: ProjectionTable(project, len(self.tables.vocabulary))).of(posts)
        words, rows = np.unique(posts.values, return_inverse=True)
        return project(words), posts.with_values(rows.astype(np.int32))

    def examples(self, data: Dataset, fit: FitFunction) -> Batch:
        tokens = tokenize(data.labelled["text"])
        return super().examples(data, fit) | {
            "stand_ins": tokens.keys.with_values(stand_ins(tokens)).head(self.config.max_tokens)
        }

    def text(self, batch: Batch) -> Ragged:
        """The batch's words. Training hides some, or it would never meet an unknown one."""
        text = batch["text"]
        if not self.training:
            return text
        return text.with_values(
            np.where(random_mask(self.config.word_dropout, len(text.values)), batch["stand_ins"].values, text.values)
        )
