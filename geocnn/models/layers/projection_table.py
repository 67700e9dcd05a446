"""The table that pooling reads when predicting: [word, slot, filter], `Int16Table` or, on a GPU, float16."""

from collections.abc import Callable
from threading import Lock

import numpy as np
from torch import Tensor

from geocnn.kernels.int16_table import Int16Table
from geocnn.kernels.ragged import Ragged

BLOCK = 32  # words that are worked out together, which takes little longer than one


class ProjectionTable:
    """`project` gives the rows of some words. On a CPU, they are worked out when a word first comes up."""

    def __init__(self, project: Callable[[np.ndarray], Tensor], words: int) -> None:
        self._project, self._lock, self._count = project, Lock(), 0
        self._rows = np.full(words, -1, np.int32)
        sample = project(np.arange(1))
        self._table = Int16Table.zeros(words, *sample.shape[1:]) if sample.is_cpu else project(np.arange(words)).half()

    def of(self, posts: Ragged) -> tuple[Int16Table | Tensor, Ragged]:
        """The table, and the posts as rows of it."""
        if isinstance(self._table, Tensor):
            return self._table, posts
        rows = self._rows.take(posts.values)
        if rows.min(initial=0) < 0:
            with self._lock:
                block = np.unique(posts.values[rows < 0] // BLOCK)[:, None] * BLOCK + np.arange(BLOCK)
                missed = block[block < len(self._rows)]
                new = missed[self._rows[missed] < 0]  # another thread may have been quicker
                self._table.put(self._count, self._project(new).numpy())
                self._rows[new], self._count = self._count + np.arange(len(new)), self._count + len(new)
            rows = self._rows.take(posts.values)
        return self._table, posts.with_values(rows)
