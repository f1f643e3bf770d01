"""What the plain and the batched learner of networks have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch

from ..family import Context, Fold, hedged
from ..records import Array, State
from .inference import OUTPUT_KIND
from .network import ROWS, NetworkHyperparameters
from .outputs import Objective


class NetworkLearner(ABC):
    parameter_count: int

    def __init__(
        self,
        trials: Sequence[NetworkHyperparameters],
        folds: Sequence[Fold],
        context: Context,
        objective: Objective,
        description: str,
    ) -> None:
        self.trials, self.folds, self.context, self.objective = trials, folds, context, objective
        self.device, self.epoch, self._description = torch.device(context.device), 0, description
        self._hedges = trials[0].hedge and context.schema.classes > 0

    @abstractmethod
    def restore(self, epoch: int, states: list[list[State]]) -> bool:
        """Returns False, and changes nothing, if another path or version has written `states`."""

    @abstractmethod
    def advance(self) -> Array: ...

    @abstractmethod
    def predict_unhedged(self) -> list[Array]: ...

    @abstractmethod
    def state(self, trial: int, fold: int) -> State: ...

    @abstractmethod
    def export_weights(self, trial: int, fold: int) -> State: ...

    def describe_path(self) -> str:
        return self._description

    def predict(self) -> list[Array]:
        by_fold = zip(self.predict_unhedged(), self.folds, strict=True)
        return [hedged(outputs, len(fold.train)) if self._hedges else outputs for outputs, fold in by_fold]

    def footprint(self, trial: int, fold: int) -> tuple[int, None]:
        return self.parameter_count, None

    def model(self, trial: int, fold: int) -> State:
        kind = self.objective.evaluation_kind
        extras = {OUTPUT_KIND: np.array(int(kind))} if kind else {}
        extras |= {ROWS: np.array(len(self.folds[fold].train))} if self._hedges else {}
        return self.export_weights(trial, fold) | extras
