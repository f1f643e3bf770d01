"""The commands of docs/clusters.md, on a head and a worker from `ray start`, in a network namespace."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from support.processes import CHECKOUT
from support.tables import journal, summary

# These need a cloud or a scheduler. `make wheel` and `pip install` are run by the tests of installing.
NOT_RUN = re.compile(r"ray (up|down|dashboard) |aws |sbatch |kubectl |export .*kubectl|make wheel|pip install ")
SMALL_SWEEP = "model=linear search.trials=2"
SMALL_NODE = "--object-store-memory=100000000 --dashboard-agent-listen-port=0"
PLACEHOLDERS = {
    r" +#.*": "",
    r"--address URL": "--address http://127.0.0.1:8265",
    r"\.\.\.": "data.path=houses.csv data.target=price",
    r"data.target=price": f"data.target=price {SMALL_SWEEP}",
    # Ray would replace 127.0.0.1, and without the variable it lets no second node join.
    r"ray start --head": f"ray start --head --node-ip-address=127.0.0.2 --num-cpus=0 {SMALL_NODE}",
    r"ray start --address=HEAD:6379": "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=1 ray start --address=127.0.0.2:6379 "
    f"--node-ip-address=127.0.0.3 --num-cpus=1 --num-gpus=1 {SMALL_NODE}",
}


def read_sections():
    """Each section's runnable commands, by its heading."""
    sections = {}
    for section in (CHECKOUT / "docs/clusters.md").read_text().split("\n## "):
        lines = "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL)).splitlines()
        commands = "\n".join(line for line in lines if not NOT_RUN.match(line))
        for pattern, replacement in PLACEHOLDERS.items():
            commands = re.sub(pattern, replacement, commands)
        sections |= {section.partition("\n")[0]: commands} if commands else {}
    return sections


def test_every_command_that_runs_on_one_machine_works(start, ray_environment, table, tmp_path):
    unshare = ["unshare", *["--map-root-user"] * bool(os.geteuid()), "--net", "--pid", "--fork", "--mount-proc"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("Ray's default ports need a network namespace")
    del ray_environment["RAY_AUTH_TOKEN"]
    sections = read_sections()
    # The others use the cluster that this section starts. Slurm's goes on with its run, as after `sbatch`.
    script = ["set -ex", "export SWEEPS_HOME=ledger", sections.pop("Machines joined by hand"), sections.pop("Slurm")]
    for index, commands in enumerate(sections.values()):
        script += [f"mkdir {tmp_path}/{index}", f"cd {tmp_path}/{index}", f"cp {table} .", commands]
    command = [*unshare, sys.executable, CHECKOUT / "tests/support/isolated.py", "bash", "-c", "\n".join(script)]
    process = start(command, tmp_path)
    assert process.popen.wait(400) == 0, process.output

    assert list(sections) == ["From nothing, on AWS", "Kubernetes", "Jobs"]
    runs = [tmp_path / name for name in ("runs/houses", "0/runs/houses", "1/runs/houses", "2/RUN")]
    assert [summary(run).get("test", {}).get("opening") for run in runs] == [1, 1, None, 1]
    assert len({placement["node"] for run in runs for placement in journal(run, "placement")}) == 1
