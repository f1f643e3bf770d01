"""Gradient-boosted trees on LightGBM. An epoch is one round.

LightGBM's random streams cannot be saved. So a new booster takes over every few rounds, with a seed of its own and the
scores so far. A pause then changes nothing, and a paused trial is only its scores.
"""

import ctypes
import json
import re
import sys
import time
import weakref
from collections.abc import Hashable, Sequence
from importlib.metadata import distribution
from typing import Any

import numpy as np
from pydantic import Field

from sweeps.errors import InputError
from sweeps.family import Context, Family, Features, Fold, Hyperparameters, Learner, Schema, hedged
from sweeps.records import Array, State

_BLOCK_ROUNDS = 12
_TIMED_ROWS = 256
_datasets: weakref.WeakKeyDictionary[Fold, tuple[Any, Any]] = weakref.WeakKeyDictionary()


class GBDTHyperparameters(Hyperparameters):
    learning_rate: float = Field(0.08, gt=0)
    num_leaves: int = Field(31, ge=2, le=131_072)
    min_data_in_leaf: int = Field(10, ge=1)
    feature_fraction: float = Field(0.6, gt=0, le=1)
    # In a wide table a tree sees no more columns than this: more would cost time and add little.
    most_features: int = Field(100, ge=1)
    bagging_fraction: float = Field(0.9, gt=0, le=1)
    lambda_l2: float = Field(1.0, ge=0)
    extra_trees: bool = False
    max_depth: int | None = Field(None, ge=1)


def _validate_native_library() -> None:
    """LightGBM's wheels need the system's OpenMP. Importing the package to find that out would take a second."""
    for path in distribution("lightgbm").files or ():
        if path.stem == "lib_lightgbm":
            try:
                ctypes.CDLL(str(path.locate()))
            except OSError as error:
                remedy = "brew install libomp" if sys.platform == "darwin" else "apt-get install libgomp1"
                raise InputError(
                    f"The family gbdt needs OpenMP, which LightGBM cannot load. Install it ({remedy}), or leave the "
                    f"family out, as in 'model=[linear,mlp]'. The loader's error: {error}"
                ) from error


class GBDT(Family[GBDTHyperparameters]):
    hyperparameters = GBDTHyperparameters
    uses_weights = averages = grows = True
    preload = ("lightgbm",)

    def __init__(self) -> None:
        _validate_native_library()

    def pack_key(self, params: GBDTHyperparameters) -> Hashable:
        return params  # trials share no work, and their costs differ widely

    def capacity(self, params: GBDTHyperparameters, context: Context) -> int:
        return 15

    def restraint(self, params: GBDTHyperparameters) -> float:
        return params.lambda_l2

    def against_overfitting(self, params: GBDTHyperparameters) -> dict[str, str]:
        return {"num_leaves": f"tag(log,int(interval(2,{max(3, params.num_leaves // 2)})))"}

    def start(
        self,
        trials: Sequence[GBDTHyperparameters],
        folds: Sequence[Fold],
        context: Context,
        epoch: int,
        states: list[list[State]] | None,
    ) -> Learner:
        return _Boosters(
            [
                [
                    _Booster(params, fold, context, epoch, states[row][column] if states else None)
                    for column, fold in enumerate(folds)
                ]
                for row, params in enumerate(trials)
            ]
        )

    def predict(self, params: GBDTHyperparameters, schema: Schema, model: State, features: Features) -> Array:
        import lightgbm

        x, scores = _matrix(features), np.tile(model["prior"], (len(features), 1))
        for text in json.loads(model["trees"].tobytes()) if len(x) else ():
            scores += np.reshape(lightgbm.Booster(model_str=text).predict(x, raw_score=True), scores.shape)
        if not schema.classes:
            return scores
        scores = np.hstack([np.zeros_like(scores), scores]) if schema.classes == 2 else scores
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return hedged(odds / odds.sum(axis=1, keepdims=True), int(model["rows"]))


def _matrix(features: Features) -> Array:
    target_means = [] if features.target_means is None else [features.target_means]
    return np.hstack([features.numbers, features.codes, *target_means], dtype=np.float32)


def _binned(fold: Fold, schema: Schema) -> tuple[Any, Any]:
    """Made once for all trials. The validation rows get no real labels, and the final fit's one row is a dummy."""
    import lightgbm

    if fold not in _datasets:
        options = {"feature_pre_filter": False, "verbose": -1, "num_threads": 1, "min_data_in_bin": 1}
        categorical = list(range(schema.numbers, schema.numbers + len(schema.levels)))
        train = lightgbm.Dataset(
            _matrix(fold.train), fold.targets, weight=fold.weights, categorical_feature=categorical, params=options
        )
        rows = _matrix(fold.valid if len(fold.valid) else fold.train.take(slice(1)))
        _datasets[fold] = train.construct(), train.create_valid(rows, np.zeros(len(rows)), params=options).construct()
    return _datasets[fold]


def _as_scores(predictions: Array, classes: int) -> Array:
    if classes:
        predictions = np.clip(predictions, 1e-15, 1 - 1e-15)
        predictions = np.log(predictions / (1 - predictions) if classes == 2 else predictions)
    return predictions.astype(np.float32)


