"""Columns that by themselves all but determine the target."""

import shlex
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..config.overrides import as_list
from ..config.repeat import as_overrides
from ..config.settings import Settings
from ..errors import InputError
from ..records import Array
from .correlation import MAX_FEATURE_COUNT, compute_residuals, encode_column
from .dependence import DependenceDetector
from .development import Development
from .values import as_levels, as_numbers_or_amounts

_SAMPLE_ROW_COUNT = 4000
_MIN_PAIR_COUNT = 20
_MIN_LEAKING_SHARE, _MIN_LEAKING_RANK_SHARE = 0.9, 0.99
_MIN_REMAINDER_SHARE, _MAX_REDUNDANT_SHARE = 0.1, 0.05


@dataclass(frozen=True)
class TargetLeakage:
    columns: list[str]
    message: str
    overrides: list[str]  # for a run without the leak


def _sample_rows(table: pa.Table) -> Array:
    return np.random.default_rng(0).permutation(len(table))[:_SAMPLE_ROW_COUNT]


def _sort_rows(column: pa.ChunkedArray) -> Array:
    numbers, is_text = as_numbers_or_amounts(column)
    return np.argsort(as_levels(column).indices.to_numpy() if is_text.any() else numbers, kind="stable")


def _compute_r_squared(targets: Array, features: list[Array]) -> float:
    centred: Array = targets[:, None] - targets.mean()
    residuals = compute_residuals(centred, features, np.arange(len(targets)))
    return 1 - float(residuals.var() / centred.var()) if centred.any() else 0.0


def _is_dominant_input(development: Development, name: str, share: float) -> bool:
    """Whether the other columns explain the remainder of a regression target, and nothing that `name` explains.

    A column that is derived from the target cannot do that: it repeats whatever the others say about the target.
    """
    if development.target.classes:
        return False
    rows = _sample_rows(development.table)
    rows = rows[_sort_rows(development.table[name].take(rows))]
    others = [other for other in development.columns.names if other != name][:MAX_FEATURE_COUNT]
    features = [encode_column(development.table[other].take(rows)) for other in others]
    targets, steps = development.truth.targets[rows], [np.diff(feature, axis=0) for feature in features]
    return (
        _compute_r_squared(np.diff(targets), steps) >= _MIN_REMAINDER_SHARE
        and _compute_r_squared(targets, features) + share <= 1 + _MAX_REDUNDANT_SHARE
    )


def compute_explained_shares(table: pa.Table, names: list[str], targets: Array, blocks: Array) -> dict[str, float]:
    """From 0 to 1: how much more alike the targets of rows are that are neighbours in the column than those of any two.

    This needs no model, and finds any relation in which the target follows from the column. Neighbours from one block
    do not count, since they are alike in everything.
    """
    rows = _sample_rows(table)
    table, targets, blocks = table.select(names).take(rows), targets[rows], blocks[rows]
    is_class = targets.dtype.kind == "i"
    by_chance = 1 - np.square(np.bincount(targets) / len(rows)).sum() if is_class else 2 * targets.var()
    shares = {}
    for name in names if by_chance else ():
        order = _sort_rows(table[name])
        steps = np.diff(targets[order])[np.diff(blocks[order]) != 0]
        if len(steps) >= _MIN_PAIR_COUNT:
            shares[name] = max(0.0, float(1 - np.mean(steps != 0 if is_class else np.square(steps)) / by_chance))
    return shares


def find_target_leakage(development: Development, settings: Settings) -> TargetLeakage | None:
    data, table, features = settings.data, development.table, development.columns.names
    if len(features) < 2:  # a lone column is the model, and no leak
        return None
    exempt = {name.strip().casefold() for name in [*settings.final.allow_columns, data.time or ""]}
    names = [name for name in features if name.strip().casefold() not in exempt]
    shares = compute_explained_shares(table, names, development.truth.targets, development.blocks)
    if not development.target.classes:
        # In a heavy tail even neighbours differ widely, which would hide an exact copy.
        ranks = encode_column(pa.chunked_array([development.truth.targets]))[:, 0]
        for name, share in compute_explained_shares(table, names, ranks, development.blocks).items():
            if share >= _MIN_LEAKING_RANK_SHARE:
                shares[name] = max(share, shares[name])
    suspects = sorted((name for name in shares if shares[name] >= _MIN_LEAKING_SHARE), key=lambda name: -shares[name])
    if not suspects:
        return None
    detector = DependenceDetector(table, np.arange(len(table)), features, features, data)
    groups = detector.find_groups(development.target.column, suspects)
    if data.time is not None or data.is_stated_independent("group"):
        # Either setting states that the groups recur at prediction time. Mere codes may still be an outcome.
        recurring = {group.column for group in groups if group.evidence != "codes"}
        suspects = [name for name in suspects if name not in recurring]
        groups = [group for group in groups if group.column not in recurring]
    if not suspects:
        return None
    if len(suspects) == 1 and not groups and _is_dominant_input(development, suspects[0], shares[suspects[0]]):
        return None
    others = f" So {'does' if len(suspects) == 2 else 'do'} {', '.join(map(repr, suspects[1:]))}."
    message = (
        f"The column '{suspects[0]}' all but gives the target away: it alone explains {shares[suspects[0]]:.0%} of "
        f"its variation.{others * (len(suspects) > 1)}"
    )
    overrides = []
    if groups:  # dropping a group column would hide the leak, since the other columns still identify its groups
        message += f" '{groups[0].column}' identifies groups, so the scores are optimistically biased for new groups."
        overrides.append(f"data.group={groups[0].column}")
    if leaking := [name for name in suspects if name not in {group.column for group in groups}]:
        message += " If that is not known at prediction time, every score is optimistically biased."
        overrides.append(f"data.drop={as_list([*data.drop, *leaking])}")
    return TargetLeakage(suspects, message, overrides)


def validate_no_target_leakage(development: Development, settings: Settings, has_test_rows: bool) -> None:
    """For a final job that would open test rows or give a verdict."""
    if (has_test_rows or settings.final.require) and (leakage := find_target_leakage(development, settings)):
        allowing = settings.changed("final", allow_columns=[*settings.final.allow_columns, *leakage.columns])
        statement = next(override for override in as_overrides(allowing) if override.startswith("final.allow_columns="))
        raise InputError(
            f"{leakage.message} The final job is refused, and has opened nothing.\n"
            f"To remove the leak, start a run with: {shlex.join(leakage.overrides)}\n"
            f"If this is no leak, repeat this command with: {shlex.quote(statement)}"
        )
