"""How often the check for dependent rows stops seeded synthetic tables, of dependent and of independent kinds.

python benchmarks/dependence.py [--repeats 100]
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from sweeps.config.compose import compose
from sweeps.config.settings import Settings
from sweeps.prepare.dataset import Divided
from sweeps.prepare.independence import DependentRowsError, validate_independence
from sweeps.prepare.ledger import History
from sweeps.prepare.source import read_source
from sweeps.records import Array

type TableFactory = Callable[[np.random.Generator], pa.Table]


def build_table(rng: np.random.Generator, columns: dict[str, Any], effect: Array, class_count: int) -> pa.Table:
    """Adds two features and the target `y`, which is `effect` plus a variance of 0.5, and shuffles the rows."""
    x1, x2, noise = rng.normal(size=(3, len(effect)))
    target: Array = effect + 0.5 * x1 + 0.5 * noise
    if class_count:
        target = np.array(list("abcdef"))[target.argsort().argsort() * class_count // len(target)]
    return pa.table(columns | {"x1": x1, "x2": x2, "y": target}).take(rng.permutation(len(effect)))


def make_groups(
    rng: np.random.Generator,
    name: str,
    group_count: int,
    group_size: int,
    label_format: str | None = None,
    class_count: int = 0,
    effect_std: float = 1.0,
    trait_count: int = 0,
) -> pa.Table:
    """Traits are features that are nearly constant within a group."""
    ids = np.arange(group_count).repeat(group_size)
    columns: dict[str, Any] = {name: [label_format.format(index) for index in ids] if label_format else ids + 100}
    for index in range(trait_count):
        columns[f"trait{index}"] = rng.normal(size=group_count)[ids] + 0.3 * rng.normal(size=len(ids))
    return build_table(rng, columns, effect_std * rng.normal(size=group_count)[ids], class_count)


def make_series(
    rng: np.random.Generator,
    name: str,
    day_count: int,
    rows_per_day: int,
    date_format: str | None = "%Y-%m-%d",
    class_count: int = 0,
    effect_std: float = 1.0,
    is_panel: bool = False,
) -> pa.Table:
    """An AR(1) effect with coefficient 0.9. In a panel, each of a day's rows belongs to a series of its own."""
    effect: Array = rng.normal(size=(day_count, rows_per_day if is_panel else 1))
    for day in range(1, day_count):
        effect[day] = 0.9 * effect[day - 1] + np.sqrt(0.19) * effect[day]
    days = np.arange(day_count).repeat(rows_per_day)
    dates = (np.datetime64("2021-01-01") + days.astype("timedelta64[D]")).tolist()
    columns: dict[str, Any] = {name: [date.strftime(date_format) for date in dates] if date_format else days}
    if is_panel:
        columns["town"] = [f"town {index % rows_per_day}" for index in range(len(days))]
    return build_table(
        rng, columns, effect_std * np.broadcast_to(effect, (day_count, rows_per_day)).ravel(), class_count
    )


def make_quantity(rng: np.random.Generator) -> pa.Table:
    """A whole number that all but determines the target, nonlinearly, and a feature that follows it."""
    age = rng.integers(18, 80, 1500)
    return build_table(rng, {"age": age, "income": age + rng.normal(0, 5, len(age))}, 4 * np.sin(age / 6), 0)


def make_rare_class(rng: np.random.Generator) -> pa.Table:
    table = make_series(rng, "date", 300, 2, effect_std=0).drop_columns("y")
    return table.append_column("user_id", [rng.integers(200, size=600)]).append_column("y", [rng.random(600) < 0.02])


def bind(factory: Callable[..., pa.Table], *arguments: Any, **options: Any) -> TableFactory:
    return lambda rng: factory(rng, *arguments, **options)


