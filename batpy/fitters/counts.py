"""Histograms as the data of a fit: checked, and scaled to effective counts where they are weighted."""

from typing import Any

import numpy as np
from scipy import special

from batpy.core.arrays import Array
from batpy.core.errors import DataError, ModelError
from batpy.core.histogram import Axis, Histogram
from batpy.results.levels import ONE_SIGMA
from batpy.stats.goodness import poisson_deviance

_EDGE_SLACK = 1e-3  # of a bin's width: edges are often rounded


def describe_bin(histogram: Histogram, flat_index: int) -> str:
    """`bin 3 [1.5, 2)`, counted from 0."""
    index = [int(k) for k in np.unravel_index(flat_index, histogram.contents.shape)]
    spans = " x ".join("[{:g}, {:g})".format(*axis[k]) for axis, k in zip(histogram.axes, index, strict=True))
    return f"bin {index[0] if len(index) == 1 else tuple(index)} {spans}"


def check_counts(histogram: Histogram, role: str, bins: tuple[slice, ...] | Array = ()) -> None:
    """Refuse a histogram whose `bins` cannot be sums of events. `role` names it in the error."""
    values, variances = histogram.values(), histogram.variances()
    used = np.zeros(values.shape, bool)
    used[bins] = True
    faults = {
        "Every bin needs a finite number.": ~np.isfinite(values) | ~np.isfinite(variances),
        "Counts cannot be negative: merge bins, or leave this one out of the range.": (values < 0) | (variances < 0),
        "A bin that is not empty needs a variance above zero.": (values > 0) & (variances == 0),
    }
    for remedy, wrong in faults.items():
        if (wrong & used).any():
            index = int((wrong & used).argmax())
            variance = "" if histogram.squared_weights is None else f" with variance {variances.flat[index]:g}"
            raise DataError(
                f"In {role}, {describe_bin(histogram, index)} holds {values.flat[index]:g}{variance}. {remedy}"
            )


def count_scales(histogram: Histogram) -> Array:
    """The factor that turns each bin's content into its effective count, sum(w) / sum(w^2).

    The scaled contents are close to Poisson (Bohm and Zech, Nucl. Instrum. Meth. A 748 (2014) 1). An empty bin
    says nothing of its weights, so it takes the factor of the filled bins on either side.
    """
    values, variances = histogram.values().ravel(), histogram.variances().ravel()
    filled = np.flatnonzero((values > 0) & (variances > 0))
    if histogram.squared_weights is None or not len(filled):
        return np.ones(histogram.contents.shape)
    scales = np.interp(np.arange(len(values)), filled, values[filled] / variances[filled])
    return scales.reshape(histogram.contents.shape)


def checked_range(limits: Any) -> tuple[float, float]:
    """A fit range as two floats. None, for the pair or for one end, stands for no limit."""
    try:
        low, high = (None, None) if limits is None else limits
        low, high = float(-np.inf if low is None else low), float(np.inf if high is None else high)
    except (TypeError, ValueError):
        raise ModelError(f"A fit range must be (low, high), but got {limits!r}.") from None
    if not low < high:
        raise ModelError(f"A fit range needs low < high, but got ({low:g}, {high:g}).")
    return low, high


def bins_within(histogram: Histogram, limits: Any) -> tuple[slice, ...]:
    """The bins that lie wholly inside `limits`: `(low, high)`, or one such pair for each of two axes."""
    if limits is None or len(histogram.axes) == 1:
        limits = [limits] * len(histogram.axes)
    if not isinstance(limits, tuple | list | np.ndarray) or len(limits) != len(histogram.axes):
        raise ModelError(f"The fit range of a 2-D histogram is ((x_low, x_high), (y_low, y_high)), but got {limits!r}.")
    slices = []
    for axis, (low, high) in zip(histogram.axes, map(checked_range, limits), strict=True):
        slack = _EDGE_SLACK * axis.widths
        inside = np.flatnonzero((axis.edges[:-1] >= low - slack) & (axis.edges[1:] <= high + slack))
        if not len(inside):
            raise DataError(
                f"No whole bin lies in the fit range ({low:g}, {high:g}): the bins span "
                f"({axis.edges[0]:g}, {axis.edges[-1]:g})."
            )
        slices.append(slice(inside[0], inside[-1] + 1))
    return tuple(slices)


def cropped(histogram: Histogram, bins: tuple[slice, ...]) -> Histogram:
    """The part of a histogram that `bins` picks."""
    axes = zip(histogram.axes, bins, strict=True)
    return Histogram(
        histogram.contents[bins],
        tuple(Axis(axis.edges[part.start : part.stop + 1], axis.label) for axis, part in axes),
        None if histogram.squared_weights is None else histogram.squared_weights[bins],
    )


def poisson_errors(counts: Array) -> tuple[Array, Array]:
    """The distances down and up to the ends of Garwood's central 68.27% interval."""
    tail = (1 - ONE_SIGMA) / 2
    low = np.where(counts > 0, special.gammaincinv(np.maximum(counts, 1e-9), tail), 0.0)
    return counts - low, special.gammaincinv(counts + 1, 1 - tail) - counts


def poisson_residuals(counts: Array, expected: Array) -> Array:
    """The signed root of each bin's deviance, which is closer to a unit Gaussian than (n - mu) / sqrt(mu)."""
    return np.sign(counts - expected) * np.sqrt(np.abs(poisson_deviance(counts[..., None], expected[..., None])))
