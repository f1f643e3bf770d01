"""Once fresh rows form a new seal, the rows that were opened earlier are development rows."""

import numpy as np

from support.edits import LedgerClient, make_customers
from sweeps.config.compose import compose


def test_monthly_releases_train_on_all_earlier_rows(tmp_path):
    client = LedgerClient(tmp_path, compose(["data.time=day"]).settings)
    table = make_customers(1200, seed=0).assign(day=np.arange(1200) // 5)
    for row_count, first_test_row in [(400, 320), (460, 400), (520, 460), (1200, 960)]:
        divided = client.split(table[:row_count])
        assert np.flatnonzero(divided.division.development).tolist() == list(range(first_test_row))
        assert np.flatnonzero(divided.division.test).tolist() == list(range(first_test_row, row_count))
        assert divided.facts(None)["seal"]["openings"] == []
        client.open_seal(divided)


def test_opened_rows_stay_sealed_until_there_are_enough_fresh_ones(tmp_path):
    client, table = LedgerClient(tmp_path), make_customers(400, seed=0)
    client.open_seal(first := client.split(table[:300]))
    opened = np.flatnonzero(first.division.test)
    assert client.split(table[:310]).division.test[opened].all()
    grown = client.split(table).division
    assert grown.development[opened].all()
    assert grown.test[300:].sum() == grown.test.sum() == 80


def test_opened_groups_are_released_whole_and_only_for_fresh_groups(tmp_path):
    client = LedgerClient(tmp_path, compose(["data.group=street"]).settings)
    streets = np.concatenate([np.arange(300) // 10, np.arange(100) % 50])
    table = make_customers(400, seed=0).assign(street=streets)
    client.open_seal(client.split(table[:300]))
    division = client.split(table).division
    assert division.used.all()
    assert set(streets[division.test]) == set(range(30, 50))
