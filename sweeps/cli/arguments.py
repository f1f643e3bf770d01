"""The commands, their flags and their help."""

from argparse import SUPPRESS, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..config import groups
from ..errors import InputError, suggest
from . import commands

_EXAMPLES = """\
examples:
  sweeps run data=breast_cancer --final
  sweeps run data.path=houses.csv data.target='sale price' 'model=[linear,mlp]' --out runs/houses
  sweeps run data=digits model=mlp 'model.mlp.space.lr=tag(log,interval(1e-4,1e-2))' model.mlp.space.depth=2,3
  sweeps run -m data=breast_cancer,digits seed=0,1 --out runs/many
  sweeps run --cfg        (every key and its value)

exit status: 0 done, 1 the sweep failed, 2 bad input, 3 no-go, 4 the seal refused, 130 interrupted"""
_STYLE: dict[str, Any] = {"formatter_class": RawDescriptionHelpFormatter, "allow_abbrev": False}


def _add_run_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="RUN", help="a new folder or URI for the run (default: under runs/)")
    parser.add_argument("--final", action="store_true", help="go straight on to the final job, which opens the seal")


def _add_config_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--config-dir", "-cd", "--config-path", "-cp", metavar="DIR", help="your own config files")
    parser.add_argument("--config-name", "-cn", metavar="NAME", help="your primary config in that folder")
    parser.add_argument("--cfg", "-c", nargs="?", const="job", metavar="job", help="print the composed config and stop")
    parser.add_argument("--resolve", action="store_true", help=SUPPRESS)  # Hydra needs it, and we always do it


def _parsers(config_dir: str | None) -> tuple[ArgumentParser, dict[str, ArgumentParser]]:
    folders = groups.config_folders(config_dir)
    listed = "".join(f"  {group:<12}{', '.join(groups.options(group, folders))}\n" for group in groups.DEFAULTS)
    epilog = f"config groups (choose with GROUP=NAME):\n{listed}\n{_EXAMPLES}"
    description = "Hyperparameter sweeps on Ray Tune, with k-fold ASHA and a test set that opens once."
    top = ArgumentParser("sweeps", description=description, epilog=epilog, **_STYLE)
    subparsers = top.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(command: Callable[[Namespace], None], purpose: str, composes: bool = False) -> ArgumentParser:
        parser = subparsers.add_parser(command.__name__, help=purpose, description=purpose, **_STYLE)
        parser.set_defaults(call=command)
        parser.add_argument("--json", action="store_true", help="print the result as JSON")
        if composes:
            parser.epilog = epilog
            _add_config_flags(parser)
        else:
            parser.add_argument("run", metavar="RUN", help="the run's folder or URI")
        return parser

    run = add(commands.run, "search for the best configuration; the test rows stay sealed", composes=True)
    resume = add(commands.resume, "finish a sweep that was cut off, or give it more trials")
    show = add(commands.show, "print the leaderboard, also while the sweep runs; or one trial; or compare runs")
    show.add_argument("others", nargs="*", default=[], metavar="RUN", help="more runs, to compare")
    show.add_argument("--trial", metavar="N", type=int, help="print this trial, and the command that trains it again")
    add(commands.report, "write RUN/report.html")
    final = add(commands.final, "fit the chosen configuration and score it, once, on the sealed rows")
    final.add_argument("--reopen", metavar="REASON", help="score rows that were opened before, on the record")
    final.add_argument("--family", metavar="NAME", help="take this family's choice in place of the sweep's")
    final.add_argument("--trial", metavar="N", type=int, help="take this complete trial in place of the sweep's choice")
    final.add_argument("--dry-run", action="store_true", help="show what would be scored, and stop")
    explore = add(commands.explore, "describe or export the development rows, without the sealed ones", composes=True)
    explore.add_argument("--out", metavar="FILE", help="a .csv, .tsv or .parquet file to write them to")
    predict = add(commands.predict, "apply the final model to new rows")
    predict.add_argument("table", metavar="TABLE", help="a file of any kind that `run` reads")
    predict.add_argument("--out", metavar="FILE", required=True, help="a .csv, .tsv or .parquet file to write")
    submit = add(commands.submit, "run a sweep as a job on a Ray cluster", composes=True)
    submit.add_argument("--address", metavar="URL", required=True, help="of the cluster's Jobs server")
    submit.add_argument("--resume", metavar="RUN", help="follow this run's job, or go on with its sweep in a new one")
    submit.add_argument("--requirements", metavar="FILE", type=Path, help="packages that your own code needs")
    submit.add_argument("--no-wait", action="store_true", help="return as soon as the job is submitted")
    run.add_argument("--multirun", "-m", action="store_true", help="a run for each combination, as of seed=0,1")
    for parser in (explore, submit):
        parser.add_argument("--multirun", "-m", action="store_true", help=SUPPRESS)
    for parser in (run, submit):
        _add_run_flags(parser)
    for parser in (run, resume, final, explore, predict, submit):
        parser.add_argument("overrides", nargs="*", default=[], metavar="KEY=VALUE", help="config overrides")
    return top, subparsers.choices


def parse(argv: Sequence[str]) -> Namespace:
    early = ArgumentParser("sweeps", add_help=False, allow_abbrev=False)
    early.add_argument("--config-dir", "-cd")
    top, parsers = _parsers(early.parse_known_args(argv)[0].config_dir)
    if not argv or argv[0].startswith("-"):
        return top.parse_args(argv or ["--help"])
    if argv[0] not in parsers:
        hint = f"Did you mean: sweeps run {argv[0]} ..." if "=" in argv[0] else suggest(argv[0], parsers)
        raise InputError(f"'{argv[0]}' is not a command. {hint}")
    return parsers[argv[0]].parse_intermixed_args(argv[1:])
