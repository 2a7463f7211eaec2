"""Choosing how to run a function, and holding the fast methods to the plain loop's values.

The choice rests on counted work, not on the clock. The methods differ in their last digits, so a choice by
timing would let the machine's load change the draws of a seeded run.
"""

import functools
import logging
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from batpy.core.arrays import Array
from batpy.evaluation.batch.runner import NumpyBatch
from batpy.evaluation.method import Layout, Method, Mismatch, Unsupported, Work
from batpy.evaluation.plain import PlainLoop
from batpy.evaluation.user_code import UserCode

logger = logging.getLogger("batpy")

EVALUATORS = ("auto", "plain", "numpy", "numba")
_OWN_BATCH, _NUMBA = "the model's own batch function", "numba"
_COMPILE_SECONDS = 0.6
_LOOP_STEP_SECONDS = 2e-6  # what a sampler's step costs in Python, and not when compiled
_OPAQUE_SECONDS = 2e-5  # the least that is assumed of a function whose work cannot be counted
_TYPICAL_BATCH = 4096
_FIRST_CHECKS = 4
_AUDIT_SHARE = 0.02  # of the time
_TOLERANCE = 1e-6


class OwnBatch:
    """The `Method` for a function that already takes `points[n, parameter]`."""

    name = _OWN_BATCH

    def __init__(self, function: Callable[[Array], Any], seconds_per_point: float) -> None:
        self._function, self._seconds_per_point = function, seconds_per_point

    def seconds(self, count: int) -> float:
        return count * self._seconds_per_point

    def __call__(self, columns: Array) -> Array:
        step = int(np.clip(2e-3 / self._seconds_per_point, 16, _TYPICAL_BATCH))  # bounds its memory
        parts = [columns[:, start : start + step].T.copy(order="K") for start in range(0, columns.shape[1], step)]
        results = [np.array(self._function(part), float) for part in parts]
        for part, result in zip(parts, results, strict=True):
            if result.shape != (len(part),):
                raise Unsupported(f"for {len(part)} points it returned shape {result.shape}, not ({len(part)},)")
        return np.concatenate(results)