class _Booster:
    def __init__(
        self, params: GBDTHyperparameters, fold: Fold, context: Context, epoch: int, state: State | None
    ) -> None:
        self._params, self._fold, self._context, self._classes = params, fold, context, context.schema.classes
        self._sides, self._booster, self._round = _binned(fold, context.schema), None, epoch - epoch % _BLOCK_ROUNDS
        # As of the start of the current block.
        self.state = state or {
            "trees": np.frombuffer(b"[]", np.uint8),
            "footprint": np.zeros(2),
            **{f"scores.{n}": np.tile(self._prior(), (side.num_data(), 1)) for n, side in enumerate(self._sides)},
        }
        self._trees: list[str] = json.loads(self.state["trees"].tobytes())
        for _ in range(epoch % _BLOCK_ROUNDS):
            self.advance()

    def _prior(self) -> Array:
        fold = self._fold
        if not self._classes:
            return np.asarray(np.average(fold.targets, weights=fold.weights, keepdims=True), np.float32)
        counts = np.maximum(np.bincount(fold.targets, fold.weights, self._classes), 1)
        return _as_scores((counts / counts.sum())[self._classes == 2 :], self._classes)

    def _begin_block(self) -> Any:
        import lightgbm

        seed = np.random.SeedSequence([self._context.seed, self._fold.number, self._round]).generate_state(1)[0] >> 1
        options = self._params.model_dump(exclude_none=True, exclude={"most_features"}) | {
            "feature_fraction": min(
                self._params.feature_fraction, self._params.most_features / self._sides[0].num_feature()
            ),
            "objective": {0: "regression", 2: "binary"}.get(self._classes, "multiclass"),
            "num_class": self._classes if self._classes > 2 else 1,
            "bagging_freq": 1,
            "seed": int(seed),
            "num_threads": self._context.threads,
            "deterministic": True,
            "force_col_wise": True,
            "verbose": -1,
        }
        for number, side in enumerate(self._sides):
            side.set_init_score(self.state[f"scores.{number}"].ravel(order="F"))
        return lightgbm.Booster(options, self._sides[0]).add_valid(self._sides[1], "valid")

    def advance(self) -> float:
        self._booster = booster = self._booster or self._begin_block()
        booster.update()
        self._round += 1
        fitted, predicted = list[Array](), list[Array]()
        loss = booster.eval_train(None if self._round % _BLOCK_ROUNDS else _noting(fitted))[0][2]
        booster.eval_valid(_noting(predicted))
        self.predictions = predicted[0][: len(self._fold.valid)]
        if self._classes == 2:
            self.predictions = np.hstack([1 - self.predictions, self.predictions])
        if self._classes:
            self.predictions = hedged(self.predictions, len(self._fold.train)).astype(np.float32)
        if fitted:
            self._trees += [booster.model_to_string()] if self._context.is_final else []
            scores = {f"scores.{n}": _as_scores(side[0], self._classes) for n, side in enumerate([fitted, predicted])}
            self.state, self._booster = self.state | scores | {"footprint": self.footprint()}, None
        return float(loss)

    def footprint(self) -> Array:
        """The trees' nodes, and their seconds a row. The leaderboard tells of the first fold only."""
        if self._booster is None or self._fold.number:
            return self.state["footprint"]
        leaves = np.array(re.findall(r"\nnum_leaves=(\d+)", self._booster.model_to_string()), int)
        x = _matrix(self._fold.train.take(slice(_TIMED_ROWS)))
        began = time.perf_counter()
        self._booster.predict(x, num_threads=self._context.threads)
        return np.asarray(self.state["footprint"] + [np.sum(2 * leaves - 1), (time.perf_counter() - began) / len(x)])

    def trees(self, with_current_block: bool) -> Array:
        current: list[str] = [self._booster.model_to_string()] if with_current_block and self._booster else []
        return np.frombuffer(json.dumps(self._trees + current).encode(), np.uint8)

    def model(self) -> State:
        trees, prior = self.trees(with_current_block=True), self._prior().astype(np.float64)
        return {"trees": trees, "prior": prior, "rows": np.array(len(self._fold.train))}


def _noting(notes: list[Array]) -> Any:
    """A metric that only notes the predictions, which LightGBM keeps up to date and shows to nothing else."""

    def note(predictions: Array, rows: Any) -> list[Any]:
        notes.append(predictions.reshape(len(predictions), -1).copy())
        return []

    return note


class _Boosters:
    def __init__(self, boosters: list[list[_Booster]]) -> None:
        self._boosters = boosters

    def advance(self) -> Array:
        return np.array([[booster.advance() for booster in trial] for trial in self._boosters])

    def predict(self) -> list[Array]:
        return [np.stack([booster.predictions for booster in fold]) for fold in zip(*self._boosters, strict=True)]

    def footprint(self, trial: int, fold: int) -> tuple[int, float]:
        nodes, seconds = self._boosters[trial][fold].footprint()
        return int(nodes), float(seconds)

    def state(self, trial: int, fold: int) -> State:
        booster = self._boosters[trial][fold]
        return booster.state | {"trees": booster.trees(with_current_block=False)}

    def model(self, trial: int, fold: int) -> State:
        return self._boosters[trial][fold].model()
