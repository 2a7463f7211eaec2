"""New observables from stored draws."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from batpy.core.arrays import Array
from batpy.core.errors import ModelError
from batpy.core.variables import Variable
from batpy.engines.sampling.record import Kept
from batpy.evaluation.auto import AutoEvaluator
from batpy.evaluation.method import Layout, Mismatch
from batpy.evaluation.plain import PlainLoop
from batpy.results.posterior import Posterior
from batpy.results.verdict import judged

_PROBE_POINTS = 8
_BATCH = 2**16


def with_observable(posterior: Posterior, variable: Variable, function: Callable[[Array], Any]) -> Posterior:
    """The posterior with one more observable, as `Posterior.with_observable` describes it."""
    if variable.name in posterior:
        raise ModelError(f"The posterior already has a variable {variable.name!r}. Give each its own name.")
    if not callable(function):
        raise ModelError(f"The observable {variable.name!r} needs a function of the parameters, but got {function!r}.")
    shape, old = posterior.log_likelihood.shape, posterior.kept
    row = _evaluated(posterior, function, f"The observable {variable.name!r}").reshape(1, *shape)
    kept = Kept.of(np.concatenate([old.values[:-2], row, old.values[-2:]]))
    diagnosis = np.vstack([posterior.diagnosis, Kept.of(kept.values[-3:]).diagnose([variable])])
    listed = None if posterior.listed is None else (*posterior.listed, (variable.name,))
    variables = (*posterior.variables, variable)
    return judged(dataclasses.replace(posterior, variables=variables, kept=kept, diagnosis=diagnosis, listed=listed))


def _evaluated(posterior: Posterior, function: Callable[[Array], Any], role: str) -> Array:
    parameters = [variable for variable in posterior.variables if not variable.observable]
    free = np.flatnonzero([variable.free for variable in parameters])
    layout = Layout(tuple(v.name for v in parameters), np.array([v.fixed or 0.0 for v in parameters]), free)
    points = posterior.kept.values[: len(free)].reshape(len(free), -1).T
    probe = points[np.linspace(0, len(points) - 1, _PROBE_POINTS).astype(int)]
    evaluator = AutoEvaluator(PlainLoop(function, layout, role, finite=True), lambda: probe)
    while True:
        with contextlib.suppress(Mismatch):  # the evaluator has dropped the method that was wrong
            return np.concatenate([evaluator(points[k : k + _BATCH]) for k in range(0, len(points), _BATCH)])