class AutoEvaluator:
    """An `Evaluator` for a user's function of all parameters.

    `probe` returns a few points on which to study the function. `batch` is the model's own batch version of
    it, `seconds_per_point` the model's own estimate of its cost, and `choice` one of `EVALUATORS`.
    """

    def __init__(
        self,
        plain: PlainLoop,
        probe: Callable[[], Array],
        choice: str = "auto",
        batch: Callable[[Array], Any] | None = None,
        seconds_per_point: float | None = None,
    ) -> None:
        self._plain, self._probe, self._choice = plain, probe, choice
        self._batch, self._stated_seconds = batch, seconds_per_point
        self._layout: Layout = plain.layout
        self._work = Work()
        self._points: Counter[str] = Counter()
        self._refusals: dict[str, str] = {}
        self._compiled: Any = None
        self._saving_if_compiled = 0.0
        self._audit_credit = 0.0
        self._best = -np.inf
        self.watch: Callable[[], None] = lambda: None  # called now and then while points are evaluated

    @property
    def calls(self) -> int:
        """The number of points evaluated so far, the audit's repeats included."""
        return self._plain.calls + self._points.total() - self._points[self._plain.name]

    @property
    def cost(self) -> float:
        seconds = min(method.seconds(_TYPICAL_BATCH) for method in self._methods) / _TYPICAL_BATCH
        return self._stated_seconds or seconds

    @property
    def description(self) -> str:
        """The method that ran most points, and why a faster one could not."""
        used = max((method.name for method in self._methods), key=self._points.__getitem__)
        reasons = [f"not {name}, because {reason}" for name, reason in self._refusals.items()]
        return f"{used} ({'; '.join(reasons)})" if reasons else used

    def __call__(self, points: Array) -> Array:
        columns, count = self._layout.expand(points), len(points)
        with np.errstate(all="ignore"):
            method = self._cheapest(count)
            if self._compile_if_repaid(method.seconds(count), count):
                method = self._cheapest(count)
            try:
                values = method(columns)
            except Unsupported as refusal:
                self._drop(method, str(refusal))
                return self(points)
            if method is not self._plain:
                values = self._mend(columns, values)
                self._audit(method, columns, values, method.seconds(count))
        self._points[method.name] += count
        self.watch()
        return values

    def pointwise(self, calls: int) -> tuple[Callable[[Array], float], bool]:
        with np.errstate(all="ignore"):
            seconds = calls * (self._cheapest(1).seconds(1) + _LOOP_STEP_SECONDS)
            self._compile_if_repaid(seconds, calls)
        if self._compiled is not None:
            return self._compiled.at, True
        method = self._cheapest(1)
        if method is not self._plain:
            return (lambda point: float(self(point[None])[0])), False

        def plain(point: Array) -> float:
            self._points[method.name] += 1
            return self._plain.at(point if all_free else self._layout.expand(point[None])[:, 0])

        all_free = len(self._layout.free) == len(self._layout.names)
        return plain, False

    def verify(self, points: Array, values: Array, calls: int) -> None:
        self.watch()
        if self._compiled is None or not len(points):
            return
        self._points[_NUMBA] += calls
        columns = self._layout.expand(points)
        with np.errstate(all="ignore"):
            if not np.array_equal(self._mend(columns, values), values):
                self._drop(self._compiled, "it fails at points where plain Python does not")
                raise Mismatch
            self._audit(self._compiled, columns, values, self._compiled.seconds(calls))

    def _cheapest(self, count: int) -> Method:
        forced = [method for method in self._methods if method is not self._plain and self._choice != "auto"]
        return min(forced or self._methods, key=lambda method: method.seconds(count))

    @functools.cached_property
    def _methods(self) -> list[Method]:
        """The plain loop, and the fast methods that reproduce it on the probe."""
        with np.errstate(all="ignore"):
            self._columns = self._layout.expand(self._probe())
            self._plain.seconds_per_point = self._stated_seconds or _OPAQUE_SECONDS
            if not self._columns.size:
                self._refusals[_NUMBA] = "no point was found to try it on"
                return [self._plain]
            unsafe = self._study()
            if unsafe and self._choice != "plain" and self._batch is None:
                self._refusals |= dict.fromkeys((NumpyBatch.name, _NUMBA), unsafe)
            fast = self._first_fast_method(pure=not unsafe)
        return [self._plain] if fast is None else [self._plain, fast]

    def _study(self) -> str:
        """Run the function plainly on the probe. Returns why no fast method may run it, if that is so."""
        function, first = self._plain.function, self._columns[:, 0]
        self._expected = self._plain(self._columns[:, :_FIRST_CHECKS])
        user_code = UserCode(function)
        before = user_code.state(function)
        self._work.lines = self._plain.count_lines(first)
        changes_state = user_code.state(function) != before
        if self._plain.at(first) != self._expected[0]:
            return "it returns different values for the same point"
        return "it changes the model or other state" if changes_state else ""

    def _first_fast_method(self, pure: bool) -> Method | None:
        batch = None
        if pure:
            try:
                batch = NumpyBatch(self._plain.function, self._columns[:, 0])
                batch.work.lines, self._work = self._work.lines, batch.work
            except Unsupported as refusal:
                if self._batch is None and self._choice in ("auto", "numpy"):
                    self._refusals[NumpyBatch.name] = str(refusal)
        work = self._work
        counted = 1e-6 + 5e-8 * (work.lines + work.scalar_operations) + 6e-7 * work.array_operations
        own = max(counted + work.seconds_in_arrays, 0.0 if batch else _OPAQUE_SECONDS)
        self._plain.seconds_per_point = max(own, self._stated_seconds or 0.0)
        if self._choice in ("plain", "numba"):
            return None
        if self._batch is not None:
            estimate = self._stated_seconds or (batch.seconds(_TYPICAL_BATCH) / _TYPICAL_BATCH if batch else own / 10)
            if (own_batch := self._admitted(OwnBatch(self._batch, min(estimate, 0.99 * own)))) is not None:
                return own_batch
            logger.warning(
                "The batch version of %s is not used, because %s.", self._plain.role, self._refusals[_OWN_BATCH]
            )
        return batch and self._admitted(batch)

    def _admitted(self, method: Method) -> Method | None:
        try:
            values = self._mend(self._columns, method(self._columns))
            self._compare(self._columns, values[:_FIRST_CHECKS], self._expected)
        except Unsupported as refusal:
            self._refusals[method.name] = str(refusal)
            return None
        return method

    def _compile_if_repaid(self, seconds: float, count: int) -> bool:
        """Compile once the time that compiled code would have saved, `seconds` included, matches its price."""
        if self._compiled is not None or _NUMBA in self._refusals or self._choice in ("plain", "numpy"):
            return False
        work = self._work
        # numba's loops call exp and log one value at a time, where NumPy's use vector instructions.
        per_point = 5e-8 + 1e-9 * work.lines + 3e-8 * work.array_operations + 2.5 * work.seconds_in_arrays
        self._saving_if_compiled += max(0.0, seconds - count * per_point)
        if self._saving_if_compiled < _COMPILE_SECONDS and self._choice != "numba":
            return False
        from batpy.evaluation.compiled.runner import Compiled

        try:
            self._compiled = self._admitted(Compiled(self._plain.function, self._layout, per_point))
        except Unsupported as refusal:
            self._refusals[_NUMBA] = str(refusal)
        if self._compiled is not None:
            self._methods.append(self._compiled)
        return self._compiled is not None

    def _mend(self, columns: Array, values: Array) -> Array:
        """Let the plain loop decide wherever a fast method gave no valid number: it raises the proper error."""
        valid = np.isfinite(values) if self._plain.finite else values < np.inf
        if not valid.all():
            values = values.copy()
            values[~valid] = self._plain(columns[:, ~valid])
        return values

    def _audit(self, method: Method, columns: Array, values: Array, seconds: float) -> None:
        """Repeat the heaviest point of every large block plainly, and further points for a share of the time."""
        self._audit_credit += _AUDIT_SHARE * seconds / self._plain.seconds_per_point + len(values) / _TYPICAL_BATCH
        heaviest = int(values.argmax())
        if self._audit_credit < 1 and values[heaviest] <= self._best + 1:
            return
        self._best = max(self._best, values[heaviest])
        spare = int(min(self._audit_credit, len(values)))
        self._audit_credit %= 1
        chosen = np.append(heaviest, (self.calls + np.arange(spare) * (len(values) // max(spare, 1))) % len(values))
        try:
            self._compare(columns[:, chosen], values[chosen], self._plain(columns[:, chosen]))
        except Unsupported as refusal:
            self._drop(method, str(refusal))
            logger.warning("Starting again without %s, because %s.", method.name, refusal)
            raise Mismatch from None

    def _compare(self, columns: Array, values: Array, expected: Array) -> None:
        if self._plain.finite:
            tolerance = 1e-3 * _TOLERANCE * np.abs(expected).max()
        else:  # far below the peak, cancellations cost digits that do not matter
            tolerance = _TOLERANCE * (1 + max(self._best, expected.max()) - expected) + 1e-12 * np.abs(expected)
        wrong = ~((values == expected) | (np.isfinite(expected) & (np.abs(values - expected) <= tolerance)))
        if wrong.any():
            index = int(wrong.argmax())
            raise Unsupported(
                f"it gave {values[index]:.12g} where plain Python gives {expected[index]:.12g}, "
                f"at {self._layout.describe(columns[:, index])}"
            )

    def _drop(self, method: Method, reason: str) -> None:
        self._methods.remove(method)
        self._refusals[method.name] = reason
        self._points["abandoned"] += self._points.pop(method.name, 0)
        if method is self._compiled:
            self._compiled = None
