"""Choosing where a function's gradient comes from: the model's own hook, or JAX."""

import functools
import itertools
import logging
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from batpy.core.arrays import Array
from batpy.evaluation.auto import AutoEvaluator
from batpy.evaluation.catalogue import JAX
from batpy.evaluation.hooks import GradientHook
from batpy.evaluation.method import Unsupported

OWN = GradientHook.name
_STEP_SHARES = (1e-5, 1e-8)  # of the way to another point
_TOLERANCE = 0.01
_CHECKED_POINTS = 2
_PIECE_SECONDS = 5e-3


class AutoGradient:
    """A `Gradient` for the function that `values` runs: from its hook if that matches differences, else from JAX."""

    def __init__(self, values: AutoEvaluator, may_use_jax: bool) -> None:
        self._values, self._hook, self._may_use_jax = values, values.gradient_hook, may_use_jax
        self._refusals: list[str] = []

    @property
    def offered(self) -> bool:
        return self._hook is not None

    @property
    def cost(self) -> float:
        if self._source is None:
            return math.inf
        one_by_one = self._source[0] == OWN and self._hook is not None and not self._hook.batched
        return 3 * max(self._values.cost, self._values.catalogue.plain.seconds_per_point * one_by_one)

    @property
    def description(self) -> str:
        """The source, or else why there is none."""
        return "; ".join(self._refusals) if self._source is None else self._source[0]

    def __call__(self, points: Array) -> Array:
        if self._source is None:
            return np.full(points.shape, np.nan)
        layout = self._values.catalogue.plain.layout
        gradients = self._source[1](layout.expand(points))
        self._values.count_gradients(len(points))
        return (gradients if len(layout.free) == len(layout.names) else gradients[layout.free]).T

    def state(self) -> dict[str, Any]:
        """Whether a source has been chosen."""
        return {"chosen": "_source" in vars(self)}

    def restore(self, state: dict[str, Any]) -> None:
        """Go on as the gradient that gave `state` would have. It calls the function, so restore that afterwards."""
        if state["chosen"]:
            self._source = self._choose()

    @functools.cached_property
    def _source(self) -> tuple[str, Callable[[Array], Array]] | None:
        return self._choose()

    def _choose(self) -> tuple[str, Callable[[Array], Array]] | None:
        with np.errstate(all="ignore"):
            if self._hook is not None:
                try:
                    return OWN, self._checked(self._spread(self._hook))
                except Unsupported as refusal:
                    self._refusals.append(f"not {OWN}, because {refusal}")
                    logging.getLogger("batpy").warning("log_likelihood_gradient is not used, because %s.", refusal)
            try:
                if not self._may_use_jax:
                    raise Unsupported("another evaluator was asked for")
                return JAX, self._checked(self._values.catalogue.jitted(gradient=True))
            except Unsupported as refusal:
                self._refusals.append(f"not {JAX}, because {refusal}")
        return None

    def _spread(self, hook: GradientHook) -> Callable[[Array], Array]:
        together = max(8, int(_PIECE_SECONDS / self._values.cost)) if hook.batched else None
        return lambda columns: np.hstack(list(self._values.spreader(OWN, columns, together)))

    def _checked(self, gradient: Callable[[Array], Array]) -> Callable[[Array], Array]:
        """`gradient`, unless it contradicts the function's differences in one parameter at every point tried."""
        catalogue = self._values.catalogue
        layout, probe = catalogue.plain.layout, catalogue.columns
        wrong = np.ones(len(layout.free), bool)
        usable = np.flatnonzero(catalogue.expected > -np.inf)[:_CHECKED_POINTS]
        for index, share in itertools.product(usable, _STEP_SHARES):
            point, slopes = probe[layout.free, index], gradient(probe[:, [index]])[layout.free, 0]
            steps = share * (probe[layout.free, index - 1] - point)  # towards another point, and so within the ranges
            level, near, far = np.split(
                self._values(point + np.vstack([0 * steps, np.diag(steps), np.diag(2 * steps)])), [1, 1 + len(steps)]
            )
            rises = 2 * near - 0.5 * far - 1.5 * level
            wrong &= ~(np.abs(slopes * steps - rises) <= _TOLERANCE * np.abs(rises) + 1e-13 * (1 + np.abs(level)))
            if not wrong.any():
                return gradient
        if not len(usable):
            return gradient
        first = int(wrong.argmax())
        raise Unsupported(
            f"its derivative by {layout.names[layout.free[first]]!r} is {slopes[first]:.6g} where differences give "
            f"{rises[first] / steps[first]:.6g}"
        )
