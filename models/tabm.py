"""TabM in its "mini" form: an ensemble of perceptrons that share their layers, and differ in their inputs and heads."""

from typing import TYPE_CHECKING

from pydantic import Field

from sweeps.family import Schema
from sweeps.train.network import EmbeddingHyperparameters, NetworkFamily, verified_by_tests

if TYPE_CHECKING:
    from torch import nn


class TabMHyperparameters(EmbeddingHyperparameters):
    width: int = Field(64, ge=1)
    depth: int = Field(2, ge=1)
    k: int = Field(8, ge=1)  # members of the ensemble


class TabM(NetworkFamily[TabMHyperparameters]):
    hyperparameters = TabMHyperparameters
    per_member = NetworkFamily.per_member | {"dropout"}

    @verified_by_tests
    def build(self, params: TabMHyperparameters, schema: Schema) -> "nn.Module":
        import torch
        from torch import Tensor, nn

        from sweeps.train.embeddings import Embeddings

        class Scaled(nn.Linear):
            """Scales its weights for each member, which is far less work than scaling a batch's inputs."""

            replayable = True

            def for_each(self, x: Tensor, scales: Tensor) -> Tensor:
                weights = (scales.mT[:, :, None] * self.weight.mT[:, None]).flatten(1)
                return (x @ weights).view(-1, params.width) + self.bias

        class Ensemble(nn.Module):
            replayable = True

            def __init__(self) -> None:
                super().__init__()
                self.embeddings, self.shared = Embeddings(schema, params.bins, params.embedding), nn.Sequential()
                # Random signs make the members differ from the first step.
                self.scales = nn.Parameter(torch.randn(params.k, self.embeddings.width).sign())
                for kind, inputs in [(Scaled, self.embeddings.width)] + [(nn.Linear, params.width)] * (
                    params.depth - 1
                ):
                    self.shared.extend([kind(inputs, params.width), nn.ReLU(), nn.Dropout(params.dropout)])
                bound = params.width**-0.5
                self.heads = nn.Parameter(torch.empty(params.k, params.width, schema.outputs).uniform_(-bound, bound))
                self.biases = nn.Parameter(torch.zeros(params.k, 1, schema.outputs))

            def forward(self, x: Tensor) -> Tensor:
                first, *rest = self.shared
                assert isinstance(first, Scaled)
                hidden = first.for_each(self.embeddings(x), self.scales)
                for layer in rest:
                    hidden = layer(hidden)
                outputs: Tensor = hidden.view(len(x), params.k, -1).transpose(0, 1) @ self.heads + self.biases
                return outputs.transpose(0, 1)

        return Ensemble()
