"""What a worker does with a pack, whatever the family."""

import math
import sys
import time
import traceback
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from .. import metric_names, metrics
from ..family import AnyFamily, Context, Learner, Measured
from ..prepare.folds import Folds
from ..records import Array, Best, Failure, Member, Outcome, Pack, Predicted, Segment, State, Trial

# A turn that cannot tell which epoch is the best pauses once it holds this much in predictions.
_PREDICTION_BYTES = 2**26


class DeviceError(Exception):
    """The process's CUDA context is unusable, so the process must end."""


def run_pack(pack: Pack, family: AnyFamily, folds: Folds, context: Context, states: Mapping[Member, State]) -> Outcome:
    """Trains the pack in as many turns as the device needs. A trial that raises harms no other.

    Raises:
        DeviceError: A trial has broken the CUDA context. Nothing of this pack can be trusted.
    """
    began = time.monotonic()
    outcome, context = Outcome(), replace(context, is_final=pack.keep == "model")
    try:
        outcome.capacity = family.capacity(family.hyperparameters(**pack.trials[0].params), context)
    except Exception:
        outcome.capacity = len(pack.folds)  # training will meet the same error, and tell which trials it belongs to
    if len(pack.folds) > folds.at_once:
        outcome.capacity = min(outcome.capacity, folds.at_once)
    turns = _split(pack, outcome.capacity)[::-1]
    while turns:
        turn = turns.pop()
        try:
            _Turn(turn, family, folds, context).run(states, began + pack.seconds, outcome)
        except Exception as error:
            _validate_cuda_context()
            if _is_out_of_memory(error) and len(turn.members) > 1:
                outcome.capacity = len(turn.members) // 2
                turns = [part for whole in [*turns, turn] for part in _split(whole, outcome.capacity)[::-1]]
            elif len(turn.trials) > 1:
                turns += _split(turn, len(turn.folds))[::-1]
            else:
                outcome.failures.append(Failure(turn.trials[0].number, traceback.format_exc()))
                turns = [other for other in turns if other.trials != turn.trials]
        if (outcome.segments or outcome.failures) and time.monotonic() > began + pack.seconds:
            break
    _validate_cuda_context()  # CUDA reports errors late, and the next pack is not to blame
    outcome.seconds = time.monotonic() - began
    return outcome


def _validate_cuda_context() -> None:
    """After a device-side assert or an illegal memory access, every CUDA call of this process fails."""
    if (torch := sys.modules.get("torch")) is not None and torch.cuda.is_initialized():
        try:
            torch.cuda.synchronize()
        except RuntimeError as error:
            raise DeviceError(str(error).partition("\n")[0]) from error


def _is_out_of_memory(error: Exception) -> bool:
    # torch's CPU allocator raises a plain RuntimeError.
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in ("out of memory", "allocate memory"))


