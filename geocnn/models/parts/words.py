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
from geocnn.features.ragged import Ragged
from geocnn.features.tokens import tokenize
from geocnn.features.vocabulary import Vocabulary, stand_ins
from geocnn.models.base import Batch, Model, Teach, landmarks_with_posts
from geocnn.models.parts.folded import Folded
from geocnn.models.parts.noise import chance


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
        return self.tables.vocabulary.encode(tokenize(texts)).head(self.config.max_tokens)

    def rows_of(self, name: str, posts: Ragged, project: Callable[[np.ndarray], Tensor]) -> tuple[Any, Ragged]:
        """A table with what `project` gives for each of the posts' words, and the posts as rows of it."""
        if not torch.is_grad_enabled():
            return self.derived(name, lambda: Folded(project, len(self.tables.vocabulary))).of(posts)
        words, rows = np.unique(posts.values, return_inverse=True)
        return project(words), posts.holding(rows.astype(np.int32))

    def examples(self, data: Dataset, teach: Teach) -> Batch:
        tokens = tokenize(data.labelled["text"])
        return super().examples(data, teach) | {
            "stand_ins": tokens.keys.holding(stand_ins(tokens)).head(self.config.max_tokens)
        }

    def text(self, batch: Batch) -> Ragged:
        """The batch's words. Training hides some, or it would never meet an unknown one."""
        text = batch["text"]
        if not self.training:
            return text
        return text.holding(
            np.where(chance(self.config.word_dropout, len(text.values)), batch["stand_ins"].values, text.values)
        )
