"""What every model provides."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from geocnn.config import Config
from geocnn.data.dataset import Dataset
from geocnn.data.discs import Discs
from geocnn.data.towns import Towns
from geocnn.data.user_terms import UserTerms
from geocnn.errors import InputError
from geocnn.kernels.ragged import Ragged, offsets_of

Batch = dict[str, Any]  # arrays, plain or ragged, with one row a post
Derived = TypeVar("Derived")


def take(batch: Batch, rows: np.ndarray | slice) -> Batch:
    """Some rows of each array."""
    return {name: values[rows] for name, values in batch.items()}


def concatenated(parts: Iterable[Batch]) -> Batch:
    """Batches as one. They may be made one by one: each array grows in place, so memory does not double."""
    buffers, kinds, rows = defaultdict[str, bytearray](bytearray), dict[str, np.ndarray](), Counter[str]()
    lengths = defaultdict[str, list[np.ndarray]](list)  # of the ragged ones
    for part in parts:
        for name, values in part.items():
            if isinstance(values, Ragged):
                lengths[name].append(values.lengths)
                values = values.values
            kind = kinds.setdefault(name, values[:0].copy())  # the first part's type and shape
            buffers[name] += np.ascontiguousarray(values, kind.dtype).data
            rows[name] += len(values)
    whole: Batch = {
        name: np.frombuffer(buffers[name], kind.dtype).reshape(rows[name], *kind.shape[1:])
        for name, kind in kinds.items()
    }
    return whole | {name: Ragged(whole[name], offsets_of(np.concatenate(each))) for name, each in lengths.items()}


class Model(nn.Module, ABC):
    """Scores candidate landmarks for posts.

    A model learns in two steps. `prepare` counts what can be counted into `tables`, a dataclass of
    arrays. The training harness then fits its torch parameters, if it has any. A run folder holds both.
    """

    Tables: ClassVar[type]
    chunk_size = 8192  # posts that one thread takes at a time
    batch_posts = 2048  # of those, that go through its layers at a time
    knows_elsewhere = False  # whether ELSEWHERE is among its candidates
    needs_posts = True  # if not, it can be trained on a list alone
    is_calibrated_already = False  # by its training, so that a few val rows should hardly move it
    reads_extra = False  # whether it can learn from the columns of `--extra`
    reads_context = False  # whether other rows of an input can count as evidence
    shares_work_by_user = False  # whether it is quicker when the posts of a user come together
    ranks_spots = False  # whether it takes cells by the thousand, and beside a list
    regions: Discs | None = None  # see `off_list`
    towns: Towns | None = None  # those of its region, if it has looked them up

    def __init__(self, config: Config, tables: Any) -> None:
        super().__init__()
        self.config, self.tables = config, tables
        self.anchor = nn.Buffer(torch.empty(0), persistent=False)  # moves with the model, and so tells its device
        self._derived: dict[tuple[str, torch.device], Any] = {}
        self.register_load_state_dict_post_hook(_forget_derived)

    @classmethod
    def restore(cls, config: Config, tables: Any, weights: dict[str, np.ndarray]) -> Self:
        """The model whose `weights()` these are, ready to predict."""
        model = cls(config, tables)
        model.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
        return model.eval()

    def weights(self) -> dict[str, np.ndarray]:
        return {name: weight.cpu().numpy() for name, weight in self.state_dict().items()}

    @classmethod
    @abstractmethod
    def prepare(cls, config: Config, data: Dataset) -> Self:
        """A model that is ready for the harness. `data` has the train rows and no others."""

    @abstractmethod
    def encode(self, posts: pl.DataFrame) -> Batch:
        """Canonical posts as arrays."""

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """A logit for each post and candidate."""

    def candidates(self, batch: Batch) -> np.ndarray:
        """The landmark behind each logit: one row for all posts, or one for each."""
        return self.tables.landmarks[None]

    def examples(self, data: Dataset, fit: "FitFunction") -> Batch:
        """What the harness trains on: encoded posts, with the right logit of each as `target`."""
        posts = data.labelled
        return self.encode(posts) | {"target": np.searchsorted(self.tables.landmarks, posts["landmark"].to_numpy())}

    def loss(self, batch: Batch) -> Tensor:
        """What training minimises on a batch of `examples`."""
        return cross_entropy(self(batch), self.tensor(batch["target"]), label_smoothing=self.config.label_smoothing)

    def encode_within(self, posts: pl.DataFrame, allowed: np.ndarray) -> Batch:
        """For a model that picks its own candidates, and should pick them among the `allowed` landmarks."""
        return self.encode(posts)

    def knows_users(self, posts: pl.DataFrame) -> np.ndarray:
        """[post]: whether the model has other visits of its user. One that keeps no users takes all for strangers."""
        return np.zeros(posts.height, bool)

    def complete(
        self, candidates: np.ndarray, probabilities: np.ndarray, top: int, allowed: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For a model with REST: its candidates and probabilities, with `top` unlisted landmarks in REST's place."""
        raise NotImplementedError

    def encode_to_locate(self, posts: pl.DataFrame) -> Batch:
        """For a model that needs more for `off_list` than for its logits."""
        return self.encode(posts)

    def off_list(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """For a model with `regions`: where each post is if at none of its candidates, as discs and their shares."""
        raise NotImplementedError

    def digest(self, posts: pl.DataFrame) -> dict[str, UserTerms]:
        """For a model that `reads_context`: what it keeps of the texts of an input's posts."""
        raise NotImplementedError

    def with_context(self, rows: Dataset, terms: dict[str, UserTerms], is_past: bool) -> Self:
        """The model with an input's labelled `rows` and digest as evidence; if `is_past`, for later posts only."""
        raise NotImplementedError

    def updated(self, data: Dataset) -> Self:
        """The model with more history or landmarks, and no more training."""
        raise InputError(f"a {self.config.model} model learns only by training; vit and fusion runs can be updated")

    def appendix(self, train: Dataset, test: Dataset) -> list[dict[str, Any]]:
        """Rows of a table of the model's own, shown below the scores. Each starts with its name."""
        return []

    @property
    def device(self) -> torch.device:
        return self.anchor.device

    def tensor(self, array: np.ndarray) -> Tensor:
        """The array on the model's device."""
        return torch.from_numpy(array).to(self.device, non_blocking=True)

    def derived(self, name: str, make: Callable[[], Derived]) -> Derived:
        """Something worked out from the weights, which predicting keeps until they may have changed."""
        if self.training or torch.is_grad_enabled():
            return make()
        key = name, self.device
        return self._derived[key] if key in self._derived else self._derived.setdefault(key, make())

    def train(self, mode: bool = True) -> Self:
        self._derived.clear()
        return super().train(mode)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_derived": {}}


def _forget_derived(model: Model, _: object) -> None:
    model.train(model.training)


FitFunction = Callable[[Model, Dataset], object]  # the harness, for a model that has other models as parts


def landmarks_with_posts(data: Dataset) -> np.ndarray:
    """The classes of a softmax, which cannot name a landmark that it has never seen."""
    return np.unique(data.labelled["landmark"].to_numpy())
