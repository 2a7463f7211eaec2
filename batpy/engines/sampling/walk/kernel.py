"""The random-walk kernel, and the shapes of its steps."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from batpy.core.arrays import Array, Frozen
from batpy.core.target import Target
from batpy.engines.sampling.kernel import Block, Kernel
from batpy.engines.sampling.walk.lockstep import in_lockstep
from batpy.engines.sampling.walk.loop import compiled_walk, walk

STEP_SHAPES: dict[str, Callable[[np.random.Generator, tuple[int, ...]], Array]] = {
    "breit-wigner": lambda rng, shape: np.tan(np.pi * (rng.random(shape) - 0.5)),
    "gaussian": lambda rng, shape: rng.standard_normal(shape),
    "flat": lambda rng, shape: rng.uniform(-1.0, 1.0, shape),
}
MULTIVARIATE = "multivariate"
OWN = "own"

# (rng, first parameter of the group, point, trial) -> Hastings term, with the trial point overwritten
OwnProposal = Callable[[np.random.Generator, int, Array, Array], float]

_AUDITED_PER_BLOCK = 16
_COSTLY = 1.9e-5  # seconds a call, the least for code whose work cannot be counted
_MOST_THREADS = 1024


@dataclass(frozen=True, eq=False)
class Walk(Kernel, Frozen):
    """Steps of the given shape for each parameter, `widths[chain, parameter]` wide.

    With `together`, all parameters move at once, by `factor` times a Gaussian step or by the user's `own`
    proposal. `own` is code, so a stored kernel comes back without it.
    """

    shapes: tuple[str, ...]
    widths: Array
    block_length: int
    together: bool = False
    factor: Array | None = None
    own: OwnProposal | None = field(default=None, metadata={"stored": False})

    @property
    def description(self) -> str:
        names = {
            "breit-wigner": "Breit-Wigner",
            "gaussian": "Gaussian",
            MULTIVARIATE: "adaptive Gaussian",
            OWN: "the user's",
        }
        shapes = " and ".join(names.get(shape, shape) for shape in dict.fromkeys(self.shapes))
        order = "all parameters at once" if self.together else "one parameter at a time"
        return f"random walk with {shapes} steps, {order}"

    def advance(self, target: Target, state: Array, rng: np.random.Generator, steps_left: int) -> Block:
        return self.run(target, state, rng, self.block_length, steps_left)

    def run(self, target: Target, state: Array, rng: np.random.Generator, iterations: int, steps_left: int) -> Block:
        """`iterations` steps from `state[chain]`, which is a point, its log likelihood and its log prior."""
        chains, size = self.widths.shape
        calls = max(iterations, steps_left) * self._moves_per_iteration()
        log_likelihood, compiled = target.log_likelihood.pointwise(calls)
        log_prior, prior_compiled = target.log_prior.pointwise(calls if compiled else 0)
        own, group = self.own, size if self.together else 1
        propose = None if own is None else lambda first, point, trial: own(rng, first, point, trial)
        loop = compiled_walk() if compiled and prior_compiled and own is None else walk
        if target.on_workers and loop is walk and own is None and target.cost >= _COSTLY and chains <= _MOST_THREADS:
            loop, log_likelihood = _walk_in_lockstep, target.log_likelihood  # type: ignore[assignment]
        limits = np.array([target.lower, target.upper, np.where(target.periodic, target.upper - target.lower, 0.0)])
        state, out, counts = state.copy(), np.empty((size + 2, chains, iterations)), np.zeros((2, chains, size))
        steps, log_uniforms = (
            self._steps(rng, iterations),
            -rng.standard_exponential((chains, iterations, size // group)),
        )
        with np.errstate(all="ignore"):
            failed = loop(log_likelihood, log_prior, propose, limits, group, state, steps, log_uniforms, out, counts)
        rows = out.reshape(size + 2, -1)
        chosen = np.append(np.linspace(0, rows.shape[1] - 1, _AUDITED_PER_BLOCK).astype(int), rows[size].argmax())
        audited = rows[:, chosen] if failed < 0 else state[failed, :, None]
        target.log_prior.verify(audited[:size].T, audited[size + 1], int(counts[1].sum()))
        target.log_likelihood.verify(audited[:size].T, audited[size], int(counts[1].sum()))
        return Block(out[:size], out[size], out[size + 1], state, counts[0] / iterations)

    def _moves_per_iteration(self) -> int:
        return len(self.widths) if self.together else self.widths.size

    def _steps(self, rng: np.random.Generator, iterations: int) -> Array:
        chains, size = self.widths.shape
        if self.factor is not None:
            return rng.standard_normal((chains, iterations, size)) @ self.factor.T * self.widths[:, None]
        steps = np.zeros((chains, iterations, size))
        for index, shape in enumerate(self.shapes):
            if shape != OWN:
                steps[:, :, index] = STEP_SHAPES[shape](rng, (chains, iterations)) * self.widths[:, index, None]
        return steps


def _walk_in_lockstep(evaluate: Callable[[Array], Array], *arguments: Any) -> int:
    """`walk`, with a log likelihood that takes a batch: one point from each chain."""
    *shared, state, steps, log_uniforms, out, counts = arguments

    def one_chain(rows: slice, log_likelihood: Callable[[Array], float]) -> int:
        own = (state[rows], steps[rows], log_uniforms[rows], out[:, rows], counts[:, rows])
        return walk(log_likelihood, *(*shared, *own))

    ends = in_lockstep([functools.partial(one_chain, slice(k, k + 1)) for k in range(len(state))], evaluate)
    return ends.index(0) if 0 in ends else -1
