import subprocess
import sys

SCRIPT = """
import logging
from zoo.runtime.jit import njit

logging.basicConfig(level="INFO")
double, halve = njit(cache=True)(lambda x: 2 * x), njit(cache=True)(lambda x: x / 2)
assert halve(double(3)) == 3
"""


def test_a_first_call_says_once_that_it_compiles_and_a_cached_one_is_silent(tmp_path):
    (tmp_path / "zoo_kernels.py").write_text(SCRIPT)
    command = [sys.executable, "-c", "import zoo_kernels"]
    first, second = (
        subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
        for _ in range(2)
    )
    assert first.count("Compiling") == 1
    assert "Compiling" not in second
