"""The base of families that are a plain `nn.Module`. It imports torch only where it trains or predicts."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field

from ..family import Context, Family, Features, Fold, Hyperparameters, Learner, Schema, hedged
from ..records import Array, State

if TYPE_CHECKING:
    from torch import Tensor, nn

    from .own_optimiser import ScheduledOptimizer


class NetworkHyperparameters(Hyperparameters):
    optimizer: Literal["adamw", "sgd"] = "adamw"
    schedule: Literal["annealed", "constant"] = "annealed"
    lr: float = Field(4e-3, gt=0)
    weight_decay: float = Field(1e-2, ge=0)
    momentum: float = Field(0.9, ge=0, lt=1)
    batch_size: int = Field(128, ge=1)
    hedge: bool = False  # whether no probability is more certain than the number of training rows can justify


class EmbeddingHyperparameters(NetworkHyperparameters):
    hedge: bool = True
    bins: int = Field(16, ge=0)  # of each number's piecewise-linear embedding
    embedding: int = Field(8, ge=0)  # the size of a category's vector; 0 keeps every category one-hot
    dropout: float = Field(0.1, ge=0, lt=1)


# In a model that hedges, beside its weights. No parameter can have this name.
ROWS = ".rows"


def verified_by_tests[F](build: F) -> F:
    """Marks the `build` of a packaged family. Tests compare it with the plain loop, so workers need not."""
    setattr(build, "is_verified_by_tests", True)  # noqa: B010
    return build


class NetworkFamily[N: NetworkHyperparameters](Family[N]):
    uses_gpu = uses_weights = averages = True
    preload = ("torch",)
    # Hyperparameters that may differ within a pack: the optimiser's, and any that only set an `nn.Dropout`'s rate.
    per_member: ClassVar[set[str]] = {"lr", "weight_decay", "momentum"}

    @abstractmethod
    def build(self, params: N, schema: Schema) -> "nn.Module":
        """A module from [rows, schema.one_hot_width] to [rows, schema.outputs]: logits, or the value. An ensemble gives
        [rows, members, outputs]. Any part of it with a method `learn_from` is first shown the fold's training rows."""

    def embeds(self, params: N) -> bool:
        """Whether the module starts with `Embeddings`, and so takes the codes of categories with many levels."""
        return isinstance(params, EmbeddingHyperparameters) and params.embedding > 0

    def loss(self, params: N) -> "Callable[[Any, Tensor], Tensor] | None":
        """Of a batch's outputs and targets, in place of cross-entropy or squared error."""
        return None

    def has_custom_optimizer(self, params: N) -> bool:
        """Whether `create_optimizer` gives anything but the plain AdamW or SGD, which a stack has its own form of."""
        return False

    def can_batch_optimizer(self, params: N) -> bool:
        """Whether the optimiser works on views of a stack's weights."""
        return True

    def create_optimizer(self, params: N, parameters: list["Tensor"], steps_per_epoch: int) -> "ScheduledOptimizer":
        import torch

        from .own_optimiser import ScheduledOptimizer

        if params.optimizer == "sgd":
            return ScheduledOptimizer(torch.optim.SGD(parameters, params.lr, params.momentum, 0, params.weight_decay))
        fused = all(parameter.is_floating_point() for parameter in parameters)
        return ScheduledOptimizer(
            torch.optim.AdamW(parameters, params.lr, weight_decay=params.weight_decay, fused=fused)
        )

    @property
    def is_verified_by_tests(self) -> bool:
        return getattr(self.build, "is_verified_by_tests", False)

    def get_per_member_build_inputs(self) -> set[str]:
        """Those of `per_member` that `build` may read."""
        return self.per_member - NetworkFamily.per_member if self.is_verified_by_tests else self.per_member

    def check_trainable(self, params: N, get_sample: Callable[[], tuple[Fold, Schema]]) -> str | None:
        if self.is_verified_by_tests:
            return None
        from .dry_run import find_module_problem

        return find_module_problem(self, params, *get_sample())

    def pack_key(self, params: N) -> Hashable:
        return params.model_dump_json(exclude=self.per_member)

    def capacity(self, params: N, context: Context) -> int:
        from .capacity import members_that_fit
        from .inputs import Layout

        shape = context.schema.shape if context.schema.lazy else (Layout(context.schema, self.embeds(params)).width,)
        return members_that_fit(self.build(params, context.schema), shape, params.batch_size, context)

    def restraint(self, params: N) -> float:
        return params.weight_decay

    def against_overfitting(self, params: N) -> dict[str, str]:
        if "dropout" in self.per_member and (dropout := getattr(params, "dropout", 1)) < 0.5:
            return {"dropout": f"interval({max(dropout, 0.2):.2g},0.6)"}
        least = max(params.weight_decay, 1e-2)
        return {"weight_decay": f"tag(log,interval({least:.2g},{100 * least:.2g}))"}

    def start(
        self, trials: Sequence[N], folds: Sequence[Fold], context: Context, epoch: int, states: list[list[State]] | None
    ) -> Learner:
        from .paths import start_learner

        return start_learner(self, trials, folds, context, epoch, states)

    def predict(self, params: N, schema: Schema, model: State, features: Features) -> Array:
        from .inference import predict
        from .inputs import Layout
        from .modules import build_module
        from .seeding import BUILD_SEED, seeded

        with seeded(BUILD_SEED):
            module = build_module(self, params, schema, BUILD_SEED, features)
            predictions = predict(module, Layout(schema, self.embeds(params)), model, features, params.batch_size)
        return hedged(predictions, int(model[ROWS])) if ROWS in model else predictions
