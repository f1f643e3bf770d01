"""The Python interface. It calls what the commands call, and imports Ray only to train."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..errors import InputError, SweepsError
from ..report.exit_status import begin_command
from ..report.progress import say
from ..report.stored_standings import format_stored_standings
from ..report.terminal import leaderboard_rows
from ..report.text import printable
from ..store.run import TRIALS, RunFolder, final_scores

if TYPE_CHECKING:
    import pandas as pd

    from ..cluster.workers import Workers
    from ..evaluate.model import SavedModel

type Location = str | os.PathLike[str]


def run(
    table: Any = None,
    target: str | None = None,
    overrides: Sequence[str] = (),
    *,
    model: str | type | Sequence[str | type] | None = None,
    out: Location | None = None,
    final: bool = False,
    config_dir: Location | None = None,
    config_name: str | None = None,
) -> Run:
    """Seal the test rows, search and choose, as `sweeps run` does.

    Args:
        table: A pandas, Polars or Arrow table, or a file's path or URI. None if the overrides name the data.
        target: The column to predict.
        overrides: As on the command line, without the shell's quotes: `["search.trials=100", "data.drop=[name]"]`.
        model: Families by name, and classes of your own. A class's name is its family's, as in
            `model.Net.space.width=32,64`.
        out: A new folder or URI for the run. By default it goes under `runs/`.
        final: Whether to go straight on to the final job, which opens the seal.
        config_dir: A folder of your own config files.
        config_name: Your primary config in that folder.

    Raises:
        InputError: A setting or the table cannot be used as given.
        SealError: The test rows would be less independent than they look.
        SweepsError: The sweep failed.
    """
    from ..config.compose import compose
    from .run import create

    is_path = isinstance(table, str | os.PathLike)
    named = {"data.path": os.fspath(table) if is_path else None, "data.target": target}
    arguments = [f"{key}='{value}'" for key, value in named.items() if value is not None]
    with _command() as (held, workers):
        folder = None if config_dir is None else os.fspath(config_dir)
        composed = compose([*arguments, *_family_overrides(model), *_listed(overrides)], folder, config_name)
        search = create(composed, None if out is None else os.fspath(out), held, final, None if is_path else table)
        search.finish(workers)
        if final:
            from .final import FinalJob

            FinalJob(search.run).carry_out(workers)
        _write_report(search.run)
    return load(search.run.absolute)


def load(location: Location) -> Run:
    """Open a stored run, by its folder or URI. It names classes to import, so trust it as you would code."""
    return Run(RunFolder.open(RunFolder(os.fspath(location)).absolute))


class Run:
    """A run's folder. Results are read from it when they are asked for, so they are current. Printing it shows them."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder

    def __repr__(self) -> str:
        if summary := self._folder.standings():
            running = not summary["finished"] and self._folder.is_alive()
            return printable(format_stored_standings(self._folder, summary, running)[1])
        return f"The run {self.path} has no result yet."

    @property
    def path(self) -> str:
        """Its folder or URI, for `sweeps.load` and for the commands."""
        return self._folder.location

    @property
    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`, or the standings so far."""
        if (summary := self._folder.standings()) is None:
            raise SweepsError(f"{self.path} has no result yet. If it was cut off, resume it.")
        return summary

    @property
    def chosen(self) -> dict[str, Any]:
        """The chosen trial: `trial`, `family`, `params`, `best_epoch`, `loss_mean`, `loss_std` and more."""
        if (chosen := self.summary["chosen"]) is None:
            raise SweepsError(f"No trial in {self.path} is complete, so none is chosen.")
        return dict(chosen)

    @property
    def leaderboard(self) -> pd.DataFrame:
        """A row for each family's best trial, from the best down, and last one for the baseline."""
        import pandas as pd

        frame = pd.DataFrame(leaderboard_rows(self.summary))
        return frame.astype({name: "Int64" for name in ("trial", "epochs", "best_epoch", "size") if name in frame})

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each trial, as in `trials.parquet`. Only those whose `status` is `complete` can be ranked."""
        if not self._folder.exists(TRIALS):
            raise SweepsError(f"{self.path} has no table of trials until its sweep has stopped.")
        frame: pd.DataFrame = self._folder.read_table(TRIALS).to_pandas()
        return frame

    def resume(self, overrides: Sequence[str] = ()) -> Run:
        """Finish a sweep that was cut off, or give it more, as with `["search.trials=200"]`. Returns this run."""
        from .run import reopen

        with _command() as (held, workers):
            held.enter_context(self._folder.alone())
            vars(self).pop("_model", None)
            reopen(self._folder, _listed(overrides)).finish(workers)
            _write_report(self._folder)
        return self

    def final(
        self,
        overrides: Sequence[str] = (),
        *,
        family: str | None = None,
        trial: int | None = None,
        reopen: str | None = None,
    ) -> dict[str, Any]:
        """Fit the chosen configuration and score it, once, on the sealed rows. Calling it again gives the same result.

        Args:
            overrides: The late decisions, such as `["final.require.recall=0.8"]`.
            family: Take this family's choice in place of the sweep's.
            trial: Take this complete trial in place of the sweep's choice.
            reopen: The reason for scoring rows that another run has opened. It is kept with the result.

        Returns:
            `loss`, `metrics`, `intervals`, `opening` and `verdict`, which is "GO", "NO-GO" or None. If nothing was
            sealed, they are the corrected cross-validation estimates, and there is no `opening`.
        """
        from .decisions import Pick
        from .final import FinalJob

        with _command() as (held, workers):
            held.enter_context(self._folder.alone())
            vars(self).pop("_model", None)
            summary = FinalJob(self._folder, _listed(overrides), Pick(family, trial), reopen).carry_out(workers)
            _write_report(self._folder)
        return final_scores(summary)

    def report(self) -> str:
        """Write the HTML report again, with what the ledger knows by now. Returns its path."""
        return _write_report(self._folder, ask_ledger=True)

    @cached_property
    def _model(self) -> SavedModel:
        from ..evaluate.model import SavedModel

        return SavedModel.load(self._folder)

    def predict(self, table: Any, overrides: Sequence[str] = ()) -> Any:
        """Apply the final model to a table or a file, without Ray. `overrides` say how a file is read.

        Returns:
            The rows in their order: `data.id` if the table has it, `prediction`, and `proba_<class>` for classes.
            An Arrow or Polars table gives one of its kind. Anything else gives a pandas one, with the input's index.
        """
        import pyarrow as pa

        from ..prepare.frames import is_pandas
        from .predict import predict

        rows = os.fspath(table) if isinstance(table, os.PathLike) else table
        predictions = predict(self._folder, self._model, rows, _listed(overrides))
        if isinstance(table, pa.Table | pa.RecordBatch):
            return predictions
        if type(table).__module__.startswith("polars."):
            import polars

            return polars.from_arrow(predictions)
        return predictions.to_pandas().set_axis(table.index) if is_pandas(table) else predictions.to_pandas()


@contextmanager
def _command() -> Iterator[tuple[ExitStack, Workers]]:
    from ..cluster.workers import Workers

    begin_command()
    with ExitStack() as held:
        yield held, Workers(held, say)


def _write_report(folder: RunFolder, ask_ledger: bool = False) -> str:
    from .report import write_report

    return write_report(folder, ask_ledger)


def _listed(overrides: Sequence[str]) -> list[str]:
    if isinstance(overrides, str) or hasattr(overrides, "keys"):
        raise InputError('overrides is a list of KEY=VALUE texts, as in overrides=["search.trials=100"].')
    return list(map(str, overrides))


def _family_overrides(model: str | type | Sequence[str | type] | None) -> list[str]:
    if model is None:
        return []
    given = list(model) if isinstance(model, list | tuple) else [model]
    names = [each for each in given if isinstance(each, str)]
    overrides = [f"model=[{','.join(names)}]" if names else "~model"]
    for kind in (each for each in given if not isinstance(each, str)):
        if not isinstance(kind, type):
            raise InputError(f"model got a {type(kind).__name__} that is already made. Give its class, without ().")
        if kind.__qualname__ != kind.__name__:
            raise InputError(f"The class {kind.__qualname__} cannot be found by its name. Define it at the top level.")
        overrides.append(f"model.{kind.__name__}._target_={kind.__module__}.{kind.__name__}")
    return overrides
