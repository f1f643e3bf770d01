import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.tables import TOY, houses, predicting
from sweeps.report.export import Export
from sweeps.store.folder import Folder
from sweeps.store.lock import Busy, locked


def test_the_table_the_run_and_the_ledger_can_all_live_on_s3(bucket, sweeps, launch, tmp_path):
    Export(bucket("houses.csv")).write(houses())
    arguments = [*predicting(bucket("houses.csv")), *TOY, f"seal.ledger={bucket('ledger')}", "search.trials=9"]
    killed = launch("run", *arguments, "model.toy.space.epoch_seconds=0.05", "--out", bucket("first"))
    killed.until(lambda: len(Folder(bucket("first/journal")).names()) > 1)
    assert "still running" in sweeps("resume", bucket("first"), status=2).err
    killed.kill()
    sweeps("resume", bucket("first"))
    assert "opening 1" in sweeps("final", bucket("first")).out
    sweeps("predict", bucket("first"), bucket("houses.csv"), "--out", bucket("predictions.parquet"))
    assert len(Folder(bucket("")).read_table("predictions.parquet")) == 300

    assert "already exists" in sweeps("run", *arguments, "--out", bucket("first"), status=2).err
    sweeps("run", *arguments, "--out", bucket("second"))
    assert "already opened" in sweeps("final", bucket("second"), status=4).err
    assert not (tmp_path / "ledger").exists()


def test_a_lock_on_s3_admits_one_at_a_time(bucket):
    folder = Folder(bucket("counted"))
    folder.write("count", b"0")

    def add_one(_):
        with locked(Folder(bucket("counted")), wait_seconds=120):
            folder.write("count", str(int(folder.read("count")) + 1).encode())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(12)))
    assert folder.read("count") == b"12"


def test_the_lease_of_a_vanished_machine_runs_out_and_a_living_ones_does_not(bucket, monkeypatch):
    monkeypatch.setattr("sweeps.store.lock.LEASE_SECONDS", 3)
    folder = Folder(bucket("leased"))
    (folder / ".lock").write("elsewhere-1-0", b"claimed")
    with pytest.raises(Busy), locked(folder, 0):
        pass
    with locked(folder, 60):
        time.sleep(5)
        with pytest.raises(Busy), locked(folder, 0):
            pass
