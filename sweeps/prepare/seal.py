"""Which rows a run develops on and which it tests on, given what the ledger knows of them."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..config.settings import Settings
from ..errors import InputError, SealError
from ..records import Array
from .governing import Governing
from .ledger import DEVELOPMENT, SEALED, UNPLACED, History, KnownGroups
from .placing import Rows, place
from .source import ONLY_TO_PREDICT, Source
from .structure import Structure, first_of_equals
from .target import guess_task, has_target
from .values import as_levels

# Once a seal is opened, this many new rows make a fresh one, if they are a tenth of what seal.fraction asks for.
_LEAST_FRESH_ROWS = 20
# Rows that break the rule of groups or times are left out, as long as they are at most this share of the test rows.
_MOST_CLASHES = 0.25
_NUMBERED_NAME = re.compile(r"(?i)([a-z]|col|column|feat|feature|var|pc|unnamed:)?[ _]?\d+")
RESEAL = "seal.reseal=true draws a new seal; every output then counts the test rows that earlier sweeps saw."


@dataclass
class Division:
    sides: Array  # for the ledger. A row can be on a side and still be left out of this run
    used: Array
    left_out: dict[str, int]  # how many rows, for each reason
    groups_from: dict[str, str] | None = None  # about the table from which new rows' groups have their sides

    @property
    def development(self) -> Array:
        return np.asarray(self.used & (self.sides == DEVELOPMENT))

    @property
    def test(self) -> Array:
        return np.asarray(self.used & (self.sides == SEALED))

    def leave_out(self, rows: Array, reason: str) -> None:
        if count := int(np.sum(rows & self.used)):
            self.left_out[reason], self.used = count, self.used & ~rows


def find_edited_table(source: Source, history: History, settings: Settings) -> dict[str, Any] | None:
    """About the known table whose rows may be among the unmatched ones. Datasets are compared by `dataset_identity`."""
    if source.is_dataset or settings.seal.new_rows:
        return None
    # Numbered columns, as of a NumPy array, are no evidence of another source. So there a similar size is enough.
    names = source.table.column_names
    is_anonymous = sum(bool(_NUMBERED_NAME.fullmatch(name)) for name in names) >= max(2, len(names) - 1)
    return history.lookalike or (history.same_shape if is_anonymous and not history.matched else None)


def divide(source: Source, governing: Governing, history: History, settings: Settings) -> Division:
    if (edited_table := find_edited_table(source, history, settings)) and not settings.seal.reseal:
        raise SealError(
            f"This may be an edited form of {_named(edited_table)}, but not all of its rows can be matched, so "
            "sealed rows could become development rows.\n"
            "- If it is: keep a column of row ids unedited, and name it with data.id=COLUMN. If the earlier table has "
            "none, add one to it, run `sweeps explore` on that with data.id=COLUMN, and repeat the edits.\n"
            "- If the unmatched rows are new, state that with seal.new_rows=true.\n"
            f"- Otherwise, {RESEAL}"
        )
    known = np.full_like(history.sides, UNPLACED) if settings.seal.reseal else history.sides
    division = Division(known, np.ones(len(known), bool), {})
    strata = _strata(source, division, settings)
    for reason, unusable in governing.unusable.items():
        division.leave_out(unusable, reason)
    rows = Rows(division.used, governing.structure(), strata, source.given_as_test)
    _assign_sides(division, known, rows, history, settings)
    if (is_released := _find_releasable_rows(known, rows, history)).any():
        released = replace(division)
        _assign_sides(released, np.where(is_released, np.uint8(DEVELOPMENT), known), rows, history, settings)
        if _has_fresh_seal(released, rows, history, settings):
            division = released
    if rows.given_as_test.any():
        _keep_apart_from_test_file(division, rows, governing, settings)
    else:
        _keep_sides_apart(division, rows, history, settings)
    if rows.structure.times is not None and settings.cv.gap and division.test.any():
        gap = np.unique(rows.structure.times[division.development])[-settings.cv.gap :]
        division.leave_out(division.development & np.isin(rows.structure.times, gap), "in the gap before the test rows")
    _refuse_unsound(division, rows, history, settings)
    return division


def _assign_sides(division: Division, known: Array, rows: Rows, history: History, settings: Settings) -> None:
    groups = None if settings.seal.reseal else history.groups
    division.sides = place(known, rows, history.opened, settings.seal.fraction)
    if groups and rows.structure.times is None and settings.seal.fraction and not rows.given_as_test.any():
        _follow_known_groups(division, known, rows, groups, history, settings)


def _find_releasable_rows(known: Array, rows: Rows, history: History) -> Array:
    """The opened rows that can become development rows without exposing the group of an unopened one."""
    is_sealed, units = known == SEALED, rows.structure.units
    return np.asarray(
        is_sealed & history.opened & ~rows.given_as_test & ~np.isin(units, units[is_sealed & ~history.opened])
    )


def _has_fresh_seal(division: Division, rows: Rows, history: History, settings: Settings) -> bool:
    if rows.given_as_test.any():
        return not history.opened[rows.given_as_test].any()
    fresh_count = np.sum(division.test & ~history.opened)
    return bool(fresh_count >= max(_LEAST_FRESH_ROWS, settings.seal.fraction * rows.usable.sum() / 10))


def _follow_known_groups(
    division: Division, known: Array, rows: Rows, groups: KnownGroups, history: History, settings: Settings
) -> None:
    """New rows of a known group take its side, also if data.group is forgotten or no row of the table is known."""
    inherits = (known == UNPLACED) & rows.usable & (groups.sides != UNPLACED)
    is_released = np.isin(groups.groups, groups.groups[history.opened & (known == DEVELOPMENT)])
    group_sides = np.where(is_released, DEVELOPMENT, groups.sides)
    grouped = (
        rows if rows.structure.grouped else replace(rows, structure=Structure(first_of_equals(groups.groups), True))
    )
    sides = place(
        np.where(inherits, group_sides, known).astype(known.dtype), grouped, history.opened, settings.seal.fraction
    )
    # Another study may number its groups alike. That is no reason to refuse it.
    if history.matched or (rows.structure.grouped and {DEVELOPMENT, SEALED} <= set(np.unique(sides))):
        division.sides, division.groups_from = sides, groups.about if inherits.any() else None


def _strata(source: Source, division: Division, settings: Settings) -> Array:
    """Also leaves out the rows without a target."""
    if source.target is not None:
        data, column = settings.data, source.table[source.target]
        usable = has_target(column, every_word_is_a_class=source.kinds.get(source.target) == "categorical")
        if data.test_path and not usable[source.given_as_test].any():
            raise InputError(f"data.test_path={data.test_path} has no value in '{source.target}'. {ONLY_TO_PREDICT}")
        division.leave_out(~usable, "without a target")
        if usable.any() and (data.task or guess_task(column.filter(usable))) != "regression":
            return np.asarray(as_levels(column).indices)
    return np.zeros(len(source.table), int)


def _named(about: dict[str, str] | None) -> str:
    return "this table" if about is None else f"{about['source']} (split on {about['date']})"


def _keep_apart_from_test_file(division: Division, rows: Rows, governing: Governing, settings: Settings) -> None:
    given, times, units = rows.given_as_test, rows.structure.times, rows.structure.units
    repeats = governing.repeats() if rows.structure.grouped else units
    division.leave_out(np.isin(repeats, repeats[given]) & ~given, "that repeat a test row")
    division.leave_out(np.isin(units, units[given]) & ~given, "that share a group with a test row")
    division.leave_out(division.test & ~given, "sealed by an earlier run")
    if times is not None and division.test.any():
        late = division.development & (times >= times[division.test].min())
        if late.sum() > division.development.sum() / 2:
            raise InputError(
                f"data.time={settings.data.time}: {late.sum():,} of the {division.development.sum():,} development "
                "rows are no earlier than the first row of data.test_path. Give test rows that come later, or leave "
                "one of the two settings out."
            )
        division.leave_out(late, "that are no earlier than the first test row")


def _keep_sides_apart(division: Division, rows: Rows, history: History, settings: Settings) -> None:
    data, units, times = settings.data, rows.structure.units, rows.structure.times
    if not settings.seal.fraction and division.test.any():
        raise SealError(
            f"seal.fraction=0 would train on {division.test.sum():,} sealed rows of {_named(history.matched)}. Leave "
            "the setting out to keep them sealed, or add seal.reseal=true to give their seal up for good."
        )
    division.leave_out(division.sides == UNPLACED, "whose group lies on the other side in time")
    if _has_fresh_seal(division, rows, history, settings):  # any that are still sealed share a group with fresh ones
        division.leave_out(division.test & history.opened, "opened by an earlier final job")

    def settle(clashes: Array, setting: str, fault: str, reason: str) -> None:
        if clashes.sum() > _MOST_CLASHES * division.test.sum():
            raise SealError(
                f"{setting}, but in the seal of {_named(history.matched)}, {fault}, so the test score would flatter. "
                f"{RESEAL}"
            )
        division.leave_out(clashes, reason)

    shared, tests = division.test & np.isin(units, units[division.development]), f"{division.test.sum():,} test rows"
    if rows.structure.grouped:
        fault = f"{shared.sum():,} of the {tests} share a group with development rows"
        settle(shared, f"data.group={data.group}", fault, "sealed, but now in a development group")
    else:
        division.leave_out(shared, "sealed, but now the same as a development row")
    if times is not None and division.test.any() and division.development.any():
        early = division.test & (times <= times[division.development].max())
        late = division.development & (times >= times[division.test].min())
        fault = f"{early.sum():,} of the {tests} are no later than development rows"
        settle(min(early, late, key=np.sum), f"data.time={data.time}", fault, "now on the wrong side in time")


def _refuse_unsound(division: Division, rows: Rows, history: History, settings: Settings) -> None:
    known, table = history.matched is not None and not settings.seal.reseal, _named(history.matched)
    accepted = history.seen_when_placed & (history.sides == SEALED)
    lacks_test = not division.test.any() and (settings.seal.fraction > 0 or rows.given_as_test.any())
    if known and (count := int(np.sum(division.test & history.seen & ~accepted))):
        remedy = RESEAL
        if rows.given_as_test.any():
            remedy = "Give test rows that no sweep has seen, or set seal.reseal=true to have every output count them."
        raise SealError(
            f"{count:,} of the {division.test.sum():,} test rows were given to earlier sweeps, as rows of {table}, so "
            f"their score would flatter. {remedy}"
        )
    if known and lacks_test and history.seen.any():
        raise SealError(
            f"No row is left to seal: sweeps or `explore` have seen them, as rows of {table}. Use the whole table, "
            f"name unseen rows with data.test_path, or do without a test with seal.fraction=0. Or: {RESEAL}"
        )
    if known and not division.development.any() and not rows.given_as_test.any():
        raise SealError(
            f"Every row is sealed, as a row of {table}, so none is left to train on. Use the whole table, or: {RESEAL}"
        )
    if lacks_test or not division.development.any():
        raise InputError(_why_too_few(division, rows, settings))


def _why_too_few(division: Division, rows: Rows, settings: Settings) -> str:
    structure, data = rows.structure, settings.data
    left_out = "".join(f", {count:,} left out {reason}" for reason, count in division.left_out.items())
    sizes = f"{division.development.sum():,} rows to develop on and {division.test.sum():,} to test on{left_out}."
    if structure.times is not None and len(np.unique(structure.times[rows.usable])) == 1:
        return f"data.time={data.time} has only one distinct time, which gives {sizes} Name another column."
    if structure.grouped and structure.times is not None:
        return (
            f"data.group={data.group} and data.time={data.time} cannot both be honoured: there are {sizes} Keep only "
            "the one that matches how the model will be used: on new groups, or on later rows."
        )
    if structure.grouped:
        groups = len(np.unique(structure.units[rows.usable]))
        return f"data.group={data.group} has too few groups ({groups}): there are {sizes} Name a finer column."
    return f"Too few rows: there are {sizes} Check data.target, or bring more rows."
