"""Modules of kinds that the trainer was not written for. Each takes a table's rows."""

import torch
from torch import nn


class AsImage(nn.Module):
    """Spreads a row over a 3 x 32 x 32 image for one of torchvision's networks."""

    def __init__(self, in_features, network):
        super().__init__()
        self.spread, self.network = nn.Linear(in_features, 3 * 32 * 32), network

    def forward(self, x):
        return self.network(self.spread(x).view(-1, 3, 32, 32))


class Recurrent(nn.Module):
    def __init__(self, out_features, cell, **options):
        super().__init__()
        self.rnn = getattr(nn, cell)(1, 8, batch_first=True, **options)
        self.head = nn.LazyLinear(out_features)

    def forward(self, x):
        return self.head(self.rnn(x[..., None])[0][:, -1])


class Transformer(nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.tokens, self.head = nn.Parameter(torch.randn(in_features, 8)), nn.Linear(8, out_features)
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True), 2)

    def forward(self, x):
        return self.head(self.encoder(x[..., None] * self.tokens).mean(1))


class Attention(nn.Module):
    """Returns its attention weights too."""

    def __init__(self, in_features, out_features):
        super().__init__()
        self.tokens, self.head = nn.Parameter(torch.randn(in_features, 8)), nn.Linear(8, out_features)
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)

    def forward(self, x):
        tokens = x[..., None] * self.tokens
        attended, weights = self.attention(tokens, tokens, tokens)
        return self.head(attended.mean(1)), weights


class Widths(nn.Sequential):
    def __init__(self, in_features, out_features, hidden):
        sizes = (in_features,) + hidden + (out_features,)  # noqa: RUF005
        super().__init__(*map(nn.Linear, sizes, sizes[1:]))


class AnnotatedWidths(Widths):
    def __init__(self, in_features, out_features, hidden: tuple[int, ...]):
        super().__init__(in_features, out_features, hidden)


class LightningLike(nn.Linear):
    def training_step(self, batch): ...

    def configure_optimizers(self): ...


def compute_penalized_loss(output, targets):
    logits, attention_weights = output
    return nn.functional.cross_entropy(logits, targets) + attention_weights.square().mean()


class ScaledLoss(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, output, targets):
        return (self.scale * output - targets).square().mean()


class CountingLoss:
    calls = 0

    def __call__(self, output, targets):
        self.calls += 1
        return (output - targets).square().mean() / self.calls


class Positive(nn.Linear):
    def forward(self, x):
        return nn.functional.softplus(super().forward(x))


class SignDescent(torch.optim.Optimizer):
    """In the old style, which assigns to `data`."""

    def __init__(self, parameters, lr):
        super().__init__(parameters, {"lr": lr})

    def step(self):
        for parameter in self.param_groups[0]["params"]:
            parameter.data = parameter.data - self.param_groups[0]["lr"] * parameter.grad.sign()


class OffsetFromGlobal(nn.Linear):
    """Only a full batch sets the offset, and only in the process that trains."""

    offset = 0.0

    def forward(self, x):
        if self.training and len(x) > 8:
            OffsetFromGlobal.offset = 1.0
        return super().forward(x) + OffsetFromGlobal.offset
