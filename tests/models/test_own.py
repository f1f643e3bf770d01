"""The user's own modules, estimators, transformers and datasets."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression

from support.tables import houses, predicting, random_folds, rows, save, sealed, summary
from sweeps.config.compose import compose
from sweeps.config.nested import flatten, unflatten
from sweeps.evaluate.model import SavedModel
from sweeps.family import Context
from sweeps.store.run import RunFolder
from sweeps.train import schedule

SIZES = {"inputs": "INPUTS", "outputs": "OUTPUTS"}


def own(target, **space):
    Path("conf/model").mkdir(parents=True, exist_ok=True)
    Path("conf/model/own.yaml").write_text(yaml.safe_dump({"own": {"_target_": target, "space": space}}))
    return ["--config-dir", "conf", "model=own"]


@given(
    st.dictionaries(
        st.sampled_from("abc"),
        st.recursive(
            st.sampled_from([1, "relu", "choice(1,2)", None]),
            lambda inner: (
                st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["x", "y", 0, 1]), inner, max_size=3)
            ),
        ),
    )
)
def test_nested_arguments_come_back_as_they_were_written(space):
    assert unflatten(flatten(space)) == space
    assert not any("choice" in str(value) for value in flatten(space).values() if not isinstance(value, str))


@pytest.mark.parametrize(("target", "batched"), [("Plain", True), ("Branching", False), ("Recurrent", False)])
@pytest.mark.parametrize("scheduler", [{"_target_": "torch.optim.lr_scheduler.ExponentialLR", "gamma": 0.5}, None])
def test_a_module_trains_as_in_its_users_own_loop_also_across_a_pause(target, batched, scheduler):
    parts = {
        "optimizer": {"_target_": "torch.optim.RAdam"},
        "loss": "torch.nn.functional.l1_loss",
        "scheduler": scheduler,
    }
    space = ({} if target == "Recurrent" else SIZES) | (parts if scheduler else {})
    own(f"support.own.{target}", **space, batch_size=16, weight_decay=0.1)
    searched, folds = compose(["model=own"], "conf").families["own"], random_folds()
    family, context, visible = searched.family, Context(folds.schema), [folds[0].visible, folds[2].visible]
    trials = [family.hyperparameters(**searched.space.default() | {"lr": lr}) for lr in (0.01, 0.03)]
    learner = family.start(trials, visible, context, 0, None)
    learner.advance(), learner.advance()
    learner = family.start(trials, visible, context, 2, [[learner.state(t, f) for f in range(2)] for t in range(2)])
    learner.advance()
    assert (learner.describe_path() == "batched") == batched

    for (row, params), (column, fold) in zip(enumerate(trials), enumerate(visible), strict=True):
        torch.manual_seed(schedule.init_seed(0, fold.number))
        net = family.build(params, folds.schema)
        net.eval()(torch.zeros(2, folds.schema.one_hot_width))  # for the lazy layer
        net.train()
        optimiser = (torch.optim.RAdam if scheduler else torch.optim.AdamW)(
            net.parameters(), params.lr, weight_decay=0.1
        )
        x, y = torch.tensor(fold.train.one_hot(folds.schema)).float(), torch.tensor(fold.targets)
        for epoch in (1, 2, 3):
            optimiser.param_groups[0]["lr"] = params.lr * (0.5 ** (epoch - 1) if scheduler else 1)
            for first, last in schedule.batch_bounds(len(x), 16):
                batch = schedule.row_order(0, fold.number, epoch, len(x))[first:last]
                errors = net(x[batch])[:, 0] - y[batch]
                optimiser.zero_grad()
                (errors.abs() if scheduler else errors.square()).mean().backward()
                optimiser.step()
        for name, value in net.state_dict().items():
            np.testing.assert_allclose(learner.model(row, column)[name], value, atol=2e-4, err_msg=name)


@pytest.mark.parametrize(
    ("target", "space", "extra", "expected"),
    [
        ("support.own.Plain", {"inputs": "INPUTS"}, [], "needs the argument 'outputs'"),
        ("support.own.Recurrent", {"dropuot": 0.1}, [], "Did you mean 'dropout'"),
        ("support.own.Recurrent", {"loss": "torch.nn.Missing"}, [], "cannot be imported"),
        ("support.own.Recurrent", {"loss": "torch.nn.L1Loss"}, ["data.weight=area"], "does not train with weights"),
        ("sklearn.svm.SVC", {}, [], "needs a regressor"),
        (
            "sklearn.svm.SVR",
            {},
            ["data.transform=sklearn.decomposition.PCA", "data.transform.n_components=9"],
            "n_components=9",
        ),
        ("sweeps_models.cnn.CNN", {}, [], "data.shape="),
        ("sweeps_models.cnn.CNN", {}, ["data.shape=[2,2]"], "exactly 4 columns"),
        ("sklearn.svm.SVR", {}, ["data.transform=support.own.KeepsSeries"], "cannot be stored"),
        ("support.own.pad", {}, [], "is not a model family"),
    ],
)
def test_a_mistake_is_named_before_anything_is_recorded(sweeps, table, tmp_path, target, space, extra, expected):
    assert expected in sweeps("run", *own(target, **space), *predicting(table), *extra, "--out", "run", status=2).err
    assert not (tmp_path / "run").exists()


def test_a_transformer_learns_from_training_rows_only_and_is_replayed(sweeps, tmp_path):
    table, run = houses().select(["area", "garden", "price", "sold", "grade"]), tmp_path / "run"
    path, transform = (
        save(table, tmp_path / "t.csv"),
        ["data.transform=sklearn.decomposition.PCA", "data.transform.n_components=1"],
    )
    sweeps("run", *own("sklearn.linear_model.LinearRegression"), *predicting(path), *transform, "--final", "--out", run)
    x, y = np.column_stack([table["area"], table["garden"]]), table["price"].to_numpy()
    fold = np.array([-1 if row["sealed"] else row["fold"] for row in rows(run, "splits")])

    def predictions(train, others):
        pca = PCA(1).fit(x[train])
        return LinearRegression().fit(pca.transform(x[train]), y[train]).predict(pca.transform(x[others]))

    expected = [np.mean((predictions((fold >= 0) & (fold != n), fold == n) - y[fold == n]) ** 2) for n in range(5)]
    assert summary(run)["chosen"]["fold_losses"] == pytest.approx(expected, rel=1e-6)
    sweeps("predict", run, path, "--out", "out.parquet")
    np.testing.assert_allclose(pq.read_table("out.parquet")["prediction"], predictions(fold >= 0, fold < 9), rtol=1e-6)


def test_text_can_be_transformed_to_a_width_that_differs_between_folds(sweeps, tmp_path):
    table = houses()
    notes = [
        f"{'lovely' if sold == 'yes' else 'damp'} word{n % 150} n{n}"
        for n, sold in enumerate(table["sold"].to_pylist())
    ]
    path = save(table.append_column("notes", [notes]), tmp_path / "t.csv")
    words = [["words", {"_target_": "sklearn.feature_extraction.text.CountVectorizer", "min_df": 2}, "notes"]]
    data = {
        "transform": {"_target_": "sklearn.compose.ColumnTransformer", "transformers": words},
        "transform_columns": ["notes"],
    }
    Path("conf/data").mkdir(parents=True)
    Path("conf/data/notes.yaml").write_text(yaml.safe_dump(data))
    options = "data=notes", "model=gbdt", "search.trials=1", "model.gbdt.asha.max_epochs=40", "--final"
    printed = sweeps("run", "--config-dir", "conf", *predicting(path, "sold"), *options, "--out", "run").out
    assert "average of 5 fold models" in printed
    assert summary(tmp_path / "run")["test"]["metrics"]["accuracy"] == 1


def test_a_dataset_without_ids_is_sealed_by_its_content_and_collated_by_its_user(sweeps, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "sequences.txt"
    lines = [" ".join(map(str, rng.normal(rng.choice([-1, 1]), 0.3, rng.integers(2, 7)))) for _ in range(100)]
    data = f"data.path={path}", "data.dataset=support.own.Sequences", "data.collate=support.own.pad"
    options = *own("support.own.Recurrent", lr=0.05, batch_size=16), *data, "asha.max_epochs=4", "cv.folds=2"
    path.write_text("\n".join(lines))
    sweeps("run", *options, "--out", "first")
    path.write_text("\n".join(lines[::-1]))
    assert "no longer what it was" in sweeps("final", "first", status=1).err
    sweeps("run", *options, "--final", "--out", "second")
    (tmp_path / "test.txt").write_text("\n".join([*lines[:7], "1 1", "-1 -1"]))
    assert (
        "7 rows that repeat a test row" in sweeps("run", *options, "data.test_path=test.txt", "seal.ledger=other").err
    )
    assert sorted(99 - row for row in sealed(tmp_path / "first")) == sealed(tmp_path / "second")
    assert summary(tmp_path / "second")["test"]["metrics"]["accuracy"] == 1
    path.write_text("\n".join(f"{line} 0" for line in lines))
    assert "seal.new_rows=true" in sweeps("run", *options, status=4).err


def test_a_dataset_larger_than_a_workers_memory_is_read_lazily_and_augmented_only_for_training(sweeps, tmp_path):
    notes, run = tmp_path / "reads.txt", tmp_path / "run"
    data = f"data.path={notes}", "data.dataset=support.own.Large", "data.augment=support.own.mark", "cv=holdout"
    sweeps("run", *own("support.own.Corner", lr=0.5, batch_size=3), *data, "asha.max_epochs=1", "--out", run)
    items, readers, memory = np.loadtxt(notes, dtype=int).T
    assert set(items) == set(range(128)) - set(sealed(run))
    assert len({row // 4 for row in sealed(run)}) * 4 == len(sealed(run))
    assert max(np.ptp(memory[readers == reader]) for reader in set(readers)) < 2**29
    assert summary(run)["chosen"]["loss_mean"] < 0.1


def test_a_module_predicts_as_it_was_validated_and_gets_the_trainers_arguments_that_it_names(sweeps, table, tmp_path):
    options = own("support.own.Projecting", momentum="choice(0.1,0.9)", lr=0.1, batch_size=32)
    sweeps("run", *options, *predicting(table), "asha.max_epochs=3", "--final", "--out", "run")
    assert len({trial["loss_mean"] for trial in rows(tmp_path / "run", "trials")}) == 2
    model = SavedModel.load(RunFolder("run"))
    stored = pq.read_table(f"run/out_of_fold/{model.trial.number}.parquet", filters=[("fold", "=", 0)])
    first = replace(model, parts=model.parts[:1]).outputs(
        model.columns.read(houses().take(stored["row"]), strict=True)[0]
    )
    np.testing.assert_allclose(first[:, 0], stored["prediction"], rtol=1e-5)


@pytest.mark.parametrize(
    ("target", "space", "column"),
    [
        ("sklearn.linear_model.PoissonRegressor", {"alpha": 0.01}, "price"),
        ("sklearn.linear_model.LogisticRegression", {"class_weight": {"no": 1, "yes": "choice(1,2)"}}, "sold"),
        (
            "torch.nn.Sequential",
            {"_args_": [{"_target_": "torch.nn.Linear", "_args_": ["INPUTS", "OUTPUTS"]}], "lr": 0.2},
            "sold",
        ),
    ],
)
def test_a_class_gets_its_arguments_and_its_targets_as_it_is_used_to(sweeps, table, tmp_path, target, space, column):
    sweeps("run", *own(target, **space), *predicting(table, column), "asha.max_epochs=5", "--final", "--out", "run")
    result = summary(tmp_path / "run")
    assert not result["errors"]
    assert max(result["chosen"]["loss_mean"], result["test"]["loss"]) < 0.7 * result["baseline"]["loss_mean"]
