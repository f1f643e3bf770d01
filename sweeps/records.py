"""The plain values that pass between the stages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from numpy.typing import NDArray

type Array = NDArray[Any]
type Params = dict[str, Any]
type State = dict[str, Array]
type Member = tuple[int, int]  # a trial's number and a fold's
type Status = Literal["complete", "pruned", "diverged", "failed", "unfinished"]
# The mean over the folds of select.metric, signed so that lower is better, and the mean loss, which breaks its ties.
type Score = tuple[float, float]
WORST: Score = (math.inf, math.inf)


@dataclass(frozen=True)
class Trial:
    """One configuration of one family."""

    number: int
    family: str
    params: Params


@dataclass(frozen=True)
class Best:
    """A trial's lowest score in its first `judged` epochs, and the first epoch that reached it."""

    score: Score = WORST
    epoch: int = 0
    judged: int = 0

    def after(self, epoch: int, fold_values: Sequence[float], fold_losses: Sequence[float]) -> "Best":
        """`fold_values` are those of select.metric, signed so that lower is better."""
        if epoch <= self.judged:
            return self
        # Exact sums, so that the worker and the planner agree whatever the order of the folds.
        score = math.fsum(fold_values) / len(fold_values), math.fsum(fold_losses) / len(fold_losses)
        return Best(score, epoch, epoch) if score < self.score else Best(self.score, self.epoch, epoch)

    def may_be(self, epoch: int) -> bool:
        """Whether the epoch is the best, or may yet turn out to be."""
        return epoch == self.epoch or epoch > self.judged

    def is_stale(self, epoch: int, patience: int | None) -> bool:
        return patience is not None and epoch - self.epoch >= patience


@dataclass(frozen=True)
class Pack:
    """Trials of the same shapes, to be trained on `folds` from the end of epoch `start` to the end of `stop`."""

    trials: tuple[Trial, ...]
    folds: tuple[int, ...]
    start: int
    stop: int
    # What the worker hands back at `stop`: state to go on from, a model to save, or nothing.
    keep: Literal["state", "model", "nothing"] = "state"
    # After this long the worker stops at the next epoch's end, and the rest is planned again.
    seconds: float = math.inf
    patience: int | None = None
    best: dict[int, Best] = field(default_factory=dict)
    # If the trials are being screened, on how many folds.
    screen: int = 0

    @property
    def family(self) -> str:
        return self.trials[0].family

    @property
    def members(self) -> list[Member]:
        return [(trial.number, fold) for trial in self.trials for fold in self.folds]


@dataclass(frozen=True)
class Segment:
    """The losses of one trial on one fold, for the epochs that follow `start`."""

    trial: int
    fold: int
    start: int
    train_loss: list[float]
    valid_loss: list[float]
    # By name: select.metric if it is not the loss, and the loss on the rotating fold.
    others: dict[str, list[float]] = field(default_factory=dict)
    seconds: float = 0.0
    # Of the first fold's model at `stop`: its parameters or tree nodes, and its time to predict a row.
    size: int | None = None
    row_seconds: float | None = None
    screening: bool = False
    training_path: str | None = None  # of a network's first fold: batched, or why not

    @property
    def stop(self) -> int:
        return self.start + len(self.train_loss)


@dataclass(frozen=True)
class Predicted:
    """A trial's predictions after one epoch for the validation rows of `folds`, end to end; [rows, outputs]."""

    trial: int
    epoch: int
    folds: tuple[int, ...]
    values: Array


@dataclass(frozen=True)
class Failure:
    trial: int
    error: str


@dataclass(frozen=True)
class Placement:
    """Where and when a pack ran, in seconds since 1970 by the driver's clock."""

    trials: list[int]
    node: str
    gpus: list[str]
    began: float
    ended: float


@dataclass(frozen=True)
class TimeUp:
    """search.seconds has run out. The `closed` trials count as complete where they stand."""

    seconds: float
    closed: list[int]


type Event = Trial | Segment | Failure | Placement | TimeUp


@dataclass
class Outcome:
    """What a worker made of a pack. Members that it did not reach have no segment."""

    segments: list[Segment] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    states: dict[Member, State] = field(default_factory=dict)
    predicted: list[Predicted] = field(default_factory=list)  # at the epochs that may be a trial's best
    seconds: float = 0.0
    # How many members of this shape the worker's device trains at once.
    capacity: int = 1
