import json
import sys
import textwrap
from pathlib import Path

import nbformat
import numpy as np
import polars as pl
import pytest

import sweeps as library
from support.forms import save_as
from support.tables import houses, rows

QUICK = ["search.trials=2", "data.drop=[price,grade]"]


@pytest.fixture
def finished(sweeps):
    frame = houses().to_pandas().set_axis([f"h{n}" for n in range(300)]).rename_axis("house")
    return library.run(frame, "SOLD", [*QUICK, "data.id=house"], model="linear", out="run", final=True)


def test_python_and_the_command_give_the_same_run(sweeps, table, tmp_path):
    run = library.run(pl.from_arrow(houses()), target="sold", overrides=[*QUICK, "model=[linear,tree]"])
    printed = sweeps("run", f"data.path={table}", "data.target=sold", *QUICK, "model=[linear,tree]", "--out", "other")
    assert run.trials["loss_mean"].tolist() == [row["loss_mean"] for row in rows(tmp_path / "other", "trials")]
    assert "the rows of table" in printed.err
    assert run.leaderboard["family"].tolist() == ["linear", "tree", "baseline"]
    assert run.leaderboard["trial"][0] == run.chosen["trial"]
    assert f"Chosen: linear, trial {run.chosen['trial']}" in repr(run)
    assert len(run.resume(["search.trials=3"]).trials) == 6
    with pytest.raises(library.InputError, match="no model yet"):
        run.predict(table)
    result = run.final(["final.require.accuracy=1"], family="tree")
    assert (result["verdict"], result["opening"], run.chosen["family"]) == ("NO-GO", 1, "tree")
    assert library.load(run.path).final() == result
    with pytest.raises(library.SealError, match="already opened"):
        library.load("other").final()


def test_predictions_come_back_in_kind_and_in_order_from_any_form(finished, tmp_path):
    new = houses(9, seed=1).append_column("House", [[f"=n{n}" for n in range(9)]])
    expected = finished.predict(new)
    assert expected.column_names == ["house", "prediction", "proba_no", "proba_yes"]
    frame = new.to_pandas().iloc[::-1, ::-1].drop(columns="sold")
    assert finished.predict(frame).sort_index().to_dict("list") == expected.to_pydict()
    assert finished.predict(pl.from_arrow(new)).to_dict(as_series=False) == expected.to_pydict()
    german = save_as(new.slice(4, 1), tmp_path / "one.csv", delimiter=";", decimal=",", encoding="utf-16", title=True)
    assert finished.predict(german).to_dict("list") == expected.slice(4, 1).to_pydict()
    with pytest.raises(library.InputError, match="lacks the column 'garden'"):
        finished.predict(frame.drop(columns="garden"))


def test_the_model_predicts_in_a_process_without_ray(finished, table, start):
    script = "import sys, sweeps; p = sweeps.load('run').predict(sys.argv[1]); print(len(p), 'ray' in sys.modules)"
    assert start([sys.executable, "-c", script, table]).finish().strip() == "300 False"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"table": np.zeros((3, 3))}, "pandas, Polars or Arrow"),
        ({"overrides": "search.trials=2"}, "list of KEY=VALUE"),
        ({"overrides": ["data=digits"]}, "Give only one"),
        ({"model": library.InputError()}, "Give its class"),
        ({"overrides": ["data.memory_gb=1e-6"]}, "would need about"),
    ],
)
def test_a_wrong_argument_is_explained_and_leaves_nothing(arguments, expected):
    with pytest.raises(library.InputError, match=expected):
        library.run(**{"table": houses(), "target": "sold"} | arguments)
    assert not list(Path().iterdir())


NOTEBOOK = """
import pandas as pd, sweeps, torch
class Net(torch.nn.Sequential):
    def __init__(self, in_features, out_features, width=8):
        super().__init__(torch.nn.Linear(in_features, width), torch.nn.ReLU(), torch.nn.Linear(width, out_features))
frame = pd.read_csv("houses.csv").drop(columns=["price", "grade"])
---
run = sweeps.run(frame, "sold", ["model.Net.space.width=16,32", "asha.max_epochs=27"], model=Net)
---
assert run.final()["metrics"]["accuracy"] > 0.75  # on a second Ray
assert set(run.predict(frame)["prediction"]) == {"yes", "no"}
run
"""


@pytest.mark.slow
def test_a_notebook_sweeps_its_own_class(table, start, tmp_path):
    cells = [nbformat.v4.new_code_cell(cell) for cell in NOTEBOOK.split("---")]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), "book.ipynb")
    start([Path(sys.executable).with_name("jupyter-execute"), "--inplace", "book.ipynb"]).finish()
    shown = json.loads((tmp_path / "book.ipynb").read_text())["cells"][-1]["outputs"][-1]["data"]["text/plain"]
    assert "Chosen: Net" in "".join(shown)


def test_it_runs_twice_inside_the_users_hydra_and_ray_and_leaves_both_as_they_were(table, start, tmp_path):
    (tmp_path / "app.yaml").write_text("sweep: [search.trials=2, model=linear, 'data.drop=[price,grade]']")
    script = """
        import hydra, sweeps
        from sweeps.cluster.embedded import embedded_ray
        from sweeps.config.compose import compose

        @hydra.main(config_path=".", config_name="app", version_base=None)
        def main(config):
            with embedded_ray(compose([]).settings.cluster, []):  # as ray.init would, but calling nobody
                import ray
                kept = ray.put("kept")
                first, second = (sweeps.run("houses.csv", "sold", config.sweep) for _ in range(2))
                print("SAME", first.chosen == second.chosen, ray.get(kept), hydra.compose("app") == config)

        main()
    """
    (tmp_path / "app.py").write_text(textwrap.dedent(script))
    assert "SAME True kept True" in start([sys.executable, "app.py"]).finish()
