import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_folder():
    """Real files written by other programs, which are not part of the project."""
    if not os.environ.get("BATPY_TEST_DATA"):
        pytest.skip("BATPY_TEST_DATA does not name the folder of real files")
    return Path(os.environ["BATPY_TEST_DATA"])


@pytest.fixture(scope="session")
def root_python():
    """Runs `python *arguments` in a Python that has both ROOT and batpy, and returns what it prints."""
    if not os.environ.get("BATPY_ROOT_PYTHON"):
        pytest.skip("BATPY_ROOT_PYTHON does not name a Python with ROOT and batpy")

    def run(*arguments):
        command = [os.environ["BATPY_ROOT_PYTHON"], *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
