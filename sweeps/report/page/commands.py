"""The page's shell commands, complete enough to be run as copied from any directory."""

import shlex

from ...config.repeat import as_overrides
from ...evaluate.results import Results
from ...store.run import final_scores
from ..text import Stored
from ..trial import format_trial_command


def format_run_command(overrides: list[str], changes: list[str]) -> str:
    """`changes` replace the `overrides` of the same keys."""
    changed_keys = {change.partition("=")[0] for change in changes}
    kept = [override for override in overrides if override.partition("=")[0] not in changed_keys]
    return shlex.join(["sweeps", "run", *kept, *changes])


def list_repeat_commands(results: Results, location: str) -> list[tuple[str, str]]:
    """Each command with its purpose. `location` is the run directory."""
    summary, output_directory = results.summary, f"{location.rstrip('/')}-repeat"
    has_result = bool(final_scores(summary))
    output_flag = ["--out", output_directory] * has_result
    commands = [("The whole sweep", format_run_command(as_overrides(results.settings), output_flag))]
    if has_result:
        purpose = "Then its final job" + ", which is recorded as a further opening of the test rows" * (
            "test" in summary
        )
        commands.append((purpose, _format_final_command(summary, output_directory, location)))
    if chosen := summary["chosen"]:
        commands.append((f"Only trial {chosen['trial']}", format_trial_command(results, chosen["trial"])))
    return commands


def _format_final_command(summary: Stored, output_directory: str, location: str) -> str:
    result = final_scores(summary)
    words = ["sweeps", "final", output_directory, *summary["chosen"].get("picked", "").split()]
    words += ["--reopen", f"Repeat of {location}"] * ("test" in summary)
    words += [f"final.model={'average' if result['models'] > 1 else 'refit'}"]
    words += [f"final.threshold={result['threshold_tuned_for'] or result['threshold']}"] * bool(result["threshold"])
    words += ["final.refit_all=true"] * ("refit_all" in summary)
    return shlex.join([*words, *(f"final.require.{name}={bound}" for name, bound in result["require"].items())])
