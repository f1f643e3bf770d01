"""A multilayer perceptron: embeddings, then equal layers with ReLU and dropout."""

from typing import TYPE_CHECKING

from pydantic import Field

from sweeps.family import Schema
from sweeps.train.network import EmbeddingHyperparameters, NetworkFamily, verified_by_tests

if TYPE_CHECKING:
    from torch import nn


class MLPHyperparameters(EmbeddingHyperparameters):
    width: int = Field(128, ge=1)
    depth: int = Field(2, ge=1)


class MLP(NetworkFamily[MLPHyperparameters]):
    hyperparameters = MLPHyperparameters
    per_member = NetworkFamily.per_member | {"dropout"}

    @verified_by_tests
    def build(self, params: MLPHyperparameters, schema: Schema) -> "nn.Module":
        from torch import nn

        from sweeps.train.embeddings import Embeddings

        embeddings, layers = Embeddings(schema, params.bins, params.embedding), list[nn.Module]()
        for inputs in [embeddings.width] + [params.width] * (params.depth - 1):
            layers += [nn.Linear(inputs, params.width), nn.ReLU(), nn.Dropout(params.dropout)]
        return nn.Sequential(embeddings, *layers, nn.Linear(params.width, schema.outputs))
