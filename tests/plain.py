"""Slow and obvious versions of the fast paths. Tests prove them equal, and benchmarks time them."""

import numpy as np
import torch
from torch import nn
from torch.nn.functional import one_hot


def padded(posts, length):
    """Ragged rows as a matrix, with every word one higher and 0 for padding."""
    matrix = np.zeros((len(posts), length), np.int64)
    matrix[posts.rows, np.arange(len(posts.values)) - posts.offsets[posts.rows]] = posts.values + 1
    return torch.from_numpy(matrix)


def convolutions(weight, bias, widths):
    """nn.Conv1d layers with the weights of [slot, filter, channel]."""
    layers = nn.ModuleList(nn.Conv1d(weight.shape[2], weight.shape[1], width) for width in widths)
    for layer, slots, offsets in zip(layers, weight.split(list(widths)), bias.chunk(len(widths)), strict=True):
        layer.weight.data, layer.bias.data = (
            slots.detach().permute(1, 2, 0).contiguous(),
            offsets.detach().clone(),
        )
    return layers


def pooled(layers, vectors):
    return torch.cat([layer(vectors.transpose(1, 2)).relu().max(dim=2).values for layer in layers], dim=1)


class PlainCnn(nn.Module):
    """Lim et al.'s network as the paper draws it, with the weights of a `Cnn`."""

    def __init__(self, fast):
        super().__init__()
        self.length, self.one_hots = fast.config.max_tokens, fast.one_hots
        vectors = fast.embedding.weight.detach()
        self.embedding = nn.Embedding.from_pretrained(
            torch.cat([torch.zeros_like(vectors[:1]), vectors]), freeze=False, padding_idx=0
        )
        self.branches = nn.ModuleDict(
            {name: convolutions(part.weight, part.bias, part.widths) for name, part in fast.convolutions.items()}
        )
        self.dropout, self.output = (
            nn.Dropout(fast.config.dropout),
            nn.Linear(*reversed(fast.output.weight.shape)),
        )
        self.output.load_state_dict(fast.output.state_dict())

    def forward(self, batch):
        features = [
            pooled(layers, self.embedding(padded(batch[name], self.length))) for name, layers in self.branches.items()
        ]
        features += [one_hot(torch.from_numpy(batch[name]), size).float() for name, size in self.one_hots.items()]
        return self.output(self.dropout(torch.cat(features, dim=1)))
