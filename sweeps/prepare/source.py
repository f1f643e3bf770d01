"""The user's table, read and checked against the columns that the settings name."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..config.instances import import_target
from ..config.nested import targets
from ..config.settings import Data
from ..errors import InputError, suggest
from ..records import Array
from .columns import find_column, with_columns
from .frames import as_table
from .hashes import RowHashes, hash_rows
from .items import GROUP, ID, LABEL, PLACE, add_namespace, get_class_names, list_items
from .limits import refuse_too_large
from .reading import Role, folded, notes_of
from .values import as_numbers, is_unreadable

_TOTALS = re.compile(r"\s*((grand )?totals?|sum|summe|gesamt|totale?|totaal):?\s*", re.IGNORECASE)
ONLY_TO_PREDICT = "Test rows need theirs. For rows without, run without data.test_path and then use `sweeps predict`."


@dataclass(frozen=True)
class Source:
    table: pa.Table  # any rows of data.test_path come last
    own_rows: int
    name: str
    target: str | None  # `explore` can do without
    id: str | None
    group: str | None
    time: str | None
    weight: str | None
    features: list[str]
    kinds: dict[str, str]  # of the columns in data.categorical, data.numeric and data.dates
    not_in_test_file: tuple[int, ...]  # the places of the columns that data.test_path lacks
    is_dataset: bool = False
    notes: dict[str, Any] = field(default_factory=dict)  # on how the file was read
    class_names: tuple[str, ...] = ()  # of a dataset, in the order of its own indices
    namespace: str = ""  # of a dataset whose ids another one has too

    @cached_property
    def hashes(self) -> RowHashes:
        table = add_namespace(self.table.drop_columns(list(PLACE)), self.namespace) if self.is_dataset else self.table
        return hash_rows(table, self.id)

    @property
    def given_as_test(self) -> Array:
        return np.arange(len(self.table)) >= self.own_rows

    def place(self, row: int) -> str:
        own = row < self.own_rows
        return f"data row {row + 1}" if own else f"data row {row - self.own_rows + 1} of data.test_path"


def read_table(data: Data, table: Any, name: str, roles: Mapping[str, Role], others: Role, **more: Any) -> pa.Table:
    """`table` is a path, or a table in memory that messages call `name`."""
    if isinstance(table, str):
        roles = {folded(column): role for column, role in roles.items()}
        return import_target("data.reader", data.reader)(
            table, roles=roles, others=others, **data.reader_options | more
        )
    plain = as_table(table, name)
    refuse_too_large(name, len(plain), plain.num_columns, plain.nbytes, data.memory_gb)
    return plain


def _roles(data: Data) -> dict[str, Role]:
    named: dict[Role, list[str | None]] = {
        "value": [data.weight, *data.numeric],
        "unused": [*data.drop],
        "text": [data.target, data.time, *data.dates, *data.transform_columns],
        "label": [data.id, data.group, *data.categorical],
    }
    return {column: role for role, columns in named.items() for column in columns if column is not None}


def source_name(data: Data) -> str:
    if data.path is not None:
        return os.path.basename(data.path.partition("?")[0].rstrip("/"))
    loader = data.loader or data.dataset or {}
    return str(loader.get("name") or loader.get("_target_") or "table")


def _own_rows(data: Data) -> Any:
    if data.path is not None:
        return data.path
    if data.loader is None:
        raise InputError(
            "There is no table to learn from. Name yours with data.path=FILE data.target=COLUMN, "
            "or try a sample with data=breast_cancer."
        )
    arguments = dict(data.loader)
    load = import_target("data.loader._target_", str(arguments.pop("_target_", None)))
    return load(**arguments)


def _read_dataset(data: Data, node: dict[str, Any]) -> Source:
    for key in ("id", "group", "time", "weight", "drop", "categorical", "numeric", "dates", "loader"):
        if getattr(data, key):
            raise InputError(f"data.{key} is for tables. A dataset has `labels`, and may have `ids` and `groups`.")
    table = list_items(node, data.path)
    group = GROUP if GROUP in table.column_names else None
    source = Source(table, len(table), source_name(data), LABEL, ID, group, None, None, [], {}, (), is_dataset=True)
    source = replace(source, class_names=get_class_names(table))
    return (
        source if data.test_path is None else _with_test_rows(source, list_items(node, data.test_path), data.test_path)
    )


def read_source(data: Data, given: Any = None, exploring: bool = False) -> Source:
    """`given` is a table in memory. When `exploring`, no target is needed and all cells stay as they were typed."""
    for key in ("transform", "dataset", "collate", "augment"):
        for named in targets(getattr(data, key)):
            import_target(f"data.{key}._target_", named)
    if data.dataset is not None:
        return _read_dataset(data, data.dataset)
    name, read = (
        source_name(data),
        partial(read_table, data, roles=_roles(data), others="text" if exploring else "value"),
    )
    table = read(_own_rows(data) if given is None else given, name)
    names = table.column_names
    if not len(table):
        raise InputError(f"{name} has column names but no rows.")
    if len(names) == 1:
        raise InputError(
            f"{name} has only one column, '{names[0][:80]}'. If that line is a title, set data.skip_rows to the "
            "number of lines above the header; if it is the header, set data.delimiter."
        )
    _refuse_totals(table, name)
    if data.target is None and not exploring:
        raise InputError(f"Name the column to predict with data.target=COLUMN. {suggest('', names)}")
    try:
        roles = {
            role: None if (column := getattr(data, role)) is None else find_column(f"data.{role}", column, names)
            for role in ("target", "id", "group", "time", "weight")
        }
    except InputError as error:
        if (above := notes_of(table).get("lines_above")) is not None:
            error.add_note(
                f"Line {above + 1} was taken for the header, as {notes_of(table)['encoding']} text. If that is wrong, "
                "set data.skip_rows to the number of lines above it, or data.encoding."
            )
        raise
    target, dropped = roles["target"], {find_column("data.drop", column, names) for column in data.drop}
    for role, column in [*roles.items(), *(("drop", column) for column in dropped)]:
        if column is not None and column == target and role != "target":
            raise InputError(f"'{target}' is both data.target and in data.{role}. Take it out of data.{role}.")
        if column is not None and role != "drop" and is_unreadable(table[column]):
            raise InputError(f"data.{role}={column} holds lists, records or bytes. Name a column of single values.")
    kinds: dict[str, str] = {}
    for kind in ("categorical", "numeric", "dates"):
        for column in (find_column(f"data.{kind}", each, names) for each in getattr(data, kind)):
            if kinds.setdefault(column, kind) != kind:
                raise InputError(f"'{column}' is in both data.{kinds[column]} and data.{kind}. Take it out of one.")
    if (time := roles["time"]) is not None and (data.time_format or as_numbers(table[time])[1].any()):
        kinds.setdefault(time, "dates")
    no_features = {column for role, column in roles.items() if role != "time"} | dropped
    features = [column for column in names if column not in no_features]
    source = Source(
        table,
        len(table),
        name,
        **roles,
        features=features,
        kinds=kinds,
        not_in_test_file=(),
        is_dataset=False,
        notes=notes_of(table),
        class_names=(),
        namespace="",
    )
    if data.test_path is None:
        return source
    return _with_test_rows(source, read(data.test_path, "data.test_path", like=source.notes), data.test_path)


def _refuse_totals(table: pa.Table, name: str) -> None:
    for column in (column for column in table.columns if pa.types.is_string(column.type) and len(table) > 2):
        last = column[-1].as_py()
        if _TOTALS.fullmatch(last or "") and pc.index(column, last).as_py() == len(table) - 1:
            raise InputError(f"{name}: the last row, data row {len(table)}, says {last!r}. Remove a row of totals.")


def _with_test_rows(source: Source, test: pa.Table, path: str) -> Source:
    table, columns = source.table, []
    if not len(test):
        raise InputError(f"data.test_path={path} has column names but no rows.")
    test = with_columns(test, source.features, f"data.test_path={path}")
    for role in ("target", "group", "time", "weight"):
        if (column := getattr(source, role)) is not None:
            if column.casefold() not in map(str.casefold, test.column_names):
                remedy = ONLY_TO_PREDICT if role == "target" else f"Add it, or leave data.{role} out."
                raise InputError(f"data.test_path={path} lacks the {role}, '{column}'. {remedy}")
            test = with_columns(test, [column], path)
    for name, own in zip(table.column_names, table.columns, strict=True):
        other = test[name] if name in test.column_names else pa.chunked_array([pa.nulls(len(test), own.type)])
        if other.type != own.type:
            own, other = (_as_strings(column) for column in (own, other))
        columns.append(pa.chunked_array([*own.chunks, *other.chunks], own.type))
    lacking = tuple(place for place, name in enumerate(table.column_names) if name not in test.column_names)
    return replace(source, table=pa.table(columns, table.column_names), not_in_test_file=lacking)


def _as_strings(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pa.chunked_array([pa.nulls(len(column), pa.string())]) if is_unreadable(column) else column.cast(pa.string())
