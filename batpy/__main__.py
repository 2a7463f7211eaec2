"""`python -m batpy` is the `batpy` command."""

import sys

from batpy.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
