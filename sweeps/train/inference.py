"""Predictions of one saved network."""

import numpy as np
import torch
from torch import nn

from ..family import Features
from ..records import Array, State
from .inputs import Inputs, Layout
from .modules import load_module
from .outputs import OutputKind, as_predictions, extract_prediction
from .schedule import batch_bounds
from .seeding import seed_generators

# In a saved model, beside its weights. Without them, it gives logits and a row's result depends on no other row.
OUTPUT_KIND, USES_PLAIN_BATCHES = ".output_kind", ".uses_plain_batches"
_BLOCK_ROWS = 1024


def predict(module: nn.Module, layout: Layout, model: State, features: Features, batch_size: int) -> Array:
    """Reseeds the global generators."""
    cpu, items, row_count = torch.device("cpu"), features.items, len(features)
    load_module(module, model, cpu)
    module.eval()
    inputs, kind = Inputs(features, layout, cpu), OutputKind(int(model.get(OUTPUT_KIND, 0)))
    predictions = np.empty((row_count, layout.schema.outputs), np.float32)
    if items is not None or USES_PLAIN_BATCHES in model:
        bounds = batch_bounds(row_count, batch_size)
    else:  # always a full block, since a matrix product rounds differently for other numbers of rows
        bounds = [(start, start + _BLOCK_ROWS) for start in range(0, row_count, _BLOCK_ROWS)]
    with torch.no_grad():
        for number, (start, stop) in enumerate(bounds):
            rows = torch.arange(start, stop).clamp(max=row_count - 1)
            arguments, order = (
                ((inputs.take(rows),), None) if items is None else items.collate_batch(rows.numpy(), None)
            )
            seed_generators(number, cpu)
            outputs = extract_prediction(module(*arguments), len(rows)).float()
            block = as_predictions(outputs, layout.schema, kind, leading=1).numpy()
            predictions[start:stop] = (block if order is None else block[np.argsort(order)])[: row_count - start]
    return predictions
