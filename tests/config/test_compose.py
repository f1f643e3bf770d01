import subprocess
import sys

import numpy as np
import pytest
import yaml

from sweeps.config import groups
from sweeps.config.compose import compose
from sweeps.config.space import Choice, Interval


def space(*overrides):
    return compose(["model=mlp", *overrides]).families["mlp"].space


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize(
    ("name", "text", "domain"),
    [
        ("lr", "0.01", Choice([0.01])),
        ("lr", "1e-3,1e-2", Choice([1e-3, 1e-2])),
        ("lr", "tag(log, interval(1e-4,1e-2))", Interval(1e-4, 1e-2, log=True)),
        ("depth", "choice(2,3)", Choice([2, 3])),
        ("depth", "range(1,4)", Choice(range(1, 4))),
        ("width", "int(interval(8,64))", Interval(8, 64, whole=True)),
        ("width", "tag(log,range(8,65))", Interval(8, 64, log=True, whole=True)),
        ("optimizer", "adamw,sgd", Choice(["adamw", "sgd"])),
    ],
)
def test_the_search_grammar_is_the_same_on_the_command_line_and_in_yaml(name, text, domain, tmp_path):
    assert space(f"model.mlp.space.{name}={text}").domains[name] == domain
    write(tmp_path / "conf/experiment/e.yaml", f"# @package _global_\nmodel:\n  mlp:\n    space:\n      {name}: {text}")
    assert compose(["experiment=e"], "conf").families["mlp"].space.domains[name] == domain


def test_draws_fill_their_domains_and_momentum_is_searched_only_for_sgd():
    searched, rng = (
        space("model.mlp.space.optimizer=adamw,sgd", "model.mlp.space.depth=int(interval(1,3))"),
        np.random.default_rng(0),
    )
    draws = [searched.draw(rng) for _ in range(600)]
    assert {("momentum" in draw, draw["optimizer"]) for draw in draws} == {(True, "sgd"), (False, "adamw")}
    assert np.bincount([draw["depth"] for draw in draws]) == pytest.approx([0, 200, 200, 200], abs=40)
    assert np.median([draw["lr"] for draw in draws]) == pytest.approx((1e-3 * 2e-2) ** 0.5, rel=0.3)


def test_the_default_configuration_is_moved_into_the_users_space():
    default = space("model.mlp.space.lr=interval(0.01,0.1)", "model.mlp.space.width=16,32").default()
    assert (default["lr"], default["width"], default["depth"]) == (0.01, 32, 2)


def test_hydra_habits_work(monkeypatch):
    monkeypatch.setenv("COLUMN", "from the shell")
    habits = ["model=linear,mlp", "+search.trials=7", "++seed=3", "~asha.patience", "~model.mlp.space.dropout"]
    config = compose(
        [*habits, "data.target=${oc.env:COLUMN}", "hydra.run.dir=out/${seed}", "cv={folds:4}", "+experiment=quick"]
    )
    settings = config.settings
    assert (list(settings.model), settings.search.trials, settings.asha.patience) == (["linear", "mlp"], 7, None)
    assert (settings.data.target, config.out, settings.cv.folds, settings.asha.max_epochs) == (
        "from the shell",
        "out/3",
        4,
        27,
    )
    assert "dropout" not in settings.model["mlp"].space
    assert list(compose(["model=mlp"]).settings.model) == ["mlp"]


@pytest.mark.parametrize(
    "name", ["sale price", "a,b", "size (m²)", "it's", "1e3", "true", "x=y", "[red]", "${x}", "#1", "~"]
)
def test_column_names_and_paths_need_no_quoting(name, tmp_path):
    data = compose([f"data.target={name}", f"data.path=my {name}.csv"]).settings.data
    assert (data.target, data.path) == (name, str(tmp_path / f"my {name}.csv"))