# Each kind's factory, and the override that must be proposed.
DEPENDENT_KINDS: dict[str, tuple[TableFactory, str]] = {
    "integer ids, 40 x 25": (bind(make_groups, "patient", 40, 25), "data.group=patient"),
    "text ids, 300 x 2": (bind(make_groups, "CustomerID", 300, 2, "C{:04}"), "data.group=CustomerID"),
    "few groups, 8 x 100": (bind(make_groups, "site", 8, 100, "S{}"), "data.group=site"),
    "two classes, 60 x 5": (bind(make_groups, "user_id", 60, 5, class_count=2), "data.group=user_id"),
    "five classes, 60 x 20": (bind(make_groups, "user_id", 60, 20, class_count=5), "data.group=user_id"),
    "weak effect, 100 x 10": (bind(make_groups, "subject", 100, 10, effect_std=0.35), "data.group=subject"),
    "neutral name, traits": (bind(make_groups, "k", 40, 25, trait_count=2), "data.group=k"),
    "neutral name, traits, classes": (bind(make_groups, "k", 60, 10, "n{}", 2, trait_count=3), "data.group=k"),
    "neutral name, 300 x 3": (bind(make_groups, "k", 300, 3, "{:x}z"), "data.group=k"),
    "neutral name, strong effect": (bind(make_groups, "k", 40, 25, effect_std=2), "data.group=k"),
    "ISO dates, 300 x 1": (bind(make_series, "date", 300, 1), "data.time=date"),
    "short series, 80 x 1": (bind(make_series, "date", 80, 1), "data.time=date"),
    "day-first dates, 60 x 24": (bind(make_series, "when", 60, 24, "%d.%m.%Y"), "data.time=when"),
    "US dates, classes": (bind(make_series, "when", 200, 3, "%m/%d/%y", 2), "data.time=when"),
    "compact dates": (bind(make_series, "when", 200, 3, "%Y%m%d"), "data.time=when"),
    "day numbers": (bind(make_series, "day", 200, 3, None), "data.time=day"),
    "panel of 30 series": (bind(make_series, "date", 60, 30, is_panel=True), "data.time=date"),
}
INDEPENDENT_KINDS: dict[str, TableFactory] = {
    "ids without effect, 40 x 25": bind(make_groups, "patient", 40, 25, effect_std=0, trait_count=2),
    "ids without effect, 30 x 3": bind(make_groups, "patient", 30, 3, "P{}", 2, effect_std=0),
    "dates without effect, 100 x 1": bind(make_series, "date", 100, 1, effect_std=0),
    "dates without effect, classes": bind(make_series, "date", 100, 10, class_count=3, effect_std=0),
    "panel without effect": bind(make_series, "date", 40, 10, effect_std=0, is_panel=True),
    "rare class, ids and dates": make_rare_class,
    "30 informative towns": bind(make_groups, "town", 30, 30, "T{}", effect_std=2, trait_count=1),
    "300 informative occupation codes": bind(make_groups, "occupation_id", 300, 5, effect_std=2),
    "neutral name, 30 informative levels": bind(make_groups, "k", 30, 30, "T{}", effect_std=0.6),
    "informative date of birth": bind(make_series, "date_of_birth", 300, 2),
    "informative whole number": make_quantity,
}


def get_stop_message(table: pa.Table, settings: Settings) -> str:
    """Empty if the table is not stopped."""
    source = read_source(settings.data, table)
    try:
        validate_independence(Divided(source, History.blank(len(table)), settings), settings.data)
    except DependentRowsError as error:
        return str(error)
    return ""


def count_stops(factory: TableFactory, expected_text: str, settings: Settings, repeat_count: int) -> int:
    messages = (get_stop_message(factory(np.random.default_rng(seed)), settings) for seed in range(repeat_count))
    return sum(expected_text in message for message in messages)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=100)
    repeat_count = parser.parse_args().repeats
    count = partial(
        count_stops, settings=compose(["data.target=y", "model=linear"]).settings, repeat_count=repeat_count
    )
    for kind, (factory, override) in DEPENDENT_KINDS.items():
        print(f"dependent    {kind:40} {count(factory, override)} of {repeat_count}")
    for kind, factory in INDEPENDENT_KINDS.items():
        print(f"independent  {kind:40} {count(factory, 'not independent')} of {repeat_count}")


if __name__ == "__main__":
    main()
