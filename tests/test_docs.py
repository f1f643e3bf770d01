"""The examples in the docs, run as they stand."""

import re
import shlex
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

from support.tables import houses, save, summary
from sweeps.config.compose import compose

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def write_named_files(page):
    for block in blocks(page, "(?:python|yaml)"):
        if named := re.search(r"^# (\S+\.(py|yaml))\b", block, re.MULTILINE):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(block)


def commands(block):
    return [shlex.split(line, comments=True)[1:] for line in block.splitlines()]


def test_the_readmes_commands_work(sweeps, tmp_path):
    save(houses().rename_columns({"price": "sale price"}), tmp_path / "houses.csv")
    save(houses(7, seed=1), tmp_path / "new_rows.csv")
    printed = [sweeps(*command).out for command in commands(blocks("README.md", "sh")[1])]
    assert "Wrote 7 predictions" in printed[-1]


@pytest.mark.parametrize("block", blocks("docs/your-own.md", "sh"), ids=lambda block: block.split()[5].strip("'"))
def test_the_examples_of_own_models_and_data_learn(sweeps, tmp_path_factory, monkeypatch, block):
    # One folder for all, since this process and the workers remember where a module came from.
    (folder := tmp_path_factory.getbasetemp() / "your-own").mkdir(exist_ok=True)
    monkeypatch.chdir(folder)
    write_named_files("docs/your-own.md")
    for number, image in enumerate(np.random.default_rng(0).normal(size=(300, 8, 8)) if "pictures" in block else ()):
        Path("images", name := ("dark", "light")[number % 2]).mkdir(parents=True, exist_ok=True)
        np.save(f"images/{name}/{number}.npy", image + number % 2)
    for command in commands(block):
        sweeps(*command, *["search.trials=3", "asha.max_epochs=9"] * ("experiment=quick" in command))
    result = summary(max(Path("runs").iterdir(), key=lambda run: run.stat().st_mtime))
    assert not result["errors"]
    assert all(best["loss_mean"] < 0.8 * result["baseline"]["loss_mean"] for best in result["families"].values())
    assert "--final" not in block or result["test"]["loss"] < 0.8 * result["baseline"]["loss_mean"]


def shrunk(command):
    command = [re.sub(r"(?<=search.seconds=)\d+", lambda whole: f"{int(whole[0]) / 60}", word) for word in command]
    if command[0] == "run":
        command = [re.sub(r"(?<=search.trials=)\d\d+", "3", word) for word in command]
    is_open = command[0] == "run" and not any(word.startswith("search.") for word in command)
    return command + ["search.trials=2", "asha.max_epochs=3"] * is_open


# Those of clusters.md are run by tests/cluster/test_documented_commands.py.
@pytest.mark.parametrize(
    "page",
    sorted(
        {page.name for page in ROOT.glob("docs/*.md") if "\nsweeps " in page.read_text()}
        - {"clusters.md", "your-own.md"}
    ),
)
def test_the_commands_in_the_docs_work(sweeps, tmp_path, page):
    save(houses().rename_columns({"price": "sale price"}), tmp_path / "houses.csv")
    patients = houses().rename_columns({"price": "total_UPDRS", "grade": "motor_UPDRS"})
    save(patients.append_column("subject#", [np.arange(300) % 30]), tmp_path / "parkinsons_telemonitoring.csv")
    lines = [line for block in blocks(f"docs/{page}", "sh") for line in block.splitlines() if line.startswith("sweeps")]
    for command in commands("\n".join(lines)):
        assert sweeps(*shrunk(command)).out


def test_the_python_examples_work_as_a_script(sweeps, tmp_path, monkeypatch):
    save(houses().rename_columns({"price": "sale price"}), tmp_path / "houses.csv")
    save(houses(7, seed=1), tmp_path / "new_rows.csv")
    monkeypatch.setitem(sys.modules, "__main__", script := ModuleType("__main__"))
    exec("".join(blocks("docs/python.md", "python")), vars(script))
    assert (len(script.predictions), set(script.run.leaderboard["family"])) == (7, {"linear", "Net", "baseline"})


def test_the_example_config_files_compose():
    write_named_files("docs/configuration.md")
    config = compose(["experiment=deep"], "conf")
    assert (config.settings.data.target, config.settings.search.trials) == ("sale price", 100)
    assert list(config.families["mlp"].space.domains["depth"].values) == [3, 4, 5, 6]


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, heading in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / path).read_text(errors="replace"), re.MULTILINE)
        assert heading in ["", *(text.lower().replace(" ", "-").replace("'", "") for text in headings)]
