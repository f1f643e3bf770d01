"""Numbers with a currency or percent sign."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.tables import save, summary
from sweeps.errors import InputError
from sweeps.prepare.hashes import hash_rows
from sweeps.prepare.kinds import Hints, infer_columns
from sweeps.prepare.target import has_target
from sweeps_data.files import read_table


def read_numbers(cells, **hints):
    table = pa.table({"x": cells})
    columns = infer_columns(table, np.arange(len(table)), ["x"], Hints(source_rows=len(table), **hints))
    assert columns.numeric == ("x",)
    return columns.read(table, strict=True)[0].numbers[0]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,200.50", "$7", " $ 3.25 ", "", "N/A", "0"], [1200.5, 7, 3.25, np.nan, np.nan, 0]),
        (["-$5.50", "$-6", "($1,000.00)", "$ (8.00)", "$ -", "-"], [-5.5, -6, -1000, -8, 0, np.nan]),
        (["12%", "7.5 %", "-0.125%", ".5%"], [12, 7.5, -0.125, 0.5]),
        (["12,5%", "7%"], [12.5, 7]),
        (["1.200,50 €", "1.300 €", "1\u00a0400\u00a0€"], [1200.5, 1300, 1400]),
        (["R$ 5,25", "R$ 1.000,00"], [5.25, 1000]),
        (["$1,200", "$950"], [1200, 950]),
        (["$1.299", "$1.349"], [1.299, 1.349]),
        (["₹1,20,000", "₹500"], [120_000, 500]),
        ([f"${value}" for value in range(30)], range(30)),
    ],
)
def test_amounts_are_numbers(cells, expected):
    np.testing.assert_array_equal(read_numbers(cells), expected)


@pytest.mark.parametrize("cells", [["1.200 €", "950 €"], ["$1.200", "$950"]])
def test_ambiguous_mark_needs_a_setting(cells):
    with pytest.raises(InputError, match=r"Column 'x'.*1\.200.*data\.decimal"):
        read_numbers(cells)
    assert read_numbers(cells, decimal=",").tolist() == [1200, 950]


def test_price_levels_and_ranges_stay_categories():
    table = pa.table({"level": ["$", "$$", "$$$"] * 9, "band": ["$0-$10", "$10-$20", "$20+"] * 9})
    assert list(infer_columns(table, np.arange(27), table.column_names, Hints()).categorical) == ["level", "band"]


def test_missing_amounts_are_no_targets():
    assert has_target(pa.chunked_array([["$1", "-", "None", "$2.50"]])).tolist() == [True, False, False, True]


def test_reader_keeps_the_text_that_ledgers_have_hashed(tmp_path):
    table = pa.table({"price": ["$1,200.50", "$7.00"], "rate": ["12%", "3.5%"]})
    loaded = read_table(str(save(table, tmp_path / "table.csv")), others="value")
    assert loaded.to_pydict() == table.to_pydict()
    assert hash_rows(loaded).digest == "6177adc097a1506c41d0de35b8fa64e5e3b879cb48281692ab36b43e905d90d0"


def test_run_explore_and_predict_read_amounts(sweeps, tmp_path):
    rng = np.random.default_rng(0)
    cost, rate = rng.uniform(100, 5000, 200).round(2), rng.integers(2, 40, 200)
    price = 2 * cost + 50 * rate
    table = pa.table(
        {
            "cost": [f"${value:,.2f}" for value in cost],
            "rate": [f"{value}%" for value in rate],
            "price": [f"${value:,.2f}" for value in price],
        }
    )
    data = f"data.path={save(table, tmp_path / 'table.csv')}", "data.target=price"
    sweeps("run", *data, "model=linear", "model.linear.space.strength=0", "search.trials=1", "--out", "run", "--final")
    assert summary(tmp_path / "run")["test"]["metrics"]["rmse"] < 0.01
    described = json.loads(sweeps("explore", *data, "--json").out)["columns"]
    assert (described["rate"]["max"], described["cost"]["median"]) == (39, pytest.approx(np.median(cost), rel=0.1))
    sweeps("explore", *data, "--out", "development.csv")
    assert "the rows of table.csv" in sweeps("explore", "data.path=development.csv", data[1], "seal.fraction=0").err

    def predict(status=0, **columns):
        new_path = save(pa.table(columns), tmp_path / "new.csv")
        error_text = sweeps("predict", "run", new_path, "--out", "out.parquet", status=status).err
        return error_text if status else pq.read_table("out.parquet")["prediction"].to_pylist()

    assert predict(cost=["$1,200"], rate=["12%"]) == predict(cost=[1200], rate=[12]) == pytest.approx([3000])
    assert "'rate' had percentages" in predict(2, cost=[1200], rate=[0.12])
    assert "'cost' holds numbers" in predict(2, cost=["€1,200.00"], rate=["12%"])


def test_data_decimal_decides_an_ambiguous_target(sweeps, tmp_path):
    table = pa.table({"size": np.arange(100, 200), "price": [f"1.{value} €" for value in range(100, 200)]})
    arguments = f"data.path={save(table, tmp_path / 'table.csv')}", "data.target=price", "model=linear"
    assert "data.decimal" in sweeps("run", *arguments, status=2).err
    sweeps("run", *arguments, "data.decimal=,", "data.thousands=.", "search.trials=1", "--out", "run")
    assert summary(tmp_path / "run")["baseline"]["loss_mean"] == pytest.approx(100**2 / 12, rel=0.2)
