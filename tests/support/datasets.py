"""Datasets, collate functions and modules for them, some with the mistakes that users make."""

from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence, pad_sequence


class Walks:
    """Sequences of unequal length, which lie above zero for class 1. `fault` names a mistake."""

    def __init__(self, fault=None, seed=0):
        generator = torch.Generator().manual_seed(seed)
        self.fault, self.ids = fault, [f"walk-{index}" for index in range(60)]
        self.labels = [int(index % 3 == 2) for index in range(60)]
        self.item_labels = list(self.labels)
        lengths = torch.randint(2, 9, (60,), generator=generator).tolist()
        self.walks = [
            0.3 * torch.randn(length, 1, generator=generator) + 2 * label - 1
            for length, label in zip(lengths, self.labels, strict=True)
        ]
        if fault == "stale_labels":
            self.labels[2::3] = [2] * 20
        if fault == "named_labels":
            self.labels = [("low", "high")[label] for label in self.labels]
        if fault == "shuffled_names":
            self.labels = [("low", "high")[index % 2] for index in range(60)]
        if fault == "unlabelled":
            self.classes, self.labels[0] = ["low", "high"], -1
        if fault == "unsorted_classes":
            self.classes = ["low", "high"]
        if fault == "unseeded":
            self.walks = [torch.randn_like(walk) for walk in self.walks]

    def __len__(self):
        return len(self.walks)

    def __getitem__(self, index):
        walk, label = self.walks[index], self.item_labels[index]
        if self.fault == "noise_in_one_class" and label:
            walk = walk + torch.randn_like(walk)
        if self.fault == "normalizes_in_place":
            walk.mul_(0.5)
        return walk if self.fault == "bare_items" else (walk, label)


class Files:
    """A directory with a .npy file for each item, whose names are those of any other such directory."""

    def __init__(self, root):
        self.files = sorted(Path(root).glob("*.npy"))
        self.ids, self.labels = [file.name for file in self.files], [int(file.stem) % 2 for file in self.files]

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        return np.load(self.files[index]), self.labels[index]


def pad(items, sorts=False, converts_labels=False, drops=False, merges_labels=False, noise=0):
    is_labelled = isinstance(items[0], tuple)
    items = items if is_labelled else [(item, 0) for item in items]
    items = sorted(items, key=lambda item: -len(item[0])) if sorts else items
    walks, labels = zip(*items[drops and len(items) > 1 :], strict=True)
    labels = torch.eye(2)[list(labels)] if converts_labels else torch.tensor(labels)
    labels, walks = labels * (not merges_labels), [walk + noise * torch.randn(()) for walk in walks]
    inputs = pad_sequence(walks, batch_first=True), torch.tensor(list(map(len, walks)))
    return (inputs, labels) if is_labelled else (inputs,)


def pack(items):
    walks, labels = zip(*sorted(items, key=lambda item: -len(item[0])), strict=True)
    return pack_sequence(walks), labels


def tokenize(items):
    (walks, _), labels = pad(items)
    return (walks[..., 0] > 0).long(), labels


def negate_in_place(walk):
    return walk.neg_()


class MeanOfPair(nn.Linear):
    """Takes one argument, a tuple."""

    def __init__(self, out_features):
        super().__init__(1, out_features)

    def forward(self, pair):
        walks, lengths = pair
        return super().forward(walks.sum(1) / lengths[:, None])


class PackedReader(nn.Module):
    def __init__(self, out_features):
        super().__init__()
        self.rnn, self.head = nn.GRU(1, 4), nn.Linear(4, out_features)

    def forward(self, packed):
        return self.head(self.rnn(packed)[1][-1])


class TokenConvolution(nn.Module):
    def __init__(self, out_features):
        super().__init__()
        self.embedding, self.convolution = nn.Embedding(2, 4), nn.Conv1d(4, out_features, 1)

    def forward(self, tokens):
        return self.convolution(self.embedding(tokens).mT).amax(2)
