"""The plain loop: the function exactly as written, and the reference for every other method."""

import math
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from batpy.core.arrays import Array
from batpy.core.errors import ModelError
from batpy.evaluation.method import Layout
from batpy.evaluation.overflow import vanishes

_LINES_IF_UNCOUNTED = 200


class PlainLoop:
    """Calls `function` on one point at a time. `role` names it in errors; `finite` forbids -inf too."""

    name = "plain loop"

    def __init__(self, function: Callable[[Array], Any], layout: Layout, role: str, finite: bool = False) -> None:
        self.function, self.layout, self.role, self.finite = function, layout, role, finite
        self.seconds_per_point = 0.0
        self.calls = 0
        self._best: tuple[float, Array] = -math.inf, layout.values

    def seconds(self, count: int) -> float:
        return count * self.seconds_per_point

    def __call__(self, columns: Array) -> Array:
        return np.fromiter(map(self.at, columns.T), float, columns.shape[1])

    def at(self, params: Array) -> float:
        """The checked value at one point. The function gets a copy, which it may change."""
        self.calls += 1
        try:
            value = self.function(params.copy())
        except BaseException as error:
            if isinstance(error, OverflowError) and self._vanishes(params):
                return -math.inf
            error.add_note(f"{self.role} was called with {self.layout.describe(params)}")
            raise
        if not isinstance(value, float):
            value = self._as_number(value, params)
        if not value < math.inf or (self.finite and value == -math.inf):
            if math.isnan(value) and self._vanishes(params):
                return -math.inf
            remedy = (
                "An observable must be finite wherever the posterior is not zero."
                if self.finite
                else "Narrow the ranges so that such points cannot occur, or return -inf where they are impossible."
            )
            raise ModelError(f"{self.role} returned {value} at {self.layout.describe(params)}. {remedy}")
        if value > self._best[0]:
            self._best = value, params.copy()
        return value

    def _vanishes(self, params: Array) -> bool:
        value, point = self._best
        return not self.finite and value > -math.inf and vanishes(self.function, params, point, value)

    def _as_number(self, value: Any, params: Array) -> float:
        array = np.asarray(value)
        if array.ndim == 0 and array.dtype.kind in "fiub":
            return float(array)
        if value is None:
            found, remedy = "None", "Is a return statement missing?"
        elif array.ndim:
            found, remedy = f"an array of shape {array.shape}", "Sum its terms, with np.sum."
        else:
            found, remedy = repr(value), "Convert it to a float."
        raise ModelError(
            f"{self.role} must return one real number, but returned {found} at {self.layout.describe(params)}. {remedy}"
        )

    def count_lines(self, params: Array) -> int:
        """How many lines of Python one call runs."""
        if sys.gettrace() is not None:  # a debugger or a coverage tool is at work
            self.at(params)
            return _LINES_IF_UNCOUNTED
        lines = 0

        def count(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal lines
            lines += event == "line"
            return count

        sys.settrace(count)
        try:
            self.at(params)
        finally:
            sys.settrace(None)
        return lines
