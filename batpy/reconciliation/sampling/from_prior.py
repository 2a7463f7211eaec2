"""Fruehwirth and Cencic's independence sampler: the free variables are proposed from their own densities."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from batpy.core.arrays import Array
from batpy.core.errors import ConvergenceError, ModelError
from batpy.engines.sampling.kernel import Start
from batpy.reconciliation.joint import FLAT
from batpy.reconciliation.sampling.independent import Independent
from batpy.reconciliation.solving.analysis import Analysis
from batpy.reconciliation.solving.system import listed
from batpy.stats.weights import independence_time

_VALUES_AT_ONCE = 2_000_000
_MOST_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class FromPrior(Independent):
    """A proposal's weight is the density of the dependent variables, times any copula and the Jacobian."""

    @property
    def description(self) -> str:
        return f"independence sampler that proposes the free variables from their priors{self.thinning}"

    def propose(self, analysis: Analysis, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
        system, reduction = analysis.system, analysis.reduction
        y = np.array([system.density.marginals[column].draw(rng, count) for column in reduction.free])
        x, log_jacobian = reduction.lift(y)
        return y, np.fmax(system.log_density(x, reduction.free) + log_jacobian, -np.inf)


def pre_run(analysis: Analysis, rng: np.random.Generator, chains: int, for_ess: bool) -> Start:
    """The start of the sampler, or an error that says why it cannot serve.

    A run `for_ess` is thinned, and refused if it would take too long. In any other an iteration is one proposal.
    """
    system, reduction = analysis.system, analysis.reduction
    if reduction.implicit:
        texts = listed(curve.text for curve in reduction.implicit)
        raise ModelError(f'proposal="prior" needs {texts} solved for one variable, which fails. Use proposal="auto".')
    if len(unknown := reduction.free[system.density.knowledge[reduction.free] == FLAT]):
        raise ModelError(f'proposal="prior" needs a prior for {listed(system.named(unknown))}. Use proposal="auto".')
    kernel = FromPrior(min(_MOST_AT_ONCE, _VALUES_AT_ONCE // system.size), 1)
    y, log_weights = kernel.propose(analysis, rng, kernel.batch)
    time = independence_time(log_weights)
    if time > (kernel.batch / 5 if for_ess else kernel.batch * 2):
        rate = "zero" if time == np.inf else f"only about {2 / time:.1g}"
        raise ConvergenceError(
            f'With proposal="prior" the acceptance rate is {rate} in {kernel.batch:,} proposals. The problem is too '
            'large for this sampler, or its measurements conflict. Use proposal="auto".'
        )
    start = kernel.start(analysis, y, log_weights, rng, chains)
    return start if for_ess else dataclasses.replace(start, kernel=kernel)
