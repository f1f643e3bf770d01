"""TensorBoard: a folder for each trial. Each update is a small event file, since object stores cannot append."""

import io
import json
import re
import time

from ...config.settings import Track
from ...store.folder import Folder
from ...store.run import RunFolder
from .entries import Entry, Reached

_FILE = re.compile(r"events\.out\.tfevents\.\d+\.(\d+)\.(\w+)")


class TensorBoard:
    def __init__(self, track: Track, run: RunFolder) -> None:
        self._track, self._run = track, run

    def connect(self) -> dict[int, Reached]:
        track, run, known = self._track, self._run, {}
        name = track.experiment or "-".join(run.path.split("/")[-2:])
        self._folder = run / "tensorboard" if track.uri is None else Folder(track.uri) / name
        for trial in self._folder.names():
            for file in filter(None, map(_FILE.fullmatch, (self._folder / trial).names())):
                known[int(trial.rpartition("-")[2])] = int(file[1]), file[2]
        return known

    def write(self, entry: Entry, known_epochs: int | None) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.compat.proto.summary_pb2 import Summary
        from tensorboard.plugins.hparams.summary_v2 import hparams_pb
        from tensorboard.plugins.text.summary_v2 import text_pb
        from tensorboard.summary.writer.record_writer import RecordWriter

        def scalars(named: dict[str, float]) -> Summary:
            return Summary(value=[Summary.Value(tag=tag, simple_value=value) for tag, value in named.items()])

        steps = [
            (epoch + 1, scalars({name: values[epoch] for name, values in entry.curves.items()}))
            for epoch in range(known_epochs or 0, entry.epochs)
        ]
        if known_epochs is None:
            params = {"family": entry.trial.family, **entry.trial.params}
            plain = {
                key: each if isinstance(each, str | int | float) else json.dumps(each) for key, each in params.items()
            }
            steps.insert(0, (0, hparams_pb(plain, trial_id=f"{self._folder.path.rpartition('/')[2]}/{entry.name}")))
        if entry.status != "unfinished":
            steps += [(entry.epochs, scalars(entry.score)), (entry.epochs, text_pb("status", entry.status))]
        writer = RecordWriter(content := io.BytesIO())
        writer.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
        for step, summary in steps:
            writer.write(Event(wall_time=time.time(), step=step, summary=summary).SerializeToString())
        (self._folder / entry.name).write(
            f"events.out.tfevents.{time.time_ns()}.{entry.epochs}.{entry.status}", content.getvalue()
        )