def test_lists_of_columns_need_quotes_only_around_commas():
    assert compose(["data.drop=[sale price, 007,'a,b',size (m²)]"]).settings.data.drop == [
        "sale price",
        "007",
        "a,b",
        "size (m²)",
    ]
    assert compose(["data.drop=id"]).settings.data.drop == ["id"]


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("search.trails=5", ["search.trails=5", "'search.trials'"]),
        ("+serch.trials=5", ["serch.trials=5", "'search.trials'"]),
        ("trials=5", ["trials=5", "'search.trials'"]),
        ("model=mpl", ["model=mpl", "'mlp'"]),
        ("model=[linear,mpl]", ["'mpl'", "'mlp'"]),
        ("model=[]", ["model=[]", "linear, mlp"]),
        ("model.mpl.space.lr=0.1", ["model.mpl.space.lr=0.1", "'mlp'"]),
        ("model.mlp.lr=0.1", ["model.mlp.lr=0.1", "'model.mlp.space.lr'"]),
        ("model.lr=0.1", ["model.mlp.space.lr=0.1"]),
        ("model.mlp.space.widht=8", ["model.mlp.space.widht=8", "'width'"]),
        ("model.mlp.space.optimizer=adam", ["optimizer=adam", "'adamw'"]),
        ("model.mlp.space.lr=interval(0.1,0.01)", ["lr=interval(0.1,0.01)", "empty", "interval(0.01,0.1)"]),
        ("model.mlp.space.depth=range(3,3)", ["depth=range(3,3)", "empty"]),
        ("model.mlp.space.depth=choice()", ["depth=choice()"]),
        ("model.mlp.space.lr=tag(log,interval(0,1))", ["log scale cannot reach 0"]),
        ("model.mlp.space.lr=tag(lgo,interval(1,2))", ["'log'"]),
        ("model.mlp.space.lr=loguniform(1,2)", ["lr=loguniform(1,2)", "tag(log,interval("]),
        ("model.mlp.space.lr=[0.1,0.2]", ["choice(0.1,0.2)"]),
        ("model.mlp.space.width=interval(8,64)", ["int(interval(8,64))"]),
        ("model.mlp.space.dropout=interval(0,1.5)", ["dropout=1.5", "less than 1"]),
        ("model.mlp.space.momentum=0.8", ["no effect", "model.mlp.space.optimizer=sgd"]),
        ("model.mlp._target_=nowhere.Net", ["nowhere.Net", "cannot be imported"]),
        ("cv.folds=1", ["cv.folds=1", "2"]),
        ("search.trials=many", ["search.trials=many", "integer"]),
        ("data.task=regresion", ["data.task=regresion", "'regression'"]),
        ("data=houses.csv", ["data.path=houses.csv"]),
        ("seed=0,1", ["sweeps run -m ... seed=0,1"]),
        ("data=digits,diabetes", ["-m ... data=digits,diabetes"]),
        ("data.target=${oc.env:NOT_SET}", ["data.target", "NOT_SET"]),
        ("~asha.patiense", ["'patience'"]),
        ("~asha.factor", ["asha.factor needs a value"]),
        ("asha=3", ["asha.KEY=VALUE"]),
        ("hydra/launcher=joblib", ["cluster="]),
        ("houses.csv", ["data.path=houses.csv"]),
        ("cluster.gpus=2", ["cluster.gpus=2", "idle"]),
        ("cluster.address=auto", ["cluster=attach"]),
    ],
)
def test_a_mistake_gets_one_message_with_the_key_the_value_and_the_remedy(sweeps, override, expected):
    printed = sweeps("run", override, status=2)
    assert [part for part in expected if part not in printed.err] == []
    assert (printed.out, printed.err[:7]) == ("", "Error: ")


def test_the_users_group_files_win_and_their_primary_config_waits_to_be_named(tmp_path):
    write(tmp_path / "conf/model/mlp.yaml", "mlp: {_target_: sweeps_models.mlp.MLP, space: {width: 5}}")
    write(tmp_path / "conf/data/mine.yaml", "path: mine.csv\ntarget: y")
    write(tmp_path / "conf/config.yaml", "defaults:\n- data: mine\n- model: [mlp]\n- _self_\nseed: 9")
    write(tmp_path / "conf/base.yaml", "seed: 8")
    write(tmp_path / "conf/other.yaml", "defaults:\n- override /model: linear\nsearch: {trials: 3}")
    unnamed = compose([], "conf").settings
    assert (unnamed.model["mlp"].space, unnamed.seed, unnamed.data.path) == ({"width": 5}, 0, None)
    named = compose(["data.drop=[a]"], "conf", "config").settings
    assert (list(named.model), named.seed, named.data.target, named.data.drop) == (["mlp"], 9, "y", ["a"])
    assert list(compose(["model=linear"], "conf", "config").settings.model) == ["linear"]
    other = compose([], "conf", "other.yaml").settings
    assert (list(other.model), other.search.trials) == (["linear"], 3)


@pytest.mark.parametrize(
    ("text", "expected"), [("a: [1", "line"), ("search: {trails: 3}", "'search.trials'"), ("- 1", "")]
)
def test_a_broken_config_file_is_bad_input(sweeps, tmp_path, text, expected):
    write(tmp_path / "conf/config.yaml", text)
    assert expected in sweeps("run", "--config-dir", "conf", "--config-name", "config", status=2).err


def test_a_model_file_without_the_familys_name_gets_the_layout(sweeps, tmp_path):
    write(tmp_path / "conf/model/flat.yaml", "_target_: sweeps_models.mlp.MLP\nspace: {lr: 0.1}")
    assert "under the family's name" in sweeps("run", "--config-dir", "conf", "model=flat", status=2).err


@pytest.mark.parametrize("flags", [["--cfg"], ["--cfg", "job"], ["-m", "--resolve", "--cfg"]])
def test_cfg_prints_the_composed_config_and_stops(sweeps, flags, tmp_path):
    config = yaml.safe_load(sweeps("run", "seed=4", *flags, "data=digits").out)
    assert (config["seed"], config["data"]["target"]) == (4, "digit")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("group", groups.DEFAULTS)
def test_help_lists_every_packaged_option_and_each_composes(group, capsys):
    from sweeps.cli import main

    with pytest.raises(SystemExit):
        main(["--help"])
    (line,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith(f"  {group} "))
    for option in groups.options(group, groups.config_folders(None)):
        assert option in line
        assert compose([f"{group}={option}"]).families


@pytest.mark.parametrize("arguments", [["--help"], ["run", "search.trails=3"], ["run", "model.mlp.space.widht=3"]])
def test_help_and_a_misspelt_key_import_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "sweeps", *arguments]
    imported = {
        line.split("|")[-1].strip()
        for line in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    }
    assert "sweeps.cli" in imported
    assert not imported & {"torch", "ray", "sklearn", "pandas", "pyarrow"}
