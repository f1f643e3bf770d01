"""Guarantee 11: whichever path a module takes, it trains as in a plain PyTorch loop."""

import itertools
import warnings
from collections import deque, namedtuple
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils import parametrizations, prune

from support.plain_loop import FactoryFamily, assert_trains_like_plain_loop
from support.tables import random_folds
from sweeps.family import Context, Features, Fold, Schema
from sweeps.records import Pack, Trial
from sweeps.train.assembly import StackOptions
from sweeps.train.network import NetworkHyperparameters
from sweeps.train.packs import run_pack
from sweeps.train.paths import choose_path
from sweeps.train.plain import PlainLearner
from sweeps.train.verification import Verifier, find_difference
from sweeps_models.cnn import CNN
from sweeps_models.mlp import MLP
from sweeps_models.resnet import ResNet
from sweeps_models.tabm import TabM

WIDTH = 8
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
# SGD, since AdamW magnifies the rounding of a gradient that is zero in theory.
TRIALS = [
    NetworkHyperparameters(optimizer="sgd", schedule="constant", batch_size=24, lr=lr, weight_decay=decay)
    for lr, decay in [(0.01, 0.1), (0.03, 0.0)]
]


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class Parallel(nn.ModuleList):
    def forward(self, x):
        return sum(layer(x) for layer in self) / len(self)


class ActivatesLinears(nn.ModuleList):
    def forward(self, x):
        for layer in self:
            x = layer(x).tanh() if isinstance(layer, nn.Linear) else layer(x)
        return x


class Stateful(nn.Linear):
    """`step(self, x)` is applied to the layer's output. `state` makes its attributes."""

    def __init__(self, step, **state):
        super().__init__(WIDTH, WIDTH)
        self.step = step
        vars(self).update(state)

    def forward(self, x):
        return self.step(self, super().forward(x))


def create_linear():
    return nn.Linear(WIDTH, WIDTH)


def modify(layer, change):
    with warnings.catch_warnings(action="ignore"):  # the hook-based weight_norm is deprecated
        change(layer)
    return layer


def count_calls(layer, x):
    layer.calls += layer.training
    return x * (0.5 if layer.calls > 5 else 1)  # later than the trial that decides on the path


def track_mean(layer, x):
    if layer.training:
        layer.recent.append(x.mean().item())
        layer.helper.centre = 0.5 * layer.helper.centre + 0.5 * x.detach().mean(0)
    return x - layer.helper.centre.to(x.device) - np.mean(layer.recent)


def reassign_buffer(layer, x):
    if layer.training:
        layer.centre = x.detach().mean(0) if layer.centre is None else 0.5 * (layer.centre + x.detach().mean(0))
    return x if layer.centre is None else x - layer.centre


def limit_weights(layer, x):
    with torch.no_grad():
        layer.bias.clamp_(-0.2, 0.2)
    return x


