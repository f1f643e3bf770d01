"""Other people's modules, losses, optimisers and schedulers, named in a config."""

from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from support import architectures
from support.plain_loop import assert_trains_like_plain_loop, compute_default_loss
from support.tables import predicting, random_folds, summary
from sweeps.config.compose import compose
from sweeps.config.families import load_configured_family, validate_families
from sweeps.config.instances import make
from sweeps.errors import InputError
from sweeps.family import Context, Schema
from sweeps.store.run import RunFolder

SCHEDULERS = "torch.optim.lr_scheduler"


def write_config(target, **space):
    Path("conf/model").mkdir(parents=True, exist_ok=True)
    Path("conf/model/own.yaml").write_text(yaml.safe_dump({"own": {"_target_": target, "space": space}}))
    return ["--config-dir", "conf", "model=own"]


def load_searched(target, *overrides, **space):
    write_config(target, **space)
    return compose(["model=own", *overrides], "conf").families["own"]


def compare(target, space, create_module=None, overrides=(), row_count=103, **loop_options):
    searched, folds = load_searched(target, *overrides, **{"batch_size": 24} | space), random_folds(3, row_count)
    family, params = searched.family, searched.family.hyperparameters(**searched.space.default())

    def create_from_config(input_count, output_count):
        module = family.build(params, folds.schema)
        with torch.no_grad():
            module.eval()(torch.zeros(2, input_count))  # for lazy layers
        return module.train()

    create_module, context = create_module or create_from_config, Context(folds.schema)
    return assert_trains_like_plain_loop(family, create_module, [params], folds, context, **loop_options)


VISION = {
    "resnet": ("ResNet", {"block": "BasicBlock", "layers": [1, 1, 1, 1]}),
    "mobilenet_v3": ("mobilenet_v3_small", {"width_mult": 0.25}),
    "shufflenet": ("shufflenet_v2_x0_5", {}),
    "vision_transformer": (
        "VisionTransformer",
        {"image_size": 32, "patch_size": 8, "num_layers": 2, "num_heads": 2, "hidden_dim": 16, "mlp_dim": 16},
    ),
}


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name == "resnet")) for name in VISION])
def test_a_torchvision_network_trains_as_in_a_plain_loop(name):
    function, arguments = VISION[name]
    network = {"_target_": f"torchvision.models.{function}", **arguments, "num_classes": "OUTPUTS"}
    if name == "resnet":
        network["block"] = {"_target_": "hydra.utils.get_class", "path": "torchvision.models.resnet.BasicBlock"}
    compare("support.architectures.AsImage", {"network": network, "optimizer": "sgd", "lr": 1e-3}, row_count=30)


@pytest.mark.parametrize(
    ("name", "space"),
    [
        ("Recurrent", {"cell": "GRU", "bidirectional": True}),
        ("Recurrent", {"cell": "LSTM", "num_layers": 2, "dropout": 0.3}),
        ("Transformer", {}),
        ("Widths", {"hidden": "(8, 4)"}),
        ("AnnotatedWidths", {"hidden": [8, 4]}),
    ],
)
def test_a_module_gets_plain_adamw_and_trains_as_in_a_plain_loop(name, space):
    compare(f"support.architectures.{name}", space)


@pytest.mark.parametrize(
    ("loss", "compute_loss", "expected_path"),
    [
        ("torch.nn.CrossEntropyLoss", lambda output, labels: compute_default_loss(output[0], labels), "batched"),
        ("support.architectures.compute_penalized_loss", architectures.compute_penalized_loss, "whole output"),
    ],
)
def test_a_loss_gets_as_much_of_a_tuple_as_it_takes(loss, compute_loss, expected_path):
    assert expected_path in compare("support.architectures.Attention", {"loss": loss}, compute_loss=compute_loss)


def test_a_function_that_returns_a_module_is_a_family():
    searched = load_searched("torchvision.models.squeezenet1_1", num_classes="OUTPUTS")
    module = searched.family.build(searched.family.hyperparameters(num_classes="OUTPUTS"), Schema(0, (), 7, (3,), True))
    assert module.num_classes == 7


@pytest.mark.parametrize(
    ("target", "space"), [("torch.nn.Linear", {}), ("support.architectures.Recurrent", {"cell": "RNN"})]
)
@pytest.mark.parametrize(
    ("scheduler", "filled_in", "interval"),
    [
        ({"_target_": f"{SCHEDULERS}.OneCycleLR", "max_lr": 0.1}, {"epochs": 3, "steps_per_epoch": 3}, None),
        ({"_target_": f"{SCHEDULERS}.CyclicLR", "base_lr": 0.001, "max_lr": 0.1, "step_size_up": 2}, {}, None),
        ({"_target_": f"{SCHEDULERS}.StepLR", "step_size": 2}, {}, "step"),
    ],
)
def test_a_scheduler_that_is_meant_for_each_batch_steps_with_each(target, space, scheduler, filled_in, interval):
    space = space | {"scheduler": scheduler, "scheduler_interval": interval}
    compare(
        target,
        space,
        overrides=["asha.max_epochs=3"],
        schedule_lr=lambda optimizer: make(scheduler | filled_in, optimizer),
    )


