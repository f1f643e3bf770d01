"""What a module's outputs mean, and the losses and predictions that follow from them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import UnsupportedModelError
from ..family import Schema

# Standard deviations of the random parameters under which a module's range of outputs is observed.
_PROBE_SCALES = (0.3, 1.0, 3.0, 10.0)


class OutputKind(IntEnum):
    """Of a classifier. Saved models store the value. The log-probabilities of all classes are valid logits."""

    LOGITS = 0
    PROBABILITIES = 1
    LOG_PROBABILITY = 2  # of the second of two classes


def extract_prediction(output: Any, row_count: int) -> Tensor:
    """[rows, ...], from a tensor, the first item of a tuple, or the `logits` of a mapping or a named tuple."""
    prediction = getattr(output, "logits", output)
    prediction = prediction[0] if isinstance(prediction, tuple | list) and prediction else prediction
    prediction = prediction.get("logits") if isinstance(prediction, Mapping) else prediction
    if not isinstance(prediction, Tensor):
        raise UnsupportedModelError(
            f"The module returns a {type(output).__name__}. Have it return the prediction as a tensor, as the first "
            "item of a tuple, or under the key 'logits'."
        )
    if row_count == 1 and prediction.shape[:1] != (1,):
        prediction = prediction[None]  # `squeeze()` has removed the axis of the rows too
    if prediction.shape[:1] != (row_count,):
        raise UnsupportedModelError(
            f"The module returns shape {tuple(prediction.shape)} for {row_count} rows. Make the rows its first axis."
        )
    return prediction


def measure_output_range(module: nn.Module, predict: Callable[[], Tensor]) -> tuple[float, float, bool]:
    """The least and the greatest output under random parameters, which replace the module's, and whether a row has
    only one output. It stops once outputs of both signs are seen."""
    generator, low, high = torch.Generator().manual_seed(0), torch.inf, -torch.inf
    for scale in (0.0, *(sign * scale for scale in _PROBE_SCALES for sign in (1, -1))):
        with torch.no_grad():
            for parameter in module.parameters() if scale else ():
                parameter.copy_(scale * torch.randn(parameter.shape, generator=generator))
            outputs = predict()
        if (finite := outputs[outputs.isfinite()]).numel():
            low, high = min(low, finite.min().item()), max(high, finite.max().item())
        if low < 0 < high:
            break
    return low, high, outputs.dim() == 1 or outputs.shape[-1] == 1


def classify_output_range(low: float, high: float, is_single: bool) -> OutputKind:
    """Outputs that are all 0, as behind a factor that warms up, are logits."""
    if low >= 0 and 0 < high <= 1.001:
        return OutputKind.PROBABILITIES
    return OutputKind.LOG_PROBABILITY if is_single and low < 0 and high <= 0 else OutputKind.LOGITS


def _as_ensemble(outputs: Tensor, schema: Schema, leading: int) -> Tensor:
    """As [..., members of the ensemble, outputs], after the `leading` axes, the last of which is the rows."""
    shape = tuple(outputs.shape[leading:])
    width = shape[-1] if shape else 1
    if len(shape) > 2 or width not in (schema.outputs, 1 if schema.classes == 2 else None):
        raise UnsupportedModelError(
            f"The module returns shape {shape} for each row, and this task needs ({schema.outputs},): "
            + ("a logit or a probability for each class." if schema.classes else "the value.")
            + " Write OUTPUTS in the space for the size of its last layer."
        )
    return outputs.reshape(*outputs.shape[:leading], -1, width)


def _as_logits(outputs: Tensor, kind: OutputKind) -> Tensor:
    is_single = outputs.shape[-1] == 1
    if kind == OutputKind.LOGITS:
        return torch.cat([torch.zeros_like(outputs), outputs], -1) if is_single else outputs
    probabilities = outputs if kind == OutputKind.PROBABILITIES else outputs.exp()
    probabilities = torch.cat([(1 - probabilities).clamp_min(0), probabilities], -1) if is_single else probabilities
    # Not clamped: if a negative value shows that these are no probabilities after all, the trial must not score.
    return (probabilities + torch.finfo(outputs.dtype).tiny).log()


def as_predictions(outputs: Tensor, schema: Schema, kind: OutputKind, leading: int) -> Tensor:
    """Probabilities, or the values as they are; [..., rows, outputs]."""
    outputs = _as_ensemble(outputs, schema, leading)
    outputs = _as_logits(outputs, kind).softmax(-1) if schema.classes else outputs
    return outputs.squeeze(-2) if outputs.shape[-2] == 1 else outputs.mean(-2)


def move_loss[L](loss: L, device: torch.device) -> L:
    """A loss may hold tensors, such as class weights."""
    if isinstance(loss, nn.Module):
        loss.to(device)
    return loss


@dataclass(frozen=True)
class Objective:
    """A module may return logits in training and probabilities in evaluation, so each mode has its own kind."""

    schema: Schema
    user_loss: Callable[[Any, Tensor], Tensor] | None = None
    training_kind: OutputKind = OutputKind.LOGITS
    evaluation_kind: OutputKind = OutputKind.LOGITS
    loss_takes_whole_output: bool = False  # the whole tuple or mapping, as for an auxiliary loss

    def compute_losses(self, outputs: Tensor, targets: Tensor, weights: Tensor | None) -> Tensor:
        """Each member's mean over its batch, from [members, rows, ...]. An ensemble's is the mean of its parts'."""
        outputs = _as_ensemble(outputs, self.schema, leading=2)
        if self.user_loss is not None:
            outputs = outputs.mean(2)
            if outputs.shape[-1] == 1:
                outputs, targets = outputs[..., 0], targets.float()
            return torch.stack([self.user_loss(*member).mean() for member in zip(outputs, targets, strict=True)])
        targets = targets[..., None].expand(outputs.shape[:3])
        if self.schema.classes:
            # With the classes before the rows, since they are too few for vector arithmetic.
            logits = _as_logits(outputs, self.training_kind).movedim(-1, 1)
            losses = -logits.log_softmax(1).gather(1, targets[:, None])[:, 0]
        else:
            losses = nn.functional.mse_loss(outputs[..., 0], targets, reduction="none")
        return (losses if weights is None else losses * weights[..., None]).flatten(1).mean(1)

    def compute_loss(self, output: Any, targets: Tensor, weights: Tensor | None) -> Tensor:
        """Of one module's output, as it returns it."""
        prediction = extract_prediction(output, len(targets)).float()
        if self.user_loss is not None and self.loss_takes_whole_output:
            is_single = prediction.numel() == len(targets)
            return self.user_loss(output, targets.float() if is_single else targets).mean()
        return self.compute_losses(prediction[None], targets[None], None if weights is None else weights[None])[0]
