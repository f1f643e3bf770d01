"""The validation schemes, on scikit-learn's splitters. They split units, so groups and repeated rows stay whole."""

import math
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..config.settings import CV
from ..errors import InputError
from ..records import Array
from .splits import Split, Splits
from .structure import Structure

# Against the clock, a small table gets so many trials that one would fit the luck of a single cut into folds.
TINY_ROWS, TINY_ROWS_IF_TIMED = 200, 1000
LARGE_ROWS = 100_000
MOST_FOLDS = 20_000
_MOST_ROW_ROUNDS = 200_000_000
_FOLDS = 5
_REPEATS = {"shuffle": 10, "bootstrap": 20}
_TINY_REPEATS = 3
# A holdout of a very large table must still have enough of its rarest class.
_LEAST_CLASS_ROWS = 1000


@dataclass(frozen=True)
class Scheme:
    """A scheme with nothing left open."""

    name: str
    folds: int
    repeats: int
    fraction: float
    gap: int
    why: str = ""


def decide_scheme(
    cv: CV, structure: Structure, classes: Array | None, needs_spread: bool, timed: bool = False
) -> Scheme:
    """`needs_spread` rules out a single split."""
    rows, units = len(structure.units), int(np.count_nonzero(np.bincount(structure.units)))
    if cv.name in _REPEATS:  # people call each of their splits a fold too
        repeats = (cv.folds or 1) * (cv.repeats or 1) if cv.folds or cv.repeats else _REPEATS[cv.name]
        return Scheme(cv.name, 1, repeats, cv.fraction, cv.gap)
    scheme = Scheme(cv.name, cv.folds or _FOLDS, cv.repeats or 1, cv.fraction, cv.gap)
    if cv.name not in ("auto", "kfold"):
        unused = [f"cv.{key}" for key in ("folds", "repeats")[cv.name == "rotating" :] if getattr(cv, key)]
        return replace(scheme, repeats=1, why=f"cv={cv.name} ignores {' and '.join(unused)}" if unused else "")
    scheme = replace(scheme, name="kfold")
    if cv.name == "kfold" or cv.folds or cv.repeats:
        return scheme
    if structure.grouped and 2 <= units < _FOLDS:
        return replace(scheme, folds=units, why=f"cv=auto: there are only {units} groups")
    if rows < (tiny := TINY_ROWS_IF_TIMED if timed else TINY_ROWS) and structure.times is None:
        why = f"cv=auto: with under {tiny:,} rows, one cut into folds is mostly luck"
        return replace(scheme, repeats=_TINY_REPEATS, why=why)
    rarest = rows if classes is None else np.bincount(classes).min()
    if units >= LARGE_ROWS and rarest >= _LEAST_CLASS_ROWS and not needs_spread:
        why = f"cv=auto: from {LARGE_ROWS:,} rows on, one split is precise enough, at a fifth of the cost"
        return replace(scheme, name="holdout", why=why)
    return replace(scheme, why=f"cv=auto: the usual choice for {rows:,} rows")


def make_splits(scheme: Scheme, seed: int, structure: Structure, classes: Array | None) -> Splits:
    rows = len(structure.units)
    _refuse_too_many(scheme, rows)
    if structure.times is not None:
        return Splits.of_pairs(_forward(scheme, structure, structure.times), rows)
    units = _Units(structure, classes, seed)
    if scheme.name == "loo" and not structure.grouped:
        return Splits.of_partitions([np.arange(rows)])
    if scheme.name == "loo":
        raise InputError("cv=loo leaves out single rows, which would split the groups. Use cv=kfold.")
    if scheme.name == "kfold":
        return Splits.of_partitions(units.partitions(scheme.folds, scheme.repeats))
    if scheme.name == "bootstrap":
        return Splits.of_pairs(units.bootstraps(scheme.repeats), rows)
    splits = Splits.of_pairs(units.shuffles(scheme.repeats, scheme.fraction), rows)
    if scheme.name != "rotating":
        return splits
    train = splits[0][0]
    inner = _Units(replace(structure, units=structure.units[train]), None if classes is None else classes[train], seed)
    return replace(splits, rotation=inner.partitions(scheme.folds, 1)[0])


def _refuse_too_many(scheme: Scheme, rows: int) -> None:
    if scheme.name == "loo" and rows > MOST_FOLDS:
        raise InputError(
            f"cv=loo would fit each trial {rows:,} times, once for each development row, and the limit is "
            f"{MOST_FOLDS:,}. Use cv=kfold, which estimates as well on so many rows."
        )
    if scheme.folds * scheme.repeats > MOST_FOLDS or scheme.repeats * rows > _MOST_ROW_ROUNDS:
        raise InputError(
            f"cv={scheme.name} would make {scheme.folds * scheme.repeats:,} splits of {rows:,} rows. The limits are "
            f"{MOST_FOLDS:,} splits, and {_MOST_ROW_ROUNDS:,} for the rows times the repeats. Lower cv.repeats."
        )


