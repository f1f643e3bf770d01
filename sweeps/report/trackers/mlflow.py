"""MLflow: a run for each trial, tagged with the sweep's id."""

import json
import logging
import os
import time

from ...config.settings import Track
from ...store.run import RunFolder
from .entries import Entry, Reached

# MLflow would report its use to its makers, and retry a server that is down for minutes.
_VARIABLES = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
}
_ENDINGS = {"complete": "FINISHED", "pruned": "KILLED", "diverged": "FAILED", "failed": "FAILED"}


class MLflow:
    def __init__(self, track: Track, run: RunFolder, run_id: str) -> None:
        for name, value in _VARIABLES.items():
            os.environ.setdefault(name, value)
        uri = track.uri or os.environ.get("MLFLOW_TRACKING_URI") or os.path.abspath("mlflow.db")
        self._uri = uri if "://" in uri or uri == "databricks" else f"sqlite:///{uri}"
        self._name, self._tags = track.experiment or "sweeps", {"sweeps.id": run_id, "sweeps.run": run.absolute}
        self._ids: dict[int, str] = {}

    def connect(self) -> dict[int, Reached]:
        from mlflow import MlflowClient

        logging.getLogger("mlflow").setLevel(logging.ERROR)
        self._client = client = MlflowClient(self._uri)
        found = client.get_experiment_by_name(self._name)
        self._experiment = found.experiment_id if found else client.create_experiment(self._name)
        known, page = {}, None
        while page is None or page.token:
            own = f"tags.`sweeps.id` = '{self._tags['sweeps.id']}'"
            page = client.search_runs([self._experiment], own, page_token=page.token if page is not None else None)
            for run in page:
                number, tags = int(run.data.tags["trial"]), run.data.tags
                self._ids[number], known[number] = run.info.run_id, (int(tags.get("epochs", 0)), tags.get("status", ""))
        return known

    def write(self, entry: Entry, known_epochs: int | None) -> None:
        from mlflow.entities import Metric, Param, RunTag

        trial, now = entry.trial, int(1000 * time.time())
        if trial.number not in self._ids:
            tags = self._tags | {"trial": str(trial.number), "family": trial.family}
            self._ids[trial.number] = self._client.create_run(
                self._experiment, tags=tags, run_name=entry.name
            ).info.run_id
        metrics = [
            Metric(name, values[epoch], now, epoch + 1)
            for name, values in entry.curves.items()
            for epoch in range(known_epochs or 0, entry.epochs)
        ]
        metrics += [Metric(name, value, now, entry.epochs) for name, value in entry.score.items()]
        params = [
            Param(name.replace("[", "").replace("]", ""), value if isinstance(value, str) else json.dumps(value))
            for name, value in ({} if known_epochs else trial.params).items()
        ]
        reached = [RunTag("epochs", str(entry.epochs)), RunTag("status", entry.status)]
        self._client.log_batch(self._ids[trial.number], metrics, params, reached, synchronous=True)
        if entry.status != "unfinished":
            self._client.set_terminated(self._ids[trial.number], _ENDINGS[entry.status])