def add_counting_hook(layer):
    calls = 0

    def scale_output(module, inputs, output):
        nonlocal calls
        calls += module.training
        return output / (1 + calls // 6)

    layer.register_forward_hook(scale_output)


def create_with_buffer(step, name, value):
    return modify(Stateful(step), lambda layer: layer.register_buffer(name, value, persistent=False))


def create_frozen_norm():
    return modify(nn.BatchNorm1d(WIDTH).requires_grad_(False).eval(), lambda layer: layer.running_mean.fill_(0.5))


# Each with what its path's description must contain.
LAYERS = {
    "linear": (create_linear, "batched"),
    "activations": (lambda: nn.Sequential(nn.PReLU(), nn.GELU(), nn.SiLU(inplace=True)), "batched"),
    "norms": (lambda: nn.Sequential(nn.BatchNorm1d(WIDTH), nn.LayerNorm(WIDTH), nn.GroupNorm(2, WIDTH)), "batched"),
    "fusable": (lambda: nn.Sequential(create_linear(), nn.ReLU(), nn.Dropout(0.0)), "batched"),
    "tied": (lambda: nn.Sequential(*[create_linear()] * 2), "batched"),
    "frozen": (create_frozen_norm, "batched"),
    "dropout_in_eval": (lambda: nn.Dropout(0.5).eval(), "batched"),
    "unused": (lambda: modify(create_linear(), lambda layer: layer.add_module("spare", create_linear())), "batched"),
    "parametrized": (lambda: parametrizations.spectral_norm(create_linear()), ""),
    "forward_hook": (
        lambda: modify(create_linear(), lambda layer: layer.register_forward_hook(lambda _, x, y: y.clamp(-1, 1))),
        "batched",
    ),
    "unsaved_buffer": (
        lambda: create_with_buffer(lambda layer, x: x @ layer.mixer, "mixer", torch.randn(WIDTH, WIDTH) / 3),
        "batched",
    ),
    "isinstance": (lambda: ActivatesLinears([create_linear(), nn.Identity()]), "batched without stand-in layers"),
    "weight_norm_hook": (lambda: modify(create_linear(), nn.utils.weight_norm), "plain loop"),
    "spectral_norm_hook": (lambda: nn.utils.spectral_norm(create_linear()), "plain loop"),
    "pruned": (lambda: prune.random_unstructured(create_linear(), "weight", 0.5), "plain loop"),
    "gradient_hook": (
        lambda: modify(create_linear(), lambda layer: layer.weight.register_hook(lambda each: each.clamp(-0.02, 0.02))),
        "hooks on its gradients",
    ),
    "closure_in_hook": (lambda: modify(create_linear(), add_counting_hook), "calls"),
    "counter": (lambda: Stateful(count_calls, calls=0), "the attribute '2.calls'"),
    "helper_object": (
        lambda: Stateful(track_mean, recent=deque([0.0], 4), helper=SimpleNamespace(centre=torch.zeros(()))),
        "forward changes the attribute",
    ),
    "reassigned_buffer": (lambda: create_with_buffer(reassign_buffer, "centre", None), "plain loop"),
    "random_attribute": (lambda: Stateful(lambda layer, x: x * layer.scale, scale=np.random.uniform(0.5, 1)), "plain"),
    "numpy_noise": (lambda: Stateful(lambda layer, x: x * np.random.uniform(0.5, 1) ** layer.training), "NumPy"),
    "max_norm": (lambda: Stateful(limit_weights), "writes to its parameters"),
    "batch_statistics": (lambda: nn.BatchNorm1d(WIDTH, track_running_stats=False), "depends on the batch"),
    "sparse_buffer": (
        lambda: modify(
            Stateful(lambda layer, x: x @ layer.mixer.to_dense()),
            lambda layer: layer.register_buffer("mixer", torch.eye(WIDTH).to_sparse()),
        ),
        "plain loop",
    ),
    "branching": (lambda: Stateful(lambda layer, x: x if x.mean() > -9 or not layer.training else -x), "vmap cannot"),
}


def compare_with_plain_loop(create_body, classes=0, device="cpu", create_head=nn.Linear, **options):
    def create_module(input_count, output_count):
        return nn.Sequential(nn.Linear(input_count, WIDTH), nn.Tanh(), create_body(), create_head(WIDTH, output_count))

    folds = random_folds(classes)
    family, context = FactoryFamily(create_module), Context(folds.schema, device=device)
    return assert_trains_like_plain_loop(family, create_module, TRIALS, folds, context, **options)


@DEVICES
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_trains_as_written_on_the_fastest_path_that_allows_it(name, device):
    create_layer, expected_path = LAYERS[name]
    description = compare_with_plain_loop(create_layer, device=device)
    assert description == "batched" if expected_path == "batched" else expected_path in description


def test_logits_that_are_zero_until_a_warm_up_begins_are_still_logits():
    def warm_up(head, y):
        head.step_count = getattr(head, "step_count", 0) + head.training
        return y * min(1, head.step_count // 2 / 3)

    compare_with_plain_loop(nn.Identity, 3, create_head=lambda *sizes: Head(*sizes, warm_up))


def create_tree(tree):
    if isinstance(tree, str):
        return LAYERS[tree][0]()
    container, children = tree
    layers = list(map(create_tree, children))
    return container(*layers) if issubclass(container, nn.Sequential) else container(layers)


def compose_trees(names):
    containers = st.sampled_from([nn.Sequential, Residual, Parallel, ActivatesLinears])
    return st.recursive(
        st.sampled_from(names),
        lambda inner: st.tuples(containers, st.lists(inner, min_size=2, max_size=3)),
        max_leaves=5,
    )


# Half of them only from layers that can be batched, which few random trees would be.
@settings(max_examples=25)
@given(
    compose_trees([name for name, (_, path) in LAYERS.items() if path.startswith("batched")])
    | compose_trees(list(LAYERS)),
    st.sampled_from([0, 3]),
)
def test_any_composition_of_layers_hooks_and_containers_trains_as_written(tree, classes):
    compare_with_plain_loop(lambda: create_tree(tree), classes)


class Head(nn.Linear):
    def __init__(self, input_count, output_count, convert):
        super().__init__(input_count, output_count)
        self.convert = convert

    def forward(self, x):
        return self.convert(self, super().forward(x))


def as_two_classes(probabilities):
    return torch.stack([1 - probabilities.ravel(), probabilities.ravel()], 1)


Named = namedtuple("Named", ["embedding", "logits"])
cross_entropy, nll_loss = nn.functional.cross_entropy, nn.functional.nll_loss
# The module's last step, and then the loss and the probabilities as its author would compute them.
OUTPUTS = {
    "one_logit": (
        lambda head, y: y[:, 0],
        lambda y, labels: nn.functional.binary_cross_entropy_with_logits(y, labels.float()),
        lambda y: as_two_classes(y.sigmoid()),
    ),
    "one_probability": (
        lambda head, y: y[:, :1].sigmoid(),
        lambda y, labels: nn.functional.binary_cross_entropy(y[:, 0], labels.float()),
        as_two_classes,
    ),
    "one_log_probability": (
        lambda head, y: nn.functional.logsigmoid(y[:, 0]),
        lambda y, labels: nn.functional.binary_cross_entropy(y.exp(), labels.float()),
        lambda y: as_two_classes(y.exp()),
    ),
    "one_logit_that_starts_like_a_probability": (
        lambda head, y: 0.5 + 0.3 * y[:, 0],
        lambda y, labels: nn.functional.binary_cross_entropy_with_logits(y, labels.float()),
        lambda y: as_two_classes(y.sigmoid()),
    ),
    "probabilities": (lambda head, y: y.softmax(1), lambda y, labels: nll_loss(y.log(), labels), lambda y: y),
    "log_probabilities": (lambda head, y: y.log_softmax(1), nll_loss, torch.exp),
    "probabilities_in_eval": (lambda head, y: y if head.training else y.softmax(1), cross_entropy, lambda y: y),
    "named_logits": (
        lambda head, y: Named(-y, y),
        lambda y, labels: cross_entropy(y.logits, labels),
        lambda y: (-y).softmax(1),
    ),
    "tuple": (lambda head, y: (y, y.square(), None), lambda y, labels: cross_entropy(y[0], labels), None),
}


@DEVICES
@pytest.mark.parametrize("name", OUTPUTS)
def test_each_kind_of_output_is_trained_and_scored_as_its_author_means_it(name, device):
    convert, compute_loss, to_predictions = OUTPUTS[name]
    options = {"compute_loss": compute_loss, "to_predictions": to_predictions}
    assert compare_with_plain_loop(nn.Identity, 2, device, lambda *sizes: Head(*sizes, convert), **options) == "batched"


@DEVICES
@pytest.mark.parametrize("family", [MLP(), ResNet(), TabM(), CNN()], ids=type)
def test_the_packaged_networks_pass_the_verification_that_workers_skip_for_them(family, device):
    schema, rng = (
        Schema(64, (), 3, (8, 8)) if isinstance(family, CNN) else Schema(5, (3, 40), 3),
        np.random.default_rng(0),
    )
    codes = rng.integers(0, schema.levels, (100, len(schema.levels)), np.int32)
    features = Features(rng.normal(size=(100, schema.numbers)).astype(np.float32), codes)
    rows = Fold(0, features, rng.integers(3, size=100), features)
    verifier = Verifier(
        family, family.hyperparameters(dropout=0.3, batch_size=32), rows, Context(schema, device=device)
    )
    plain = verifier.trace_plain(0)
    assert (plain.obstacle, find_difference(plain, verifier.trace_stack(StackOptions(), 0))) == (None, None)


def test_both_paths_anneal_alike_and_average_batchnorms_statistics_with_the_weights():
    folds, params = random_folds(), TRIALS[1].model_copy(update={"schedule": "annealed"})
    family = FactoryFamily(lambda width, _: nn.Sequential(nn.Linear(width, 4), nn.BatchNorm1d(4), nn.Linear(4, 1)))
    arguments = [params], [folds[0].visible], Context(folds.schema)
    objective = choose_path(family, params, folds[0].visible, arguments[2]).objective
    batched, plain = family.start(*arguments, 0, None), PlainLearner(family, *arguments, objective, "plain")
    for _ in range(8):
        np.testing.assert_allclose(batched.advance(), plain.advance(), rtol=1e-4)
    assert batched.describe_path() == "batched"
    np.testing.assert_allclose(batched.predict(), plain.predict(), atol=1e-4)
    averaged, live = batched.model(0, 0)["1.running_var"], batched.state(0, 0)["buffer.1.running_var"]
    assert not np.allclose(averaged, live, rtol=1e-3)


def test_a_state_from_another_path_is_trained_again_to_the_same_curve():
    folds, family = random_folds(), FactoryFamily(nn.Linear)
    arguments = TRIALS[:1], [folds[0].visible], Context(folds.schema)
    objective = choose_path(family, TRIALS[0], folds[0].visible, arguments[2]).objective
    plain = PlainLearner(family, *arguments, objective, "plain")
    plain.advance(), plain.advance()
    np.testing.assert_allclose(family.start(*arguments, 2, [[plain.state(0, 0)]]).advance(), plain.advance(), rtol=1e-5)


@pytest.mark.parametrize(
    "create_layer",
    [
        lambda params: nn.Dropout(10 * params.lr),
        lambda params: nn.LeakyReLU(10 * params.lr),
        lambda params: nn.Tanh() if params.lr > 0.02 else nn.Identity(),
        lambda params: ActivatesLinears([create_linear(), nn.Dropout(10 * params.lr)]),
    ],
)
def test_a_layer_that_is_derived_from_the_learning_rate_is_each_trials_own(create_layer):
    class Derived(FactoryFamily):
        def build(self, params, schema):
            return nn.Sequential(nn.Linear(schema.one_hot_width, WIDTH), create_layer(params), nn.Linear(WIDTH, 1))

    folds, trials = (
        random_folds(),
        [Trial(index, "derived", params.model_dump()) for index, params in enumerate(TRIALS)],
    )

    def train_last(pack_trials):
        outcome = run_pack(Pack(tuple(pack_trials), (0,), 0, 2), Derived(None), folds, Context(folds.schema), {})
        assert not outcome.failures
        return outcome.segments[-1].valid_loss

    assert train_last(trials) == pytest.approx(train_last(trials[1:]), rel=1e-6)


class CountsInClass(nn.Linear):
    calls = 0

    def forward(self, x):
        CountsInClass.calls += 1
        return super().forward(x) + CountsInClass.calls


def switch_activation(layer, x):
    layer.activation = torch.tanh
    return layer.activation(x)


@pytest.mark.parametrize(
    ("create_layer", "expected"),
    [
        (lambda: Stateful(lambda layer, x: x * min(1, next(layer.steps) / 99), steps=itertools.count()), "'1.steps'"),
        (lambda: Stateful(switch_activation, activation=torch.relu), "'1.activation'"),
        (lambda: CountsInClass(WIDTH, WIDTH), "a class attribute"),
        (lambda: Stateful(lambda layer, x: x.repeat(2, 1)), "first axis"),
    ],
)
def test_what_cannot_be_honoured_is_named_by_the_dry_run(create_layer, expected):
    family = FactoryFamily(lambda width, _: nn.Sequential(nn.Linear(width, WIDTH), create_layer(), nn.Linear(WIDTH, 1)))
    folds = random_folds()
    assert expected in family.check_trainable(TRIALS[0], lambda: (folds[0].visible, folds.schema))


@pytest.mark.parametrize("name", LAYERS)
def test_the_dry_run_accepts_what_can_be_honoured(name):
    family = FactoryFamily(
        lambda width, _: nn.Sequential(nn.Linear(width, WIDTH), LAYERS[name][0](), nn.Linear(WIDTH, 1))
    )
    folds = random_folds()
    assert family.check_trainable(TRIALS[0], lambda: (folds[0].visible, folds.schema)) is None
