import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "run_jax_tests.py"

TESTS = """
import os, time, unittest

ours = os.environ["JAX_PLATFORMS"] == "mlx"

def refuse(message):
    raise ValueError(message)

class Tests(unittest.TestCase):
    def test_1_dies(self): ours and os._exit(9)
    def test_2_hangs(self): ours and time.sleep(600)
    def test_3_placement(self): assert os.environ["MPS_OPT_PLACEMENT"] == "auto"
    def test_4_skips(self): self.skipTest("no TPU")
    def test_5_refused(self): ours and refuse("a.py:1:2: no kernel of rank 5")
    def test_6_refused(self): ours and refuse("b.py:3:4: no kernel of rank 6")
    def test_7_fails_everywhere(self): refuse("not our fault")
    if ours:
        def test_8_only_here(self): refuse("no such test on the CPU")
"""


def run(*arguments):
    command = [sys.executable, SCRIPT, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_failures_are_counted_and_grouped(tmp_path):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/mixed_test.py").write_text(TESTS)
    (tmp_path / "tests/broken_test.py").write_text(
        "import os\nif os.environ['JAX_PLATFORMS'] == 'mlx': import not_installed"
    )
    done = run(tmp_path, "--timeout=2", "--keep", tmp_path / "kept")
    assert done.returncode == 1
    assert "mixed_test.py: 1 of 5 passed (20.00%), 1 skipped, 2 not passed by the" in done.stdout
    assert "2  the process crashed or timed out" in done.stdout
    assert "2  ValueError: no kernel of rank N" in done.stdout
    assert "1  not collected: ModuleNotFoundError" in done.stdout

    # A second run reads the results of the first.
    (tmp_path / "tests/mixed_test.py").write_text("")
    assert run(tmp_path, "--keep", tmp_path / "kept").stdout == done.stdout


def test_a_folder_that_is_no_checkout_is_refused(tmp_path):
    done = run(tmp_path)
    assert done.returncode == 2
    assert "has no test files" in done.stderr
