"""The package as users get it, away from the checkout."""

import shutil
import subprocess
import sys
import sysconfig

import pytest

from support.processes import UV
from support.tables import predicting

SLOW_CASES = [("pip", "git"), ("uv", "wheel"), ("uv", "git")]


def build_package(origin, source):
    """Returns what an installer is given."""
    if origin == "wheel":
        commands = [[UV, "build", "--wheel", "--no-build-isolation", "--offline", "--python", sys.executable]]
    else:
        identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
        commands = [["git", "init"], ["git", "add", "."], ["git", *identity, "commit", "-m", "All"]]
    for command in commands:
        subprocess.run(command, cwd=source, check=True, capture_output=True)
    return next(source.glob("dist/*.whl")) if origin == "wheel" else f"git+{source.as_uri()}"


@pytest.mark.slow
def test_uv_resolves_the_wheels_prerelease_dependencies_without_a_flag(source_copy, index_environment):
    wheel = build_package("wheel", source_copy)
    command = [UV, "pip", "compile", "--python", sys.executable, "-"]
    pins = subprocess.check_output(command, input=f"sealed-sweeps @ {wheel.as_uri()}", env=index_environment, text=True)
    assert "\nhydra-core==1.4." in pins


@pytest.mark.parametrize(
    ("installer", "origin"), [("pip", "wheel"), *(pytest.param(*case, marks=pytest.mark.slow) for case in SLOW_CASES)]
)
def test_an_installed_copy_works_in_a_folder_with_its_own_models_and_data(
    installer, origin, source_copy, start, table, tmp_path
):
    venv, project = tmp_path / "venv", tmp_path / "project"
    # The dependencies are borrowed, without the editable install among them.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (next(venv.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    install = {
        "pip": [venv / "bin/python", "-m", "pip", "install", "--ignore-installed"],
        "uv": [UV, "pip", "install", "--no-cache", "--python", venv],
    }[installer]
    package = build_package(origin, source_copy)
    subprocess.run([*install, "--no-deps", "--no-index", "--no-build-isolation", package], check=True)
    shutil.rmtree(source_copy)

    (project / "data").mkdir(parents=True)
    for name in ("models.py", "data/__init__.py", "conf.py", "random.py", "torch.py"):
        (project / name).write_text("raise SystemExit('the wrong module')")
    small = "search.trials=2", "asha.max_epochs=3"
    sweep = start([venv / "bin/sweeps", "run", *predicting(table), *small, "--final"], project)
    assert sweep.wait() == 0, sweep.output
    assert "Test result on 60 sealed rows" in sweep.output
    assert "failed" not in sweep.output
    installed = {path.name for path in venv.glob("lib/*/site-packages/*") if not path.suffix} - {".lock"}
    assert installed == {"sweeps", "sweeps_conf", "sweeps_data", "sweeps_models"}