class _Units:
    """A unit's stratum is its rarest class, so that a rare class is spread over the folds."""

    def __init__(self, structure: Structure, classes: Array | None, seed: int) -> None:
        firsts, self._of_row = np.unique(structure.units, return_inverse=True)
        self._count, self._strata = len(firsts), np.zeros(len(firsts), int)
        self._noun = "development groups" if structure.grouped else "distinct development rows"
        self._seed = int(np.random.SeedSequence(seed).generate_state(1)[0])
        if classes is not None:
            commonest_first = np.argsort(-np.bincount(classes), kind="stable")
            np.maximum.at(self._strata, self._of_row, np.argsort(commonest_first)[classes])
            self._strata = commonest_first[self._strata]
        if self._count < (2 if structure.grouped else 4):
            raise InputError(f"Too few {self._noun} to validate on: {self._count}. Bring more, or lower seal.fraction.")

    def _split(self, splitter: Any) -> Iterable[Split]:
        with warnings.catch_warnings(action="ignore"):  # a rare class is in fewer than all folds, which is harmless
            yield from splitter.split(self._strata, self._strata)

    def partitions(self, folds: int, repeats: int) -> list[Array]:
        from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold

        if self._count < folds:
            raise InputError(
                f"cv.folds={folds}, but there are only {self._count} {self._noun}. "
                f"Set cv.folds={self._count}, or bring more."
            )
        can_stratify = np.ptp(self._strata) and np.bincount(self._strata).max() >= folds
        kind = RepeatedStratifiedKFold if can_stratify else RepeatedKFold
        parts = np.empty((repeats, self._count), np.int32)
        for number, (_, valid) in enumerate(
            self._split(kind(n_splits=folds, n_repeats=repeats, random_state=self._seed))
        ):
            parts[number // folds, valid] = number % folds
        return list(parts[:, self._of_row])

    def shuffles(self, count: int, fraction: float) -> Iterator[Split]:
        from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit

        size, strata = min(self._count - 1, math.ceil(fraction * self._count)), np.unique_counts(self._strata).counts
        can_stratify = strata.min() >= 2 and 1 < len(strata) <= min(size, self._count - size)
        kind = StratifiedShuffleSplit if can_stratify else ShuffleSplit
        for train, _ in self._split(kind(count, test_size=size, random_state=self._seed)):
            yield self._as_rows(train)

    def bootstraps(self, count: int) -> Iterator[Split]:
        """Drawn within each stratum, so that every class is trained on."""
        from sklearn.utils import resample

        random = np.random.RandomState(self._seed)
        strata = [np.flatnonzero(self._strata == stratum) for stratum in np.unique(self._strata)]
        strata = strata if len(strata) < self._count else [np.arange(self._count)]
        while count:
            train, valid = self._as_rows(np.concatenate([resample(units, random_state=random) for units in strata]))
            if len(valid):
                count -= 1
                yield train, valid

    def _as_rows(self, train_units: Array) -> Split:
        copies = np.bincount(train_units, minlength=self._count)[self._of_row]
        return np.arange(len(copies)).repeat(copies), np.flatnonzero(copies == 0)


def _forward(scheme: Scheme, structure: Structure, times: Array) -> Iterator[Split]:
    """Each fold trains on the times before its own. It validates only on groups that it has not trained on."""
    from sklearn.model_selection import TimeSeriesSplit

    moments, place = np.unique(times, return_inverse=True)
    folds = 1 if scheme.name == "holdout" else scheme.folds
    size = math.ceil(scheme.fraction * len(moments)) if folds == 1 else (len(moments) - scheme.gap) // (folds + 1)
    if size < 1 or len(moments) - scheme.gap - folds * size < 1:
        raise InputError(
            f"The development rows have only {len(moments)} distinct times: too few to train on earlier ones and "
            f"validate on {folds} later part{'s' * (folds > 1)}{f' after cv.gap={scheme.gap}' * bool(scheme.gap)}. "
            "Lower cv.folds or cv.gap, use cv=holdout, or name a column of finer times."
        )
    if folds == 1:
        pairs = [(np.arange(len(moments) - size - scheme.gap), np.arange(len(moments) - size, len(moments)))]
    else:
        pairs = TimeSeriesSplit(folds, test_size=size, gap=scheme.gap).split(moments)
    for number, (earlier, later) in enumerate(pairs):
        train, valid = np.flatnonzero(place <= earlier[-1]), np.flatnonzero((place >= later[0]) & (place <= later[-1]))
        valid = valid[~np.isin(structure.units[valid], structure.units[train])]
        if not len(valid):
            raise InputError(
                f"data.group and data.time cannot both be honoured: every group in the times of fold {number} also has "
                "earlier rows, which it trains on. Lower cv.folds, or keep only the one that matches how the model "
                "will be used: on new groups, or on later rows."
            )
        yield train, valid
