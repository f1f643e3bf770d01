"""Filling the template."""

import shlex
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from ...config.repeat import as_overrides
from ...evaluate.predicted import Predictions
from ...evaluate.results import Results
from ...metric_names import sign
from ...records import Placement
from ...store.run import final_scores
from .. import final_result, terminal, text, understood
from . import families, predictions, search
from .answer import answer
from .charts import Chart, values
from .commands import format_run_command, list_repeat_commands

_STATUSES = ("complete", "pruned", "unfinished", "diverged", "failed")


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.finalize = lambda value: value if isinstance(value, Markup) else text.printable(str(value))
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    assets = {"plotly": files("plotly") / "package_data/plotly.min.js"}
    assets |= {kind: files(__package__) / f"page.{kind}" for kind in ("css", "js")}
    included = {name: Markup(file.read_text("utf-8")) for name, file in assets.items()}
    return environment.from_string((files(__package__) / "page.html").read_text("utf-8"), included)


def render(
    results: Results, predicted: Sequence[Predictions], placements: Sequence[Placement], location: str, is_running: bool
) -> str:
    """`location` is the run directory's absolute path or URI."""
    run = shlex.quote(location)
    summary, manifest, figures = results.summary, results.manifest, list[dict[str, Any]]()
    overrides = as_overrides(results.settings)
    result = final_scores(summary)
    unopened = manifest | {"seal": manifest["seal"] | {"openings": []}}  # the history tells of the openings
    seen = understood.seal_warnings(unopened["seal"], summary["rows"]["test"])

    def figure(chart: Chart) -> int:
        figures.append({"data": chart.data, "layout": chart.layout})
        return len(figures) - 1

    return _template().render(
        summary=summary,
        manifest=manifest,
        run=run,
        result=result,
        answer=answer(results),
        warnings=final_result.independence(summary) if "test" in summary else seen,
        parameters=text.parameters(summary["chosen"]["params"]) if summary["chosen"] else "",
        scheme=understood.scheme(summary),
        leaderboard=terminal.leaderboard_cells(summary),
        training_paths=terminal.format_training_paths(summary),
        comparisons=[terminal.comparison(pair, summary) for pair in summary.get("comparisons", [])],
        side_by_side=list(families.side_by_side(results)),
        learning_curves=list(families.learning_curves(results)),
        pruning=search.pruning_saved(results).replace(" s ", "\u00a0s "),
        over_time=list(search.best_over_time(results, placements)),
        searches=[search.of_family(results, name) for name in terminal.ranked_families(summary)],
        predictions={each.side: predictions.charts_of(each) for each in predicted},
        metrics=result and final_result.metric_cells(summary),
        notes=result and [*final_result.notes(summary), *final_result.verdict(summary)[1:]],
        diagnoses=[
            (each["message"], format_run_command(overrides, each["overrides"])) for each in summary.get("diagnoses", [])
        ],
        next_step=("The sweep is still running. To renew this page", f"sweeps report {run}")
        if is_running
        else terminal.next_command(summary | {"seal": manifest["seal"]}, run),
        facts=[
            (line[:9].strip(), line[9:]) for line in understood.understood(unopened, results.shared_folds).splitlines()
        ],
        history=_history(results),
        repeat_commands=list_repeat_commands(results, location),
        errors={name: terminal.last_line(error) for name, error in summary["errors"].items()},
        judged=families.judged_name(results),
        trials=_trials(results),
        figure=figure,
        figures=figures,
    )


def _trials(results: Results) -> list[list[Any]]:
    """The cells, then the parameters for the filter. Only complete trials have a rank, and they come first."""
    key, signed = terminal.judged_key(results.summary), sign(results.metric)

    def order(row: dict[str, Any]) -> tuple[float, ...]:
        reach = 0 if row["status"] == "complete" else -row["epochs"]
        score = results.score_at(row["trial"]) if is_screened(row) else signed * (row[f"{key}_mean"] or 0)
        return _STATUSES.index(row["status"]), reach, score, row["loss_mean"] or 0

    def is_screened(row: dict[str, Any]) -> bool:
        return bool(row["best_epoch"]) and row["folds"] < results.summary["folds"]

    def remark(row: dict[str, Any]) -> str:
        if is_screened(row):
            return f" | {text.number(signed * results.score_at(row['trial']))} on {text.first_folds(row['folds'])}"
        return f" | {terminal.last_line(row['error'])}" if row["error"] else ""

    return [
        [
            place if row["status"] == "complete" else None,
            *(row[name] for name in ("trial", "family", "status", "epochs")),
            *(None if row[name] is None else values([row[name]])[0] for name in (f"{key}_mean", f"{key}_std")),
            text.printable(text.parameters(row["params"]) + remark(row))[:400],
            {name: text.format_parameter(value)[:400] for name, value in row["params"].items()},
        ]
        for place, row in enumerate(sorted(results.trials.values(), key=order), 1)
    ]


def _history(results: Results) -> list[tuple[str, str]]:
    manifest, test = results.manifest, results.summary.get("test")
    seal = manifest["seal"]
    events = (
        [(seal["matched"]["date"], f"The rows were first split, as {seal['matched']['source']}.")]
        if seal["matched"]
        else []
    )
    events.append((manifest["date"], f"This run began, with {manifest['rows']['test']:,} rows sealed."))
    openings = {each["number"]: (each, each["run"]) for each in seal["openings"]}
    openings |= {test["opening"]: (test, "this run")} if test else {}
    for number, (about, run) in sorted(openings.items()):
        reason = f" Reason: {about['reason']}" if about["reason"] else ""
        events.append((about["date"], f"Opening {number} of the test rows, by {run}.{reason}"))
    return sorted(events, key=lambda event: event[0])
