"""Guarantee 3 under ordinary pandas edits: every row keeps its side and its opening, or the table is refused."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from support.edits import EDITS, LedgerClient, apply_random_edits, make_customers, make_noise
from sweeps.config.compose import compose
from sweeps.errors import SealError
from sweeps.prepare.hashes import RowHashes


@pytest.fixture(scope="module")
def settings():
    return compose([]).settings


@pytest.fixture
def client(tmp_path, settings):
    return LedgerClient(tmp_path / "ledger", settings)


def apply_edits(frame, *names):
    rng = np.random.default_rng(3)  # its first draws choose all numeric columns
    for name in names:
        frame = EDITS[name](frame, rng)
    return frame


@pytest.mark.parametrize("make_table", [make_customers, make_noise])
def test_no_chain_of_edits_moves_a_row_or_forgets_its_opening(client, make_table):
    table = make_table(360, seed=0)
    known, new_rows = table[:300], table[300:]
    client.open_seal(first := client.split(known))
    outcomes = Counter()
    for seed in range(40):
        edited, edits = apply_random_edits(known, new_rows, np.random.default_rng(seed))
        outcomes[outcome := client.classify_edit(known, first, edited)] += 1
        assert outcome != "leaked", edits
    assert outcomes["kept"] > outcomes["refused"] > 0


@pytest.mark.parametrize(
    ("make_table", "edits"),
    [
        (make_noise, ["standardise", "drop_first_row"]),
        (make_customers, ["standardise", "drop_outliers"]),
        (make_customers, ["fillna", "get_dummies", "standardise"]),
        (make_customers, ["standardise", "filter", "drop_columns", "replace_names", "shuffle"]),
        (make_noise, ["round"]),
        (make_noise, ["round", "drop_first_row"]),
        (make_noise, ["standardise", "reorder_columns", "replace_names", "sample"]),
    ],
)
def test_rescaled_or_rounded_table_never_gets_a_new_seal(client, make_table, edits):
    table = make_table(300, seed=1)
    client.open_seal(first := client.split(table))
    assert client.classify_edit(table, first, apply_edits(table, *edits)) != "leaked"


@pytest.mark.parametrize("make_table", [make_customers, make_noise])
def test_new_rows_and_unrelated_tables_need_no_flag(client, make_table):
    table = make_table(600, seed=2)
    first = client.split(table[:300])
    assert client.split(table[300:], record=False).history.matched is None
    for frame in (table, table[150:]):
        assert client.classify_edit(table[:300], first, frame) == "kept"
    unrelated = make_noise(300, 3) if make_table is make_customers else make_customers(300, 3)
    assert client.split(unrelated).history.matched is None


def test_numbered_columns_of_a_known_width_are_refused_even_where_no_statistic_links_them(client):
    table = make_customers(300, seed=1).select_dtypes("number").round(-1)
    client.split(table)
    scrambled = pd.DataFrame(np.random.default_rng(0).normal(size=(200, table.shape[1]))).add_prefix("f")
    with pytest.raises(SealError, match=r"seal\.new_rows=true"):
        client.split(scrambled)
    assert client.split(scrambled.add_prefix("sensor_")).history.matched is None


@pytest.mark.parametrize(("lag", "new_row_count"), [(1, 30), (7, 30), (90, 120), (7, 0)])
def test_lag_feature_does_not_shift_the_match(client, lag, new_row_count):
    rng, dates = np.random.default_rng(0), pd.date_range("2022-01-01", periods=400 + new_row_count)
    series = pd.DataFrame({"date": dates, "promotion": rng.integers(2, size=len(dates))})
    series["sales"] = (series.index / 2 + 20 * series.promotion + rng.normal(100, 5, len(dates))).round()
    first = client.split(series[:400])
    client.open_seal(first)
    assert client.classify_edit(series[:400], first, series.assign(lag=series.sales.shift(lag)).dropna()) == "kept"


def test_principal_components_beside_the_original_target_get_no_new_seal(client):
    rng = np.random.default_rng(0)
    features, target = rng.normal(size=(300, 6)), rng.integers(2, size=300)
    client.split(pd.DataFrame(features, columns=list("abcdef")).assign(target=target))
    components = pd.DataFrame(np.linalg.svd(features)[0][:, :3], columns=["first", "second", "third"])
    with pytest.raises(SealError, match=r"seal\.new_rows=true"):
        client.split(components.assign(target=target))


def test_refusal_names_both_remedies_and_each_works(client, settings):
    table = make_noise(300, seed=4).assign(key=np.arange(300) + 1000)
    first = client.split(table)
    edited = (10 * table + 5).assign(key=table["key"]).sample(200, random_state=0)
    with pytest.raises(SealError, match=r"(?s)data\.id=COLUMN.*seal\.new_rows=true"):
        client.split(edited.drop(columns="key"))
    client.settings = settings.changed("data", id="key")
    assert (client.split(edited, record=False).division.test == first.division.test[edited.index]).all()

    other_unit = 1000 * make_noise(300, seed=5)
    client.settings = settings.changed("seal", new_rows=True)
    declared = client.split(other_unit)
    assert (declared.history.matched, declared.facts(None)["seal"]["seen_test_rows"]) == (None, 0)
    client.settings = settings
    assert (client.split(other_unit).division.test == declared.division.test).all()


def test_reseal_of_an_unmatched_table_counts_all_test_rows_as_seen(client, settings):
    table = make_noise(300, seed=6)
    client.split(table)
    client.settings = settings.changed("seal", reseal=True)
    assert client.split((10 * table)[1:]).facts(None)["seal"]["seen_test_rows"] == 60


def test_rows_that_differ_only_in_a_dropped_column_are_refused_once_their_order_is_lost(client):
    base = make_customers(150, seed=7)
    table = pd.concat([base, base.assign(town="Erfurt")], ignore_index=True)
    first = client.split(table)
    assert client.classify_edit(table, first, table.drop(columns="town")) == "kept"
    assert client.classify_edit(table, first, table.drop(columns="town").sample(200, random_state=0)) == "refused"


def test_ledger_without_percentiles_refuses_a_rounded_table(client):
    table = make_noise(300, seed=8)
    first = client.split(table, record=False)
    arrays = first.source.hashes.to_arrays()
    old = RowHashes.from_arrays({name: arrays[name] for name in list(arrays)[:-4]})
    client.ledger.add_sighting(replace(first.sighting(), hashes=old), first.history)
    assert client.classify_edit(table, first, table[1:].round(4)) == "refused"
    assert client.classify_edit(table, first, table[1:]) == "kept"
    client.split(table)  # records the percentiles
    assert client.split(make_noise(300, seed=9)).history.matched is None
