"""The default `find_mode` on NIST's files in $BATPY_TEST_DATA/nist: `python -m benchmarks.modes [seeds]`."""

import os
import sys
import time
from pathlib import Path

from benchmarks.nist import CURVES, Regression


def main(seeds=5):
    print(f"{'':10}{'solved':>8}{'worst excess':>14}{'seconds':>9}")
    for name in CURVES:
        path, began = Path(os.environ["BATPY_TEST_DATA"]) / "nist" / f"{name}.dat", time.process_time()
        models = [Regression(path, unit_errors=seed % 2 == 1) for seed in range(seeds)]
        excesses = [abs(model.excess(model.find_mode(seed=seed))) for seed, model in enumerate(models)]
        solved, seconds = sum(excess < 1e-8 for excess in excesses), (time.process_time() - began) / seeds
        print(f"{name:10}{f'{solved}/{seeds}':>8}{max(excesses):14.0e}{seconds:9.2f}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