def _split(pack: Pack, capacity: int) -> list[Pack]:
    """Parts of at most `capacity` members, of about equal size. Folds are parted only if one trial's do not fit."""

    def parts(count: int, most: int) -> list[slice]:
        size = math.ceil(count / math.ceil(count / max(1, most)))
        return [slice(start, start + size) for start in range(0, count, size)]

    return [
        replace(pack, trials=pack.trials[trials], folds=pack.folds[folds])
        for trials in parts(len(pack.trials), capacity // len(pack.folds))
        for folds in parts(len(pack.folds), capacity)
    ]


class _Turn:
    """Members that are trained at once. A trial ends as soon as it has diverged or stopped improving."""

    def __init__(self, pack: Pack, family: AnyFamily, folds: Folds, context: Context) -> None:
        self._pack, self._family, self._context = pack, family, context
        self._all_folds, self._truth = folds, folds.truth
        self._folds = [folds[number] for number in pack.folds]
        # What a growing model adds depends on its scores for the very rows so far, so it keeps the first epoch's.
        self._rotates = folds.rotates and not family.grows
        self._can_judge = len(pack.folds) == (pack.screen or len(folds))
        self._predicted: dict[int, list[Predicted]] = {trial.number: [] for trial in pack.trials}
        self._best = {trial.number: pack.best.get(trial.number, Best()) for trial in pack.trials}
        self._segments = {
            member: Segment(*member, pack.start, [], [], screening=pack.screen > 0) for member in pack.members
        }

    def _start(self, trials: list[Trial], epoch: int, states: Mapping[Member, State]) -> Learner:
        params = [self._family.hyperparameters(**trial.params) for trial in trials]
        paused = [[states[trial.number, fold] for fold in self._pack.folds] for trial in trials] if epoch else None
        visible = [fold.visible for fold in self._folds]
        if self._all_folds.rotates:
            visible[0], self._rotating_rows = self._all_folds.rotated(epoch + 1 if self._rotates else 1)
        return self._family.start(params, visible, self._context, epoch, paused)

    def _states(self, learner: Learner, trials: list[Trial], going: list[Trial], model: bool) -> dict[Member, State]:
        take, wanted = learner.model if model else learner.state, {trial.number for trial in going}
        return {
            (trial.number, fold): take(row, column)
            for row, trial in enumerate(trials)
            if trial.number in wanted
            for column, fold in enumerate(self._pack.folds)
        }

    def _validate(self, learner: Learner) -> tuple[list[Array], dict[str, Array]]:
        """Each fold's predictions in the target's units, and what they measure, by name; [trials, folds]."""
        predictions, measured = [], []
        began, by_fold = time.perf_counter(), learner.predict()
        self._row_seconds = (time.perf_counter() - began) / sum(outputs[..., 0].size for outputs in by_fold)
        for fold, outputs in zip(self._folds, by_fold, strict=True):
            outputs = outputs if self._context.schema.classes else fold.encoder.unstandardise(outputs)
            predictions.append(outputs[:, : len(fold.valid_rows)])
            measured.append(self._truth.measure(predictions[-1], fold.valid_rows, fold.valid_weights))
            if self._all_folds.rotates:
                rows, rotating = self._rotating_rows, outputs[:, len(fold.valid_rows) :]
                weights = metrics.relative_weights(self._truth.weights, rows)
                measured[-1]["rotating_loss"] = metrics.loss(rotating, self._truth.targets[rows], weights)
        return predictions, {name: np.array([each[name] for each in measured]).T for name in measured[0]}

    def _predict_with_final_models(self, learner: Learner, trials: list[Trial], epoch: int) -> list[Predicted]:
        """What the saved models must reproduce before the seal opens."""
        return [
            Predicted(trial.number, epoch, (number,), fold.encoder.unstandardise(outputs[index]))
            for number, fold, outputs in zip(self._pack.folds, self._folds, learner.predict(), strict=True)
            for index, trial in enumerate(trials)
        ]

    def _advance(self, learner: Learner, trials: list[Trial], live: set[int], epoch: int) -> list[Trial]:
        """Trains one epoch, and records it for the trials that are `live`. Returns those that go on."""
        train_losses = learner.advance() * np.array([fold.loss_unit for fold in self._folds])
        is_final_fit = self._context.is_final
        predictions, measured = ([], {"loss": np.zeros_like(train_losses)}) if is_final_fit else self._validate(learner)
        going = []
        for row, trial in ((row, trial) for row, trial in enumerate(trials) if trial.number in live):
            values = {name: by_trial[row].tolist() for name, by_trial in measured.items()}
            self._record(trial.number, train_losses[row].tolist(), values)
            if not all(map(math.isfinite, values["loss"])):
                continue
            if is_final_fit or self._judge(trial.number, epoch, values, [each[row] for each in predictions]):
                going.append(trial)
        return going

    def _record(self, trial: int, train_losses: list[float], values: dict[str, list[float]]) -> None:
        for column, fold in enumerate(self._pack.folds):
            segment = self._segments[trial, fold]
            segment.train_loss.append(train_losses[column])
            for name, by_fold in values.items():
                (segment.valid_loss if name == "loss" else segment.others.setdefault(name, [])).append(by_fold[column])

    def _judge(self, trial: int, epoch: int, values: dict[str, list[float]], predictions: list[Array]) -> bool:
        """Keeps the predictions while this epoch may be the trial's best. Returns whether the trial goes on."""
        best, metric = self._best[trial], self._truth.metric
        if self._can_judge:
            signed = [metric_names.sign(metric) * value for value in values[metric]]
            best = self._best[trial] = best.after(epoch, signed, values["loss"])
        kept = self._predicted[trial] = [each for each in self._predicted[trial] if best.may_be(each.epoch)]
        if best.may_be(epoch) and not self._pack.screen:
            kept.append(Predicted(trial, epoch, self._pack.folds, np.concatenate(predictions)))
        return not (self._can_judge and best.is_stale(epoch, self._pack.patience))

    def _measure(self, learner: Learner, trials: list[Trial], leaving: set[int]) -> None:
        """The models of the trials that leave the turn."""
        for row, trial in enumerate(trials) if leaving else ():
            if trial.number in leaving:
                if isinstance(learner, Measured):
                    size, seconds = learner.footprint(row, 0)
                else:
                    size, seconds = sum(array.size for array in learner.model(row, 0).values()), None
                member = trial.number, 0
                path = learner.describe_path() if hasattr(learner, "describe_path") else None
                self._segments[member] = replace(
                    self._segments[member], size=size, row_seconds=seconds or self._row_seconds, training_path=path
                )

    def _is_full(self) -> bool:
        held = (each.values.nbytes for kept in self._predicted.values() for each in kept)
        return not self._can_judge and sum(held) > _PREDICTION_BYTES

    def run(self, states: Mapping[Member, State], deadline: float, outcome: Outcome) -> None:
        """Adds to `outcome` only at the end, so that a turn that raises leaves nothing half done."""
        pack, trials, epoch = self._pack, list(self._pack.trials), self._pack.start
        began, learner = time.monotonic(), self._start(trials, epoch, states)
        going, to_start, wasted = trials, time.monotonic() - began, 0.0
        while True:
            epoch, live, epoch_began = epoch + 1, {trial.number for trial in going}, time.monotonic()
            going = self._advance(learner, trials, live, epoch)
            wasted += (time.monotonic() - epoch_began) * (1 - len(going) / len(trials))
            ended = live - {trial.number for trial in going}
            is_last = not going or epoch == pack.stop or time.monotonic() > deadline or self._is_full()
            if pack.folds[0] == 0 and not self._context.is_final:
                self._measure(learner, trials, live if is_last else ended)
            if is_last:
                break
            # A trial that has merely stopped improving is carried along until that has cost as much as a new start.
            has_diverged = any(
                not math.isfinite(self._segments[n, f].valid_loss[-1]) for n in ended for f in pack.folds
            )
            if wasted > to_start or has_diverged or self._rotates:
                wasted, states = 0.0, self._states(learner, trials, going, model=False)
                del learner  # before the next one takes its memory
                learner, trials = self._start(going, epoch, states), going
        keep = pack.keep if epoch == pack.stop else "state"
        if keep != "nothing":
            outcome.states |= self._states(learner, trials, going, model=keep == "model")
        if keep == "model" and going:
            outcome.predicted += self._predict_with_final_models(learner, trials, epoch)
        each = (time.monotonic() - began) / sum(len(segment.train_loss) for segment in self._segments.values())
        outcome.segments += (replace(one, seconds=each * len(one.train_loss)) for one in self._segments.values())
        outcome.predicted += (predicted for kept in self._predicted.values() for predicted in kept)