def test_an_optimizer_that_assigns_to_data_moves_the_weights():
    searched, folds = (
        load_searched("torch.nn.Linear", optimizer={"_target_": "support.architectures.SignDescent"}),
        random_folds(),
    )
    params = searched.family.hyperparameters(**searched.space.default())
    learner = searched.family.start([params], [folds[0].visible], Context(folds.schema), 0, None)
    before = learner.model(0, 0)["bias"]
    learner.advance()
    np.testing.assert_allclose(abs(learner.model(0, 0)["bias"] - before), params.lr, rtol=1e-4)


@pytest.mark.parametrize(
    ("target", "space", "expected"),
    [
        ("support.architectures.LightningLike", {}, "training_step and configure_optimizers"),
        ("torch.nn.Linear", {"scheduler": f"{SCHEDULERS}.ReduceLROnPlateau"}, "scheduler_monitor: train_loss"),
        (
            "torch.nn.Linear",
            {"scheduler": f"choice({SCHEDULERS}.ConstantLR,{SCHEDULERS}.ReduceLROnPlateau)"},
            "validation",
        ),
        ("torch.nn.Linear", {"scheduler": {"_target_": f"{SCHEDULERS}.OneCycleLR", "total_steps": 9}}, "total_steps=9"),
        ("torch.nn.Linear", {"scheduler": {"_target_": f"{SCHEDULERS}.OneCycleLR", "epochs": 9}}, "max_epochs=81"),
        ("torch.nn.Linear", {"optimizer": {"_target_": "torch.optim.LBFGS"}}, "needs a closure"),
        ("torch.nn.Linear", {"optimizer": {"_target_": "torch.optim.Adam"}, "schedule": "annealed"}, "Remove one"),
        ("torch.nn.Linear", {"loss": "support.architectures.ScaledLoss"}, "loss has parameters"),
        ("torch.nn.Linear", {"loss": "support.architectures.CountingLoss"}, "state that changes"),
        ("torch.nn.Linear", {"loss": "torch.nn.PoissonNLLLoss"}, "needs counts"),
        ("support.architectures.Positive", {}, "never negative"),
        (
            "torch.nn.Linear",
            {"lr": 0.1, "scheduler": {"_target_": f"{SCHEDULERS}.OneCycleLR", "max_lr": 1}},
            "no effect",
        ),
        ("torch.nn.Linear", {"lr": 0.1, "optimizer": {"_target_": "torch.optim.Adam", "lr": 1}}, "optimizer.lr"),
        ("torch.nn.Linear", {"momentum": 0.5}, "optimizer=sgd"),
        ("torch.nn.Linear", {"scheduler_interval": "step"}, "no scheduler"),
        ("torch.nn.Linear", {"out_features": 5}, r"needs \(1,\)"),
    ],
)
def test_what_would_be_ignored_or_misused_is_refused_by_name(target, space, expected):
    folds = random_folds()
    with pytest.raises(InputError, match=expected):
        validate_families(
            {"own": load_searched(target, **space)}, folds.schema, lambda: (folds[0].visible, folds.schema)
        )


@pytest.mark.parametrize(("space", "expected"), [({}, 1.0), ({"lr": 0.3}, 0.3)])
def test_an_optimizer_keeps_its_own_default_rate(space, expected):
    searched = load_searched("torch.nn.Linear", optimizer={"_target_": "torch.optim.Adadelta"}, **space)
    params = searched.family.hyperparameters(**searched.space.default())
    assert searched.family.create_optimizer(params, [torch.zeros(1)], 1).optimizer.defaults["lr"] == expected


def test_predict_refuses_a_class_that_was_edited_after_the_fit(sweeps, table, monkeypatch):
    options = *write_config("support.architectures.Widths", hidden="(4,)"), *predicting(table), "asha.max_epochs=1"
    sweeps("run", *options, "cv=holdout", "--final", "--out", "run")
    sweeps("predict", "run", table, "--out", "before.csv")
    monkeypatch.setattr(architectures.Widths, "forward", lambda self, x: self[1](self[0](x).relu()))
    assert "has changed since the fit" in sweeps("predict", "run", table, "--out", "after.csv", status=2).err


def test_a_stored_run_keeps_the_schedule_that_it_was_started_with():
    stored = RunFolder.open(str(Path(__file__).parents[1] / "formats/3/opened")).settings()
    write_config("torch.nn.Linear")
    current, folds = compose(["model=own"], "conf").settings, random_folds()

    def train(settings, **params):
        family = load_configured_family("own", settings)
        learner = family.start([family.hyperparameters(**params)], [folds[0].visible], Context(folds.schema), 0, None)
        return [learner.advance().item() for _ in range(3)]

    resumed = train(stored.model_copy(update={"model": current.model}))
    assert resumed == train(current, schedule="annealed") != train(current) == train(current, schedule="constant")


def test_the_seal_stays_closed_for_a_saved_model_that_is_not_the_trained_one(sweeps, table, tmp_path):
    options = *write_config("support.architectures.OffsetFromGlobal"), *predicting(table), "asha.max_epochs=2"
    refused = sweeps("run", *options, "--final", "--out", "run", status=4)
    assert "differs from the trainer's predictions for 48 development rows" in refused.err
    assert "test" not in summary(tmp_path / "run")
    assert not list((tmp_path / "ledger").glob("openings/*"))
    assert "stays closed" in sweeps("final", "run", status=4).err
    assert "own trained: batched" in refused.out
