"""Every form of a table gives the clean file's split and typed table, and is known to the ledger as the same."""

import datetime

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.forms import save_as
from support.tables import houses
from sweeps.config.compose import compose
from sweeps.errors import InputError
from sweeps.prepare import dataset
from sweeps.prepare.ledger import History
from sweeps.prepare.source import read_source


def sales(seed=0, rows=90):
    rng, start = np.random.default_rng(seed), datetime.datetime(2021, 1, 1)
    more = {
        "pool": rng.choice(["None", "Café", 'a "big"; one,\nheated', "€ extra"], rows),
        "lift": pa.array(rng.random(rows) < 0.5, mask=rng.random(rows) < 0.1),
        "listed": [start + datetime.timedelta(minutes=int(minutes)) for minutes in rng.integers(10**6, size=rows)],
        "debt": rng.normal(0, 1e6, rows).round(2),
    }
    return pa.table(houses(rows, seed).to_pydict() | more)


@pytest.fixture(scope="module")
def understood():
    settings = compose(["data.target=PRICE", "model=linear"]).settings

    def call(table):
        is_path = not hasattr(table, "columns")
        own = settings.changed("data", path=str(table) if is_path else None)
        source = read_source(own.data, None if is_path else table)
        development = dataset.prepare(dataset.Divided(source, History.blank(len(source.table)), own), own).development
        typed, _ = development.columns.read(development.table, strict=True)
        return {
            "schema": development.schema,
            "names": development.columns.names,
            "numbers": np.nan_to_num(typed.numbers, nan=-1).tolist(),
            "categories": [column.to_pylist() for column in typed.categories],
            "targets": development.truth.targets.tolist(),
            "folds": development.splits.fold_of_row.tolist(),
            "hashes": source.hashes.column("debt")[development.rows].tolist(),
        }

    return call


@pytest.mark.parametrize(
    ("ending", "habits"),
    [
        *((ending, {}) for ending in ["csv.gz", "parquet", "parts", "arrow", "arrows", "jsonl", "json", "xlsx"]),
        ("xlsx", {"title": True, "margins": True}),
        ("tsv", {"delimiter": "\t", "encoding": "utf-16"}),
    ],
)
def test_every_kind_of_file(understood, tmp_path, ending, habits):
    clean = understood(save_as(sales(), tmp_path / "clean.csv"))
    assert understood(save_as(sales(), tmp_path / f"other.{ending}", **habits)) == clean
    assert (clean["schema"].numbers, clean["schema"].levels) == (13, (3, 4, 8, 25))


def as_objects(table):
    frame = table.to_pandas().astype(object).set_axis(np.arange(len(table))[::-1])
    return frame.assign(age=frame["age"].where(frame["age"].notna(), "?"))


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table,
        lambda table: table.to_pandas().astype({"town": "category"}),
        lambda table: table.to_pandas().convert_dtypes(),
        as_objects,
        lambda table: pl.from_arrow(table).with_columns(pl.col("town").cast(pl.Categorical)),
    ],
)
def test_every_kind_of_table_in_memory(understood, tmp_path, convert):
    assert understood(convert(sales())) == understood(save_as(sales(), tmp_path / "clean.csv"))


@given(
    seed=st.integers(0, 99),
    marks=st.sampled_from([(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", "\u00a0")]),
    habits=st.fixed_dictionaries(
        {
            "delimiter": st.sampled_from(",;\t|"),
            "encoding": st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le"]),
            "line_end": st.sampled_from(["\n", "\r\n"]),
            "gap": st.sampled_from(["", "?", "NA", "n/a"]),
            "pad": st.sampled_from(["", " "]),
            "dates": st.sampled_from(["%Y-%m-%dT%H:%M:00Z", "%d.%m.%Y %H:%M", "%m/%d/%y %I:%M %p", "%d %b %Y %H:%M"]),
            "booleans": st.sampled_from([("FALSE", "TRUE"), ("No", "Yes"), ("0", "1")]),
            "title": st.booleans(),
            "margins": st.booleans(),
        }
    ),
)
def test_any_mix_of_habits(understood, tmp_path_factory, seed, marks, habits):
    folder = tmp_path_factory.mktemp("habits")
    saved = save_as(sales(seed), folder / "saved.csv", decimal=marks[0], thousands=marks[1], **habits)
    assert understood(saved) == understood(save_as(sales(seed), folder / "clean.csv"))


def test_a_row_of_totals_is_refused(understood, tmp_path):
    path = save_as(houses(), tmp_path / "houses.csv")
    path.write_text(path.read_text() + "30000,12000,Total,135000,90000000,,300\n")
    with pytest.raises(InputError, match="data row 301, says 'Total'"):
        understood(path)
