"""A config means what it means in Hydra, and nothing in it is merged or ignored silently."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from support.tables import TOY, predicting, rows
from sweeps.config.compose import amend, compose
from sweeps.config.families import load_families
from sweeps.config.nested import unflatten
from sweeps.config.repeat import as_overrides
from sweeps.errors import InputError

TARGET = "own:\n  _target_: support.own.Projecting\n"


def compose_files(files, *overrides, config_name=None):
    for name, text in files.items():
        Path("conf", name).parent.mkdir(parents=True, exist_ok=True)
        Path("conf", name).with_suffix(".yaml").write_text(text)
    return compose(overrides, "conf", config_name)


def draw_configurations(space):
    rng = np.random.default_rng(0)
    return [unflatten(params) for params in (space.default(), *(space.draw(rng) for _ in range(60)))]


def test_an_interpolation_follows_the_searched_value_also_in_a_stored_or_repeated_run():
    space = """  space:
    width: choice(8, 16, 32)
    same: ${.width}
    chained: ${model.own.space.same}
    hidden: ['${..width}', 'choice(1, 2)', '${.1}']
    name: width_${.width}
    first: ${shared}
    second: ${shared}
    pinned: ${seed}
"""
    composed = compose_files(
        {"model/own": TARGET + space, "main": "shared: interval(0, 1)"}, "model=own", config_name="main"
    )
    stored = load_families(amend(composed.settings, [], ()))
    repeated = compose(shlex.split(shlex.join(as_overrides(composed.settings)))).families
    for families in (composed.families, stored, repeated):
        configurations = draw_configurations(families["own"].space)
        assert {each["width"] for each in configurations} == {8, 16, 32}
        assert len({each["first"] for each in configurations}) == len(configurations)
        for each in configurations:
            assert each["same"] == each["chained"] == each["hidden"][0] == each["width"]
            assert (each["name"], each["hidden"][2]) == (f"width_{each['width']}", each["hidden"][1])
            assert (each["second"], each["pinned"]) == (each["first"], 0)


def test_a_sweep_trains_and_reports_tied_values(sweeps, table, tmp_path):
    tied = "model.toy.space.lr=choice(0.1,0.2,0.3)", "model.toy.space.shape=0", "model.toy.space.memory=${.lr}"
    assert "memory" in sweeps("run", *predicting(table), *TOY, *tied, status=2).err  # it needs a whole number
    tied = "model.toy.space.lr=0.1", "model.toy.space.shape=choice(20,30,40)", "model.toy.space.memory=${.shape}"
    sweeps("run", *predicting(table), *TOY, *tied, "search=tpe", "--out", "run")
    configurations = [json.loads(row["params"]) for row in rows(tmp_path / "run", "trials")]
    assert sorted((each["shape"], each["memory"]) for each in configurations) == [(20, 20), (30, 30), (40, 40)]
    assert "memory=" in sweeps("show", "run", "--trial", 0).out


def test_a_tied_value_is_no_axis_of_a_grid():
    composed = compose(["model=mlp", "search=grid", "model.mlp.space.embedding=${.depth}"])
    assert composed.families["mlp"].space.size == compose(["model=mlp", "search=grid"]).families["mlp"].space.size


def test_conditions_are_chained_and_cover_whole_nodes():
    config = """  space:
    norm: choice(none, batch)
    affine: choice(true, false)
    init: {gain: 'choice(1, 2)', bias: 0}
  when:
    affine: {norm: batch}
    init: {affine: true}
"""
    space = compose_files({"model/own": TARGET + config}, "model=own").families["own"].space
    found = {(each["norm"], each.get("affine"), len(each.get("init", ()))) for each in draw_configurations(space)}
    assert found == {("none", None, 0), ("batch", False, 0), ("batch", True, 2)}


def test_a_key_of_the_users_own_is_allowed_where_a_setting_interpolates_it():
    files = {
        "main": "base: /data\npaths: {root: '${base}/a', unused: b}\ndata: {f: c, path: '${paths.root}/${.f}.csv'}"
    }
    assert compose_files(files, config_name="main").settings.data.path == "/data/a/c.csv"
    overrides = "paths.unused=/other", "data.test_path=${paths.unused}/test.csv"
    assert compose_files(files, *overrides, config_name="main").settings.data.test_path == "/other/test.csv"


EXPERIMENT = "# @package _global_\n"


@pytest.mark.parametrize(
    ("files", "overrides", "expected"),
    [
        ({"model/small": "defaults: [mlp]\nmlp: {space: {width: 8}}"}, ["model=[mlp,small]"], "merged into one"),
        ({"model/small": "mlp: {space: {width: 8}}"}, ["model=[mlp,small]"], "merged into one"),
        (
            {"experiment/e": EXPERIMENT + "hydra: {sweeper: {params: {a: '1,2'}}}"},
            ["experiment=e"],
            "hydra.sweeper.params",
        ),
        ({"experiment/e": EXPERIMENT + "paths: {root: a}"}, ["experiment=e"], "no such key"),
        (
            {"experiment/e": EXPERIMENT + "paths: {root: 1}\nseed: ${paths.root}"},
            ["experiment=e", "paths.rot=2"],
            "no effect",
        ),
        ({"model/own": TARGET + "  space: {a: '1,2', b: 'interval(${.a}, 9)'}"}, ["model=own"], "search expression"),
        ({"model/own": TARGET + "  space: {a: 'choice(1,2)', b: '${oc.env:NONE,${.a}}'}"}, ["model=own"], "resolver"),
        ({"model/own": TARGET + "  space: {a: 1, b: 1}\n  when: {a: {b: 1}, b: {a: 1}}"}, ["model=own"], "cycle"),
    ],
)
def test_what_would_be_merged_or_ignored_is_refused(files, overrides, expected):
    with pytest.raises(InputError, match=expected):
        compose_files(files, *overrides)


def test_a_model_file_may_extend_another_that_is_not_chosen_too():
    composed = compose_files(
        {"model/small": "defaults: [mlp, _self_]\nmlp: {space: {width: 8}}"}, "model=[linear,small]"
    )
    assert (list(composed.families), composed.settings.model["mlp"].space["width"]) == (["linear", "mlp"], 8)
