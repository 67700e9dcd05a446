"""Slow and obvious versions of the fast paths. Tests prove them equal, and benchmarks time them."""

import re
import unicodedata

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import nn
from torch.nn.functional import one_hot

from geocnn.kernels.nearest import FAR_M
from geocnn.kernels.sparse import Sparse
from geocnn.text.normalize import DIGIT, FLAG, LETTER, MARK, MAX_CHARACTERS, SPACE, UNSPACED, kind_of, normal_form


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
        self.one_hot = fast.tables.one_hot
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
        device = self.output.weight.device
        features = [
            pooled(layers, self.embedding(padded(batch[name], self.length).to(device)))
            for name, layers in self.branches.items()
        ]
        features += [
            self.one_hot * one_hot(torch.from_numpy(batch[name]).to(device).long(), size).float()
            for name, size in self.one_hots.items()
        ]
        return self.output(self.dropout(torch.cat(features, dim=1)))


def plain_tokens(text):
    """The tokeniser as one regular expression."""
    text = "".join(map(normal_form, text[:MAX_CHARACTERS]))
    space, flag, unspaced, mark, letter = (
        "[\\ud800"
        + "".join(re.escape(character) for character in sorted(set(text)) if kind_of(character) in kinds)
        + "]"
        for kinds in ([SPACE], [FLAG], [UNSPACED], [MARK], [LETTER, DIGIT])
    )
    inside = f"(?:{letter}|{mark})"
    word = f"{letter}(?:(?!n't|https?://){inside})*"
    rules = [
        r"(?P<link>(?:https?://|www\.|pic\.twitter\.com/)[!-~]*)",
        r"[0-9]+(?:[.,:][0-9]+)+|n't|<3|[!?.]+",
        f"@{word}(?:[.@]{word})*|@{unspaced}(?:{unspaced}|{inside})*|#?{word}",
        f"'(?:s|m|d|re|ve|ll)(?!(?!n't|https?://){inside})",
        f"[:;=]['-]?(?:[)(|]+|[dp/](?!{inside}))",
        f"(?:{flag}{flag}|(?!{space}).){mark}*",
    ]
    found = re.finditer("|".join(rules), text)
    return ["<url>" if token["link"] else unicodedata.normalize("NFC", token[0]) for token in found]


class PlainVit:
    """VIT's scores for one unseen post: a vector along each path, and a k-d tree for each distance."""

    def __init__(self, fast):
        self.fast, self.graph = fast, fast.tables.graph
        self.links = {name: link.scipy() for name, link in self.graph.links.items()}

    def scores(self, post):
        start, config, scores = self.fast.encode(post)["start"], self.fast.config, self.fast.tie_break.copy()
        for feature, weight in zip(self.fast.tables.features, self.fast.tables.weights, strict=True):
            row = (
                start.words
                if feature.path == ("tip_word",)
                else Sparse.one_hot(start.user, len(self.graph.nodes["user"]))
            ).scipy()
            for step in feature.path:
                row = row @ self.links[step]
            if not feature.is_distance:
                scores += weight * np.log1p(row.toarray()[0])
            else:
                metres = KDTree(self.graph.spot_xyz[row.indices]).query(self.graph.venue_xyz)[0] if row.nnz else FAR_M
                scores -= weight * np.log(np.minimum(metres, FAR_M) + config.geo_epsilon)
        return scores
