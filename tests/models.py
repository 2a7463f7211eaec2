"""Small models that many tests share."""

import json
from pathlib import Path

import batpy
from benchmarks.problems import PROBLEMS

REFERENCE = json.loads((Path(__file__).parents[1] / "benchmarks" / "reference.json").read_text())


class Formula(batpy.BCModel):
    """A likelihood function with its parameters, each given as the arguments of `add_parameter` or a dict of them."""

    def __init__(self, function, name="formula", **parameters):
        super().__init__(name)
        self.function = function
        for key, arguments in parameters.items():
            if isinstance(arguments, dict):
                self.add_parameter(key, **arguments)
            else:
                self.add_parameter(key, *arguments)

    def log_likelihood(self, params):
        return self.function(params)


def benchmark(name):
    """One of the twelve benchmark posteriors. Its exact answers are in `REFERENCE[name]`."""
    problem = PROBLEMS[name]
    return Formula(lambda params: problem.log_likelihood(params, problem.data), name, **problem.ranges)
