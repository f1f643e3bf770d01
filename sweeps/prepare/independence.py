"""Stopping before the seal is drawn, where a random split would put dependent rows on both of its sides."""

import shlex

import numpy as np

from ..config.settings import NO_COLUMN, Data
from ..errors import InputError
from ..records import Array
from .column_names import classify_name
from .correlation import encode_labels
from .dataset import Divided
from .dependence import Dependence, DependenceDetector
from .source import Source
from .values import as_numbers, is_unreadable

_MIN_ROW_COUNT = 20
_MAX_POSSIBLE_TARGETS = 8
_MIN_RELATIVE_CORRELATION = 0.5


class DependentRowsError(InputError):
    """The rows depend on one another, and neither data.group nor data.time says how."""


def validate_independence(divided: Divided, data: Data) -> None:
    """Reads only the would-be development rows."""
    source = divided.source
    # A split by time scores later rows, of known groups or not, which is the use that data.time states.
    checks_time = source.time is None and not data.is_stated_independent("time")
    checks_groups = source.time is None and source.group is None and not data.is_stated_independent("group")
    if source.is_dataset or not (checks_groups or checks_time):
        return
    rows = np.flatnonzero(divided.division.development)
    rows = rows[divided.governing.repeats(rows) == np.arange(len(rows))]  # exact repeats never cross a split
    if len(rows) < _MIN_ROW_COUNT:
        return
    columns = [name for name in source.table.column_names if name not in (source.target, source.weight, source.group)]
    detector = DependenceDetector(source.table, rows, columns, source.features, data)
    if source.target is None:
        targets = _list_possible_targets(source, rows)
        group_columns = [name for name in columns if classify_name(name) == "identifier"]
    else:
        targets, group_columns = [source.target], columns
    for target in targets:
        group = _select_group(detector.find_groups(target, group_columns)) if checks_groups else None
        group_column = group.column if group else source.group
        group_ids = None if group_column is None else encode_labels(source.table[group_column].take(rows))
        time = detector.find_time(target, group_ids) if checks_time else None
        if group or time:
            raise DependentRowsError(_format_error(source, target, group, time))


def _select_group(groups: list[Dependence]) -> Dependence | None:
    """The coarsest that is about as strong as the first: a split by visit would still divide a patient's rows."""
    similar = [
        group
        for group in groups
        if group.evidence == groups[0].evidence
        and group.correlation >= _MIN_RELATIVE_CORRELATION * groups[0].correlation
    ]
    return min(similar, key=lambda group: group.level_count, default=None)


def _list_possible_targets(source: Source, rows: Array) -> list[str]:
    """For `explore` without data.target: the last columns, except identifiers, dates and row counters."""
    names = []
    for name in reversed(source.features):
        if not is_unreadable(source.table[name]) and classify_name(name) != "identifier":
            cells = source.table[name].take(rows[:1000])
            numbers, is_text = as_numbers(cells)
            if len(cells.unique()) <= _MIN_ROW_COUNT if is_text.any() else np.any(numbers[1:] < numbers[:-1]):
                names.append(name)
        if len(names) == _MAX_POSSIBLE_TARGETS:
            break
    return names


def _format_error(source: Source, target: str, group: Dependence | None, time: Dependence | None) -> str:
    findings, options = [], []
    if group:
        findings.append(
            f"'{group.column}' identifies {group.level_count:,} groups whose rows have similar values of '{target}' "
            f"(correlation {group.correlation:.2f})"
        )
        options.append((f"data.group={group.column}", "to validate and test on new groups"))
    if time:
        findings.append(
            f"rows that are close in '{time.column}' have similar values of '{target}' "
            f"(correlation {time.correlation:.2f})"
        )
        options.append((f"data.time={time.column}", "to validate and test on later rows"))
    if group:
        options.append((f"data.group={NO_COLUMN}", "if the model will only predict for these same groups"))
    if time:
        options.append((f"data.time={NO_COLUMN}", "if the model will only predict within this same period"))
    if source.target is None:
        options.append(("data.target=COLUMN", f"if '{target}' is not the target, to check only the one that is"))
    width = max(len(shlex.quote(override)) for override, _ in options)
    return "\n".join(
        [
            f"The rows of {source.name} are not independent: {', and '.join(findings)}. A random split would make "
            "every score optimistically biased, so this command has sealed nothing. Run it again with:",
            *(f"  {shlex.quote(override):{width}}   {purpose}" for override, purpose in options),
        ]
    )
