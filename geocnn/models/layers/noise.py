"""Randomness for training. All of it is drawn from torch's seed, so that one seed decides a run."""

import numpy as np
import torch
from torch import Tensor, nn


def random_mask(share: float, *shape: int) -> np.ndarray:
    """True for about `share` of the places."""
    random = np.random.default_rng(int(torch.randint(2**62, ())))
    return random.integers(2**16, size=shape, dtype=np.uint16) < round(share * 2**16)


class Dropout(nn.Dropout):
    """On a CPU, numpy draws the mask much sooner than torch."""

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            return features
        if not features.is_cpu:
            return super().forward(features)
        return features * torch.from_numpy(~random_mask(self.p, *features.shape) * np.float32(1 / (1 - self.p)))
