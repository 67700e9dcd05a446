"""A matrix product through oneDNN, which on AMD processors is twice as fast as torch's default."""

import torch
from torch import Tensor, nn

SMALLEST = 1 << 14  # input numbers, below which oneDNN takes longer to start than it saves
AVAILABLE = torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def linear(features: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if AVAILABLE and features.is_cpu and not torch.is_grad_enabled() and features.numel() >= SMALLEST:
        return torch.ops.mkldnn._linear_pointwise(features, weight.contiguous(), bias, "none", [], "")
    return nn.functional.linear(features, weight, bias)


class Linear(nn.Linear):
    def forward(self, features: Tensor) -> Tensor:
        return linear(features, self.weight, self.bias)
