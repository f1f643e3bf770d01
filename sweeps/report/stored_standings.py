"""A stored run's standings, with an opening whose final job was killed before it stored a score."""

from typing import Any

from ..store.run import RunFolder
from .terminal import standings


def format_stored_standings(run: RunFolder, summary: dict[str, Any], running: bool) -> tuple[dict[str, Any], str]:
    """Returns `summary` with any such opening under `seal.openings`, and its text."""
    text = standings(summary, run.argument, running)
    if "test" in summary or (opening := run.read_opening()) is None:
        return summary, text
    next_step = (
        f"This run opened its seal on {opening['date']}, as opening {opening['number']}, but has stored no test "
        f"result.\nTo finish its final job: sweeps final {run.argument}"
    )
    seal = summary["seal"] | {"openings": [*summary["seal"]["openings"], opening]}
    return summary | {"seal": seal}, f"{text.rpartition('\n\n')[0]}\n\n{next_step}"
