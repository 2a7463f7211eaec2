"""Set up batpy in .venv, and run the main example or the tests. It needs only Python 3.11 or newer.

python scripts/run.py example [FILE]
python scripts/run.py test [PYTEST OPTION ...]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def set_up(extras):
    """Install the package with `extras`, unless that was done since its dependencies last changed."""
    done = ROOT / ".venv" / f"installed{extras}"
    if done.exists() and done.stat().st_mtime > (ROOT / "pyproject.toml").stat().st_mtime:
        return
    print(f"Installing batpy{extras} in {ROOT / '.venv'} ...", flush=True)
    venv.create(ROOT / ".venv", with_pip=True, symlinks=os.name != "nt")
    install = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", f".{extras}"]
    subprocess.run(install, cwd=ROOT, check=True)
    done.touch()


def main(command=None, *arguments):
    if command == "example":
        set_up("")
        return subprocess.call([PYTHON, ROOT / "examples" / "parabola.py", *arguments])
    if command == "test":
        set_up("[test]")
        # Each test process has a core to itself, so threads in NumPy would only compete.
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        tests = [PYTHON, "-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal", *arguments]
        return subprocess.call(tests, cwd=ROOT, env=environment)
    return __doc__


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
