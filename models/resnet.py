"""A residual network for tables: blocks that each add a two-layer correction to a normalised stream."""

from typing import TYPE_CHECKING

from pydantic import Field

from sweeps.family import Schema
from sweeps.train.network import EmbeddingHyperparameters, NetworkFamily, verified_by_tests

if TYPE_CHECKING:
    from torch import nn


class ResNetHyperparameters(EmbeddingHyperparameters):
    width: int = Field(64, ge=1)
    blocks: int = Field(2, ge=1)
    expansion: int = Field(2, ge=1)  # of the width, inside a block
    residual_dropout: float = Field(0.0, ge=0, lt=1)


class ResNet(NetworkFamily[ResNetHyperparameters]):
    hyperparameters = ResNetHyperparameters
    per_member = NetworkFamily.per_member | {"dropout", "residual_dropout"}

    @verified_by_tests
    def build(self, params: ResNetHyperparameters, schema: Schema) -> "nn.Module":
        from torch import Tensor, nn

        from sweeps.train.embeddings import Embeddings

        width, hidden = params.width, params.width * params.expansion

        class Block(nn.Module):
            replayable = True

            def __init__(self) -> None:
                super().__init__()
                # Not BatchNorm, whose statistics would belong to other weights than the averaged ones that predict.
                widen = nn.LayerNorm(width), nn.Linear(width, hidden), nn.ReLU(), nn.Dropout(params.dropout)
                self.layers = nn.Sequential(*widen, nn.Linear(hidden, width), nn.Dropout(params.residual_dropout))

            def forward(self, x: Tensor) -> Tensor:
                return x.add(self.layers(x))

        embeddings = Embeddings(schema, params.bins, params.embedding)
        blocks = [Block() for _ in range(params.blocks)]
        head = nn.LayerNorm(width), nn.ReLU(), nn.Linear(width, schema.outputs)
        return nn.Sequential(embeddings, nn.Linear(embeddings.width, width), *blocks, *head)
