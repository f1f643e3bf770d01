"""Tries a user's module on a few rows in the driver, so that what cannot be honoured is refused before Ray starts."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from ..errors import UnsupportedModelError
from ..family import Context, Fold, Schema
from .attributes import Attributes
from .network import NetworkFamily, NetworkHyperparameters
from .paths import choose_path
from .plain import PlainLearner
from .seeding import seeded
from .serialization import compute_digest
from .verification import Verifier

_BATCH_SIZE, _BATCH_COUNT = 8, 2


def find_module_problem(
    family: NetworkFamily[Any], params: NetworkHyperparameters, fold: Fold, schema: Schema
) -> str | None:
    """Other errors are left to the workers: they may be of this one configuration, or of the driver's machine."""
    try:
        with seeded(0), warnings.catch_warnings(action="ignore"):
            _try_training(family, params, fold, Context(schema, threads=torch.get_num_threads()))
    except UnsupportedModelError as error:
        return str(error)
    except Exception:
        return None
    return None


def _validate_loss(verifier: Verifier) -> None:
    """A pack's members share one loss, which is neither trained nor saved."""
    if (loss := verifier.objective.user_loss) is None:
        return
    if isinstance(loss, nn.PoissonNLLLoss):
        raise UnsupportedModelError(
            "PoissonNLLLoss needs counts, but a module is trained on the standardised target. Leave the loss out, or "
            "use an estimator such as sklearn.linear_model.PoissonRegressor, which gets the target's own units."
        )
    holder = nn.Module()
    holder.loss = loss  # type: ignore[assignment]
    initial, initial_buffers = Attributes(holder).snapshot, compute_digest(list(holder.buffers()))
    verifier.trace_plain(0)
    is_changed = Attributes(holder).find_changes(initial) or compute_digest(list(holder.buffers())) != initial_buffers
    if is_changed or any(parameter.requires_grad for parameter in holder.parameters()):
        raise UnsupportedModelError(
            "Its loss has parameters, or state that changes with each call. Move those into the module, and have it "
            "return what the loss needs of them in a tuple, after the prediction."
        )


def _try_training(family: NetworkFamily[Any], params: NetworkHyperparameters, fold: Fold, context: Context) -> None:
    params = params.model_copy(update={"batch_size": min(params.batch_size, _BATCH_SIZE)})
    rows = slice(params.batch_size * _BATCH_COUNT)
    fold = replace(fold.take_training_rows(rows), valid=fold.valid.take(rows))
    verifier = Verifier(family, params, fold, context)
    _validate_loss(verifier)
    if not context.schema.classes:
        low, high, _ = verifier.measure_output_range(is_training=False)
        if low >= 0 and high > 0:
            raise UnsupportedModelError(
                "Its output is never negative, but it is trained on the standardised target, half of whose values are. "
                "Remove its last activation. To keep predictions positive, model the target's logarithm."
            )
    path = choose_path(family, params, fold, context)
    if path.stack_options is not None and not family.has_custom_optimizer(params):
        return  # all its state is in parameters and buffers
    original, restored = (PlainLearner(family, [params], [fold], context, path.objective, "") for _ in range(2))
    original.advance()
    restored.restore(1, [[original.state(0, 0)]])
    results = [np.r_[learner.predict()[0].ravel(), learner.advance().ravel()] for learner in (original, restored)]
    if not np.allclose(results[0], results[1], rtol=1e-4, atol=1e-6, equal_nan=True):
        raise UnsupportedModelError(
            "A copy that is restored from its saved state gives other results, so a pause or the final model would "
            "change it. It depends on a global variable, a class attribute, an unseeded generator or an object that "
            "forward creates. Keep that state in a buffer or in a plain attribute of the module."
        )
