"""Modules and datasets as users write them, with nothing of ours in them."""

from pathlib import Path

import numpy as np
import psutil
import torch
from sklearn.preprocessing import StandardScaler
from torch import nn


class Plain(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.frozen = nn.Linear(inputs, 8).requires_grad_(False)
        self.norm, self.head = nn.BatchNorm1d(8), nn.LazyLinear(outputs)

    def forward(self, x):
        return self.head(self.norm(self.frozen(x)).tanh())


class Branching(Plain):
    def forward(self, x):
        return super().forward(x if x.mean().item() > 0 else -x)


class Recurrent(nn.Module):
    def __init__(self, out_features, dropout=0.0):
        super().__init__()
        self.lstm, self.drop, self.head = (
            nn.LSTM(1, 8, batch_first=True),
            nn.Dropout(dropout),
            nn.Linear(8, out_features),
        )

    def forward(self, x, lengths=None):
        states = self.lstm(x[..., None])[0]
        return self.head(self.drop(states[:, -1] if lengths is None else states[torch.arange(len(x)), lengths - 1]))


class Projecting(nn.Module):
    def __init__(self, in_features, out_features, momentum, **options):
        super().__init__()
        self.projection = torch.randn(in_features, 8) + float(np.random.normal())
        self.norm, self.head = nn.BatchNorm1d(8, momentum=momentum), nn.Linear(8, out_features)

    def forward(self, x):
        return self.head(self.norm(x @ self.projection))


class KeepsSeries(StandardScaler):
    def fit(self, x, y=None):
        self.medians_ = x.median()
        return super().fit(x)


class Sequences:
    """Of unequal lengths, without ids. The label is whether they lie above zero."""

    def __init__(self, path):
        self.items = [[float(cell) for cell in line.split()] for line in Path(path).read_text().splitlines()]

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return torch.tensor(self.items[index]), int(sum(self.items[index]) > 0)


def pad(items):
    sequences, labels = zip(*items, strict=True)
    return nn.utils.rnn.pad_sequence(sequences, batch_first=True), torch.tensor(list(map(len, sequences))), labels


class Large:
    """2 GiB of images. Each read is noted in the file at `path`, with the reader's memory."""

    def __init__(self, path):
        self.path, self.ids = path, [f"image {number}.png" for number in range(128)]
        self.labels, self.groups = [number % 2 for number in range(128)], [number // 4 for number in range(128)]

    def __len__(self):
        return len(self.ids)

    def __getitem__(self, index):
        with open(self.path, "a") as notes:
            print(index, psutil.Process().pid, psutil.Process().memory_info().rss, file=notes)
        return np.full((1, 2048, 2048), index % 2 + index / 1000, np.float32)


class Corner(nn.Linear):
    def forward(self, x):
        assert (x[:, 0, 0, 1] == -1).sum() == (len(x) if self.training else 0) or len(x) == 2 or not x.any()
        return super().forward(x[:, 0, 0, :1] - 0.5)


def mark(image):
    image[0, 0, 1] = -1
    return image
