"""The faster forms of its likelihood that a model may define."""

from collections.abc import Callable
from typing import Any

import numpy as np

from batpy.core.arrays import Array
from batpy.core.errors import ModelError
from batpy.evaluation.method import Layout, Unsupported


class OwnBatch:
    """The `Method` for a function that already takes `points[n, parameter]`."""

    name = "the model's own batch function"

    def __init__(self, function: Callable[[Array], Any], seconds_per_point: float) -> None:
        self._function, self._seconds_per_point = function, seconds_per_point

    def seconds(self, count: int) -> float:
        return count * self._seconds_per_point

    def __call__(self, columns: Array) -> Array:
        values, count = np.array(self._function(columns.T.copy(order="K")), float), columns.shape[1]
        if values.shape != (count,):
            raise Unsupported(f"for {count} points it returned shape {values.shape}, not ({count},)")
        return values


class GradientHook:
    """A model's gradient of one point, or of a batch, as a function of `columns[parameter, point]`."""

    name = "the model's own gradient"

    def __init__(self, function: Callable[[Array], Any], layout: Layout, batched: bool) -> None:
        self._function, self._layout, self.batched = function, layout, batched

    def __call__(self, columns: Array) -> Array:
        points = columns.T.copy()
        return (self._checked(points) if self.batched else np.array([self._checked(point) for point in points])).T

    def _checked(self, params: Array) -> Array:
        try:
            gradient = self._function(params)
        except BaseException as error:
            if not self.batched:
                error.add_note(f"log_likelihood_gradient was called with {self._layout.describe(params)}")
            raise
        if np.shape(gradient) != params.shape:
            raise ModelError(
                f"log_likelihood_gradient{'_batch' * self.batched} must return shape {params.shape}, with a derivative "
                f"for every parameter, fixed ones included, but returned shape {np.shape(gradient)}."
            )
        return np.array(gradient, float)
