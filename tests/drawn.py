"""Posteriors of given draws, for tests that need exact distributions and no sampler."""

import numpy as np

from batpy.core.variables import Variable
from batpy.engines.sampling.record import Record
from batpy.results.posterior import Posterior
from batpy.results.run import Run


def posterior_of(columns, variables=None, keep_draws=True):
    """A posterior of five chains from `{name: draws}`. `variables` maps some names to arguments of `Variable`."""
    described = tuple(Variable(name, **(variables or {}).get(name, {})) for name in columns)
    values = np.array([np.reshape(draws, (5, -1)) for draws in columns.values()], float)
    record = Record(described, None if keep_draws else [(row,) for row in range(len(described))])
    record.add(np.concatenate([values, np.zeros((2, *values.shape[1:]))]))
    kept = record.kept()
    return Posterior("drawn", described, kept, kept.diagnose(described), Run("given draws"))


def marginal_of(draws, keep_draws=True, **description):
    return posterior_of({"x": draws}, {"x": description}, keep_draws).marginal("x")
