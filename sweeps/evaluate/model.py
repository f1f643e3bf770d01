"""The saved model: encoders and weights in one safetensors file. It predicts without Ray."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ..config.families import load_family
from ..errors import InputError
from ..family import Schema
from ..metrics import decide
from ..prepare.columns import Columns, Typed
from ..prepare.encoder import Encoder
from ..prepare.estimator_files import from_bytes, to_bytes
from ..prepare.reading import folded
from ..prepare.target import Target
from ..prepare.transform import FittedTransform
from ..records import Array, State, Trial
from ..store.run import MODEL, REFITTED_MODEL, RunFolder


@dataclass(frozen=True)
class Part:
    """One fit, with what was learned of its training rows."""

    encoder: Encoder
    transform: FittedTransform | None
    weights: State
    # Indices of some development rows, and what the trainer predicted for them. Formats 1 to 3 have neither.
    check_rows: Array | None = None
    check_outputs: Array | None = None


@dataclass(frozen=True)
class SavedModel:
    trial: Trial
    epochs: int
    family_target: str
    columns: Columns
    target: Target
    id_column: str | None
    schema: Schema
    parts: list[Part]  # their predictions are averaged
    threshold: float | None = None  # the least probability at which the positive class is predicted

    def save(self, run: RunFolder, file_name: str = MODEL) -> None:
        about = vars(self) | {name: asdict(getattr(self, name)) for name in ("trial", "columns", "target", "schema")}
        parts, arrays = [], dict[str, Array]()
        for number, part in enumerate(self.parts):
            parts.append({"encoder": asdict(part.encoder), "fills": part.transform and part.transform.fills})
            arrays |= {f"{number}/weights/{name}": array for name, array in part.weights.items()}
            arrays |= {f"{number}/transform": to_bytes(part.transform.transformer)} if part.transform else {}
            if part.check_rows is not None and part.check_outputs is not None:
                arrays |= {f"{number}/check_rows": part.check_rows, f"{number}/check_outputs": part.check_outputs}
        run.write_arrays(file_name, arrays, about | {"parts": parts})

    @classmethod
    def load(cls, run: RunFolder, file_name: str | None = None) -> SavedModel:
        """By default the model that predicts new rows: the one refitted on all rows, if the summary records one."""
        file_name = file_name or (REFITTED_MODEL if "refit_all" in (run.standings() or {}) else MODEL)
        if not run.exists(file_name):
            raise InputError(f"{run.location} has no model yet. The final job fits it: sweeps final {run.argument}")
        (arrays, about), parts = run.read_arrays(file_name), []
        for number, part in enumerate(about["parts"]):
            prefix, stored = f"{number}/weights/", arrays.get(f"{number}/transform")
            weights = {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
            transform = None if stored is None else FittedTransform(from_bytes(stored), part["fills"])
            check = arrays.get(f"{number}/check_rows"), arrays.get(f"{number}/check_outputs")
            parts.append(Part(Encoder(**part["encoder"]), transform, weights, *check))
        return cls(
            Trial(**about["trial"]),
            about["epochs"],
            about["family_target"],
            Columns.from_json(about["columns"]),
            Target.from_json(about["target"]),
            about["id_column"],
            Schema(**about["schema"] | {name: tuple(about["schema"][name]) for name in ("levels", "shape")}),
            parts,
            about["threshold"],
        )

    def outputs(self, typed: Typed) -> Array:
        """Probabilities, or values in the target's units; [rows, outputs]."""
        family = load_family(f"model.{self.trial.family}._target_", self.family_target)
        params, rows = family.hyperparameters(**self.trial.params), np.arange(len(typed))
        total = np.zeros((len(rows), self.schema.outputs))
        for part in self.parts if len(rows) else ():
            own = (
                typed if part.transform is None else typed.joined(part.transform.apply(typed.raw), self.schema.numbers)
            )
            total += part.encoder.unstandardise(
                family.predict(params, self.schema, part.weights, part.encoder.features(own, rows))
            )
        return total / len(self.parts)

    def unknown_levels(self, typed: Typed) -> dict[str, int]:
        """For each categorical column, how many rows hold a value that the model does not know."""
        unknown = np.all([part.encoder.codes(typed, np.arange(len(typed))) < 0 for part in self.parts], axis=0)
        return {
            name: count
            for name, count in zip(self.columns.categorical, unknown.sum(axis=0).tolist(), strict=False)
            if count
        }

    def as_table(self, table: pa.Table, outputs: Array) -> pa.Table:
        columns: dict[str, Any] = {}
        for name in table.column_names if self.id_column else ():
            if name == self.id_column or (not columns and folded(name) == folded(str(self.id_column))):
                columns[str(self.id_column)] = table[name]
        if not self.target.classes:
            return pa.table(columns | {"prediction": outputs[:, 0]})
        columns["prediction"] = self.target.labels(decide(outputs, self.target.positive, self.threshold))
        return pa.table(
            columns | {f"proba_{name}": outputs[:, place] for place, name in enumerate(self.target.classes)}
        )


def model_digest(run: RunFolder) -> str | None:
    return run.sha256(MODEL) if run.exists(MODEL) else None
