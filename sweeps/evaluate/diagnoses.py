"""What a sweep's results suggest is wrong, each with the overrides to try next."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from pydantic import ValidationError

from ..config.families import SearchedFamily
from ..config.settings import MOST_TRIALS, Settings
from ..config.space import Choice, Domain, Interval
from ..prepare.development import Development
from ..prepare.target_leakage import find_target_leakage
from ..records import Array
from ..search.curves import Curves

# Smaller changes of the loss than these are noise, or not worth another sweep.
_RISE, _FALL = 0.03, 0.005
_LEAST_EPOCHS = 3
_EDGE = 0.05


@dataclass(frozen=True)
class Diagnosis:
    kind: str
    message: str
    overrides: list[str]


def overfitting(train: Array, valid: Array) -> tuple[int, float] | None:
    """The epoch from which it does, and the share by which the validation loss then rises."""
    lowest = int(valid.argmin())
    if len(valid) - lowest <= _LEAST_EPOCHS:
        return None
    later = slice((lowest + len(valid) + 1) // 2, None)  # the second half of what follows, so that no one epoch decides
    rise, fall = np.median(valid[later]) - valid[lowest], train[lowest] - np.median(train[later])
    return (lowest + 1, float(rise / valid[lowest])) if rise > _RISE * valid[lowest] > 0 and fall > 0 else None


def of_family(best: Curves, searched: SearchedFamily, settings: Settings) -> Iterator[Diagnosis]:
    trial, family, key = best.trial, searched.family, f"model.{best.trial.family}.space"
    train, valid = np.mean(best.train_loss, axis=0), np.mean(best.valid_loss, axis=0)
    asha = settings.asha_of(trial.family)
    budget = (
        f"model.{trial.family}.asha.max_epochs" if settings.model[trial.family].asha.max_epochs else "asha.max_epochs"
    )
    lowest, subject = int(valid.argmin()), f"{trial.family} trial {trial.number}"
    if found := overfitting(train, valid):
        remedies = family.against_overfitting(family.hyperparameters(**trial.params))
        yield Diagnosis(
            "overfitting",
            f"{subject} overfits from epoch {found[0]}: its validation loss then rose by {found[1]:.0%} while its "
            "training loss fell.",
            [f"{key}.{name}={space}" for name, space in remedies.items()] or [f"{budget}={found[0]}"],
        )
    out_of_time = (
        settings.search.seconds is not None
        and best.epochs < asha.max_epochs
        and not best.best.is_stale(best.epochs, asha.patience)
    )
    if (
        family.epochs is None
        and (out_of_time or best.epochs == asha.max_epochs)
        and best.epochs >= _LEAST_EPOCHS
        and lowest + 1 >= 0.9 * len(valid)
    ):
        earlier = valid[: 2 * len(valid) // 3].min()
        if earlier - valid[lowest] > _FALL * earlier:
            yield Diagnosis(
                "still_improving",
                f"{subject} was still improving when it ran out of {'time' if out_of_time else 'epochs'}: "
                f"its validation loss fell by {1 - valid[lowest] / earlier:.1%} in the last third of the {len(valid)}.",
                [_more_search(settings) if out_of_time else f"{budget}={asha.factor * len(valid)}"],
            )
    for name, value in trial.params.items():
        domain = searched.space.domains.get(name)  # one that follows another has none
        if domain and (wider := _widened(domain, value, partial(_is_valid, searched, best, name))):
            shown = f"{value:.3g}" if isinstance(value, float) else value
            message = f"The best {name} of {trial.family}, {shown}, lies at the edge of its range."
            yield Diagnosis("edge_of_range", message, [f"{key}.{name}={wider}"])


def _is_valid(searched: SearchedFamily, best: Curves, name: str, value: float) -> bool:
    try:
        searched.family.hyperparameters(**best.trial.params | {name: value})
    except ValidationError:
        return False
    return True


def _widened(domain: Domain, value: Any, is_valid: Callable[[float], bool]) -> str | None:
    """The domain moved past the edge that the value lies at, in the search grammar. None if it cannot go further."""
    if isinstance(domain, Choice):
        return _widened_choice(domain, value, is_valid)
    scale, unscale = (math.log, math.exp) if domain.log else (float, float)
    low, high = scale(domain.low), scale(domain.high)
    place = (scale(value) - low) / (high - low) if high > low else 0.5
    if _EDGE < place < 1 - _EDGE:
        return None
    edge, middle = (low if place < 0.5 else high), (low + high) / 2
    for reach in (1, 0.5, 0.25):
        beyond = _tidy(unscale(edge + reach * (edge - middle)), domain)
        if not domain.low <= beyond <= domain.high and (beyond > 0 or not domain.log) and is_valid(beyond):
            text = "interval({:g},{:g})".format(*sorted([_tidy(unscale(middle), domain), beyond]))
            text = f"int({text})" if domain.whole else text
            return f"tag(log,{text})" if domain.log else text
    return None


def _tidy(value: float, domain: Interval) -> float:
    return round(value) if domain.whole else float(f"{value:.2g}")


def _widened_choice(domain: Choice, value: Any, is_valid: Callable[[float], bool]) -> str | None:
    """Of two values each is an edge, which says nothing."""
    if len(domain.extremes()) < 3 or any(type(each) not in (int, float) for each in domain.extremes()):
        return None
    values = sorted(domain.extremes())
    if value not in (values[0], values[-1]):
        return None
    edge, inner, third = values[:3] if value == values[0] else values[:-4:-1]
    is_geometric = min(edge, inner, third) > 0 and not math.isclose(edge - inner, inner - third)
    beyond = edge * edge / inner if is_geometric else 2 * edge - inner
    beyond = round(beyond) if all(isinstance(each, int) for each in values) else float(f"{beyond:.3g}")
    if beyond == edge or not is_valid(beyond):
        return None
    return f"choice({','.join(map(str, sorted([inner, edge, beyond])))})"


def of_columns(development: Development, settings: Settings) -> Iterator[Diagnosis]:
    if leakage := find_target_leakage(development, settings):
        yield Diagnosis("giveaway", leakage.message, leakage.overrides)


def like_baseline(chosen: Curves, is_worse: bool, settings: Settings) -> Diagnosis:
    return Diagnosis(
        "baseline",
        f"{chosen.trial.family} trial {chosen.trial.number} is {'no' if is_worse else 'not detectably'} better than "
        "the baseline, which uses no column at all. Check the target and the columns, or search more widely.",
        [_more_search(settings)],
    )


def _more_search(settings: Settings) -> str:
    search = settings.search
    if search.seconds is not None:
        return f"search.seconds={3 * search.seconds:g}"
    return (
        f"search.points={search.points + 2}"
        if search.most_trials == MOST_TRIALS
        else f"search.trials={3 * search.most_trials}"
    )
