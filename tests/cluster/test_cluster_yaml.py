import re
import shutil
import subprocess
import sys

import pytest
import yaml

from support.processes import CHECKOUT, UV
from sweeps.cluster.resources import Nodes, node_types

TEXT = (CHECKOUT / "cluster.yaml").read_text()


def test_ray_accepts_the_cluster_and_fills_in_nothing_unsafe(proxy):
    from ray.autoscaler._private.util import prepare_config, validate_config

    requests_before, config = len(proxy.requests), prepare_config(yaml.safe_load(TEXT))
    validate_config(config)
    assert proxy.requests[requests_before:] == []
    commands = " ".join(
        config["head_setup_commands"] + config["worker_setup_commands"] + config["head_start_ray_commands"]
    )
    assert config["auth_mode"] == "token"
    assert "--dashboard-host=127.0.0.1" in commands
    assert "ray-wheels" not in commands
    for node_type in config["available_node_types"].values():
        assert "nvidia-driver-gpu-ubuntu" in node_type["node_config"]["ImageId"]


def test_a_sweep_knows_the_gpus_that_the_cluster_can_start():
    assert node_types(TEXT) == [Nodes(8, 48, 4)]


def test_rays_autoscaler_accepts_the_kuberay_manifest():
    import ray
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

    manifest = yaml.safe_load((CHECKOUT / "deploy/kuberay.yaml").read_text())
    manifest["metadata"]["namespace"] = "default"
    config = _derive_autoscaling_config_from_ray_cr(manifest)
    assert node_types(yaml.safe_dump(config)) == [Nodes(8, 4, 1)]
    assert config["available_node_types"][config["head_node_type"]]["resources"]["CPU"] == 0
    assert manifest["spec"]["rayVersion"] == ray.__version__


@pytest.mark.slow
def test_the_setup_commands_install_the_pins_and_each_new_wheel(source_copy, index_environment, tmp_path):
    config, home = yaml.safe_load(TEXT), tmp_path / "home"
    (home / "sweeps").mkdir(parents=True)
    environment = index_environment | {"HOME": str(home)}

    def run_on_node(command):
        script = f"source ~/.bashrc 2>/dev/null; {command}"
        result = subprocess.run(["bash", "-c", script], cwd=home, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    # A later version, and then other code under the same version.
    for revision, version in enumerate(["0.9.0", "0.10.0", "0.10.0"]):
        project = source_copy / "pyproject.toml"
        project.write_text(re.sub(r'(?m)^version = ".*"', f'version = "{version}"', project.read_text()))
        (source_copy / "sweeps/revision.py").write_text(f"REVISION = {revision}")
        make = ["make", "wheel", "--old-file=setup", f"UV={UV}", f"VENV={sys.prefix}"]
        subprocess.run(make, cwd=source_copy, env=index_environment, check=True)
        for target, name in config["file_mounts"].items():  # like Ray's rsync, this deletes nothing
            source, destination = source_copy / name, home / target.removeprefix("~/")
            shutil.copytree(source, destination, dirs_exist_ok=True) if source.is_dir() else shutil.copy2(
                source, destination
            )
        for command in config["setup_commands"] + config["head_setup_commands"]:
            run_on_node(command)
        assert run_on_node("python -P -c 'from sweeps.revision import REVISION; print(REVISION)'") == f"{revision}\n"

    assert run_on_node("python --version").startswith(f"Python {sys.version_info.major}.{sys.version_info.minor}.")
    installed = set(run_on_node("pip freeze").lower().replace("_", "-").splitlines())
    pins = {line.partition(" ")[0] for line in (CHECKOUT / "constraints.txt").read_text().splitlines()}
    assert {line for line in installed if not line.startswith("sealed-sweeps")} <= pins
    assert {"boto3", "mlflow-skinny", "tensorboard", "torch"} <= {line.partition("==")[0] for line in installed}
    assert "usage: sweeps" in run_on_node("sweeps --help")
    assert (home / ".bashrc").read_text().count("sweeps/venv") == 1
