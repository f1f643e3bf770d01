"""An ordinary PyTorch loop, which shares only its seeds and its order of rows with the trainer."""

import numpy as np
import torch
from torch import nn

from sweeps.train import schedule
from sweeps.train.network import NetworkFamily, NetworkHyperparameters


class FactoryFamily(NetworkFamily):
    """A user's module from `create_module(input_count, output_count)`."""

    hyperparameters = NetworkHyperparameters

    def __init__(self, create_module):
        self.create_module = create_module

    def build(self, params, schema):
        return self.create_module(schema.one_hot_width, schema.outputs)


def compute_default_loss(output, targets):
    if targets.is_floating_point():
        return nn.functional.mse_loss(output.reshape(-1), targets)
    return nn.functional.cross_entropy(output, targets)


def train_plainly(
    create_module, params, fold, schema, epoch_count, compute_loss=compute_default_loss, schedule_lr=None
):
    """Each epoch's training loss and validation outputs. `schedule_lr` makes a scheduler that steps with each batch."""
    for set_seed in (torch.manual_seed, np.random.seed):
        set_seed(schedule.init_seed(0, fold.number))
    module = create_module(schema.one_hot_width, schema.outputs)
    kept_in_eval = [layer for layer in module.modules() if not layer.training]
    if params.optimizer == "sgd":
        optimizer = torch.optim.SGD(module.parameters(), params.lr, params.momentum, weight_decay=params.weight_decay)
    else:
        optimizer = torch.optim.AdamW(module.parameters(), params.lr, weight_decay=params.weight_decay)
    scheduler = schedule_lr and schedule_lr(optimizer)
    x, valid = (torch.tensor(side.one_hot(schema)).float() for side in (fold.train, fold.valid))
    y, losses, outputs = torch.tensor(fold.targets), [], []
    for epoch in range(1, epoch_count + 1):
        module.train()
        for layer in kept_in_eval:
            layer.eval()
        order, total = schedule.row_order(0, fold.number, epoch, len(x)), 0
        for step, (start, stop) in enumerate(schedule.batch_bounds(len(x), params.batch_size)):
            for set_seed in (torch.manual_seed, np.random.seed):
                set_seed(schedule.noise_seed(0, epoch) + step)
            loss = compute_loss(module(x[order[start:stop]]), y[order[start:stop]])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if scheduler:
                scheduler.step()
            total += loss.item() * (stop - start)
        losses.append(total / len(x))
        module.eval()
        with torch.no_grad():
            batches = [
                module(valid[start:stop]) for start, stop in schedule.batch_bounds(len(valid), params.batch_size)
            ]
        outputs.append(torch.cat([batch[0] if isinstance(batch, tuple) else batch for batch in batches]))
    return losses, outputs


def assert_trains_like_plain_loop(family, create_module, trials, folds, context, to_predictions=None, **loop_options):
    """For three epochs with a pause after the first, and then as a saved model. Returns the path's description."""
    schema, visible = folds.schema, [folds[0].visible, folds[2].visible]
    learner, losses, predictions = family.start(trials, visible, context, 0, None), [], []
    for epoch in (1, 2, 3):
        losses.append(learner.advance())
        models = [[learner.model(trial, fold) for fold in range(2)] for trial in range(len(trials))]
        predictions.append(learner.predict())
        if epoch == 1:
            states = [[learner.state(trial, fold) for fold in range(2)] for trial in range(len(trials))]
            learner = family.start(trials, visible, context, epoch, states)
    to_predictions = to_predictions or (lambda output: output.softmax(1) if schema.classes else output)
    for trial, fold in [(0, 1), (len(trials) - 1, 0)]:
        expected_losses, outputs = train_plainly(create_module, trials[trial], visible[fold], schema, 3, **loop_options)
        np.testing.assert_allclose([each[trial, fold] for each in losses], expected_losses, rtol=2e-3)
        expected = [to_predictions(output).numpy() for output in outputs]
        np.testing.assert_allclose([each[fold][trial] for each in predictions], expected, atol=2e-3)
        saved = family.predict(trials[trial], schema, models[trial][fold], visible[fold].valid)
        np.testing.assert_allclose(saved, expected[-1], atol=2e-3)
    return learner.describe_path()
