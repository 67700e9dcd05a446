"""Logits to probabilities that match how often a model's answers were right."""

from dataclasses import dataclass

import torch
from torch import Tensor

from geocnn.config import DEPTH
from geocnn.kernels.top_k import top_columns


@dataclass(frozen=True)
class Calibration:
    """It keeps the order of the answers."""

    temperature: float = 1.0  # divides the logits
    lead: float = 0.0  # weighs the first answers by rank ** -lead, for a model whose order is surer than its scores
    depth: int = DEPTH  # answers that `lead` weighs

    def softmax(self, logits: Tensor) -> Tensor:
        """Probabilities [post, candidate], from logits of that shape."""
        scaled = logits / self.temperature
        if self.lead:
            depth = min(self.depth, logits.shape[1])
            first = (
                torch.from_numpy(top_columns(logits.numpy(), depth)).long() if logits.is_cpu else logits.topk(depth)[1]
            )
            leads = self.lead * (self.depth / torch.arange(1, depth + 1).to(scaled)).log()
            scaled.scatter_add_(1, first.clamp(0), leads * (first >= 0))
        return torch.softmax(scaled, dim=1)
