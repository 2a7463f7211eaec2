"""A benchmark problem as a batpy model, and this machine's speed against the one that timed the baselines."""

import json
import time
import timeit
from pathlib import Path

import numpy as np

import batpy
from benchmarks.problems import PROBLEMS

REFERENCE = json.loads((Path(__file__).parent / "reference.json").read_text())
BASELINES = json.loads((Path(__file__).parent / "baselines.json").read_text())


class Benchmark(batpy.BCModel):
    def __init__(self, problem):
        super().__init__("benchmark")
        self.problem = problem
        for name, (lower, upper) in problem.ranges.items():
            self.add_parameter(name, lower, upper)

    def log_likelihood(self, params):
        return self.problem.log_likelihood(params, self.problem.data)


def slowness():
    """The time of one plain call of the histogram likelihood, over its time on the baselines' machine."""
    problem = PROBLEMS["histogram"]
    point = np.mean(list(problem.ranges.values()), axis=1)
    runs = timeit.repeat(
        lambda: problem.log_likelihood(point, problem.data), timer=time.process_time, number=1000, repeat=20
    )
    return 1e3 * min(runs) / BASELINES["yardstick_us"]
