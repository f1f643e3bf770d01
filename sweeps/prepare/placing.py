"""Putting the rows that the ledger does not know on a side of the seal."""

from dataclasses import dataclass

import numpy as np

from ..records import Array
from .ledger import DEVELOPMENT, SEALED, UNPLACED
from .structure import Structure

# Fixed, so that no setting can be turned until the test rows are kind.
_SEED = 20_130_225


@dataclass(frozen=True)
class Rows:
    """What the seal needs to know of a table's rows."""

    usable: Array
    structure: Structure
    strata: Array
    given_as_test: Array  # whether it comes from data.test_path


def place(known: Array, rows: Rows, opened: Array, fraction: float) -> Array:
    """Each row's side. New rows fill the unopened seal up to its fraction, and the rest are for development."""
    sides, wanted = known.copy(), max(1, round(fraction * rows.usable.sum()))
    sides[rows.given_as_test] = SEALED
    if rows.given_as_test.any() or not fraction:
        _follow_units(sides, rows)
        sides[rows.usable & (sides == UNPLACED)] = DEVELOPMENT
    elif rows.structure.times is not None:
        _place_by_time(sides, rows, rows.structure.times, opened, wanted)
    else:
        _follow_units(sides, rows)
        _place_at_random(sides, rows, wanted, have=int(np.sum(rows.usable & (sides == SEALED) & ~opened)))
    return sides


def _follow_units(sides: Array, rows: Rows) -> None:
    """A new row takes the side of a known one that it repeats, or whose group it shares."""
    units, side_of_unit = rows.structure.units, np.zeros_like(sides)
    for side in (SEALED, DEVELOPMENT):
        side_of_unit[units[sides == side]] = side
    new = sides == UNPLACED
    sides[new] = side_of_unit[units[new]]


def _place_at_random(sides: Array, rows: Rows, wanted: int, have: int) -> None:
    """Evenly over the strata."""
    new = rows.usable & (sides == UNPLACED)
    units, first, sizes = np.unique(rows.structure.units[new], return_index=True, return_counts=True)
    strata = rows.strata[new][first]
    position = np.cumsum(rows.usable)[new][first] - 1  # among the usable rows, so that an empty one moves nothing
    permutation = np.random.default_rng(_SEED).permutation(int(rows.usable.sum()))
    shuffled = np.argsort(permutation[position])
    by_stratum = shuffled[np.argsort(strata[shuffled], kind="stable")]
    _, starts, counts = np.unique(strata[by_stratum], return_index=True, return_counts=True)
    # How far into its stratum each unit lies: taking the lowest takes the same share of each.
    depth = np.empty(len(units))
    depth[by_stratum] = (np.arange(len(units)) - np.repeat(starts, counts) + 0.5) / np.repeat(counts, counts)
    order = shuffled[np.argsort(depth[shuffled], kind="stable")]
    order = order[sizes[order] < 2 * wanted] if (sizes < 2 * wanted).any() else order[np.argsort(sizes[order])][:1]
    count = np.sum(np.cumsum(sizes[order]) - sizes[order] / 2 < wanted - have)
    taken = units[order[: max(count, not have)]]
    sides[new] = np.where(np.isin(rows.structure.units[new], taken), SEALED, DEVELOPMENT)


def _place_by_time(sides: Array, rows: Rows, times: Array, opened: Array, wanted: int) -> None:
    """The latest rows are sealed. A new row that would put its group on both sides stays unplaced."""
    new, sealed, units = rows.usable & (sides == UNPLACED), rows.usable & (sides == SEALED), rows.structure.units
    earliest = times[rows.usable].min(initial=times.max())
    later = rows.usable & (times > times[rows.usable & (sides == DEVELOPMENT)].max(initial=earliest))
    moments, counts = np.unique(times[later & ~opened], return_counts=True)
    cut = moments[np.abs(np.cumsum(counts[::-1])[::-1] - wanted).argmin()] if len(moments) else times.max() + 1
    cut = times[sealed & later if (sealed & later).any() else sealed].min(initial=cut)
    sides[new & (times < cut) & ~np.isin(units, units[sealed])] = DEVELOPMENT
    sides[new & (times >= cut) & ~np.isin(units, units[sides == DEVELOPMENT])] = SEALED
