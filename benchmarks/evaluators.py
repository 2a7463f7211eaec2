"""Microseconds for one likelihood call of the main example, a loop with an if: python -m benchmarks.evaluators"""

import time
from pathlib import Path

import batpy
from examples.parabola import Parabola

RUNS = {
    "plain loop": {"evaluator": "plain"},
    "default": {},
    "default, long": {"ess": 1_000_000},
    "breit-wigner, long": {"proposal": "breit-wigner", "iterations": 1_000_000},
}


def main():
    model = Parabola(batpy.read_table(Path(__file__).parents[1] / "examples" / "data" / "parabola.dat"))
    model.sample(seed=0, ess=200)  # loads whatever batpy imports lazily
    plain = None
    for name, options in RUNS.items():
        start = time.process_time()
        posterior = model.sample(seed=1, progress=False, **options)
        seconds = time.process_time() - start
        each = 1e6 * seconds / posterior.likelihood_calls
        plain = plain or each
        print(f"{name:20}{seconds:7.2f} s{each:8.2f} us a call{plain / each:7.1f} x  {posterior.run.evaluator}")


if __name__ == "__main__":
    main()
