import re
import sys
from pathlib import Path

BENCHMARK = Path(__file__).parents[2] / "benchmarks/trainer.py"


def test_the_trainers_benchmark_runs_without_ray_or_hydra(start):
    absent = "import runpy, sys; sys.modules.update(dict.fromkeys(['ray', 'hydra', 'omegaconf', 'pyarrow', 'sklearn']))"
    script = f"{absent}; runpy.run_path({str(BENCHMARK)!r}, run_name='__main__')"
    printed = start([sys.executable, "-c", script, "--tables=small", "--families=mlp", "--seconds=0"]).finish()
    assert re.search(r"small +mlp +\d+ members .* a second: [\d.]+x", printed)
