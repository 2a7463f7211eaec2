"""Create a project, as `batpy new` does: python scripts/create_project.py NAME [--kind KIND]

If this Python does not have batpy, the checkout's own is set up in .venv and used.
"""

import importlib.metadata
import subprocess
import sys

import run


def python_with_batpy():
    try:
        importlib.metadata.distribution("batpy-bayes")
    except importlib.metadata.PackageNotFoundError:
        run.set_up("")
        return run.PYTHON
    return sys.executable


if __name__ == "__main__":
    sys.exit(subprocess.call([python_with_batpy(), "-m", "batpy", "new", *sys.argv[1:]]))
