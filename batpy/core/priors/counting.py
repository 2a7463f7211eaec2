"""Objective priors for counting experiments: the square root of the Fisher information."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from batpy.core.arrays import Array
from batpy.core.errors import ModelError
from batpy.core.priors.base import Density, Prior
from batpy.core.priors.numeric import Integrated

_KNOTS = 120
_MOST_COUNTS = 2e5  # in the spread of the background
_NEGLIGIBLE = 1e-12


class Unbounded(Density):
    """An improper density that is not flat. It serves for a posterior, but gives no evidence."""

    proper = False

    def __init__(self, log_density: Callable[[Any], Any], lower: float, description: str) -> None:
        self._log_density, self.lower, self._description = log_density, lower, description

    def on_range(self, lower: float, upper: float) -> Density:
        return _on_range(self._log_density, max(lower, self.lower), upper, self._description)

    def log_inside(self, x: Any) -> Any:
        return self._log_density(x)

    def cdf(self, x: Any) -> Any:
        raise ModelError(f"The prior {self!r} has no probabilities on an infinite range. Give it an upper limit.")

    def ppf(self, probability: Any) -> Any:
        return self.cdf(probability)

    def __repr__(self) -> str:
        return self._description


class JeffreysPoisson(Prior):
    """Jeffreys' prior for `s` in a Poisson mean `exposure * s + background`: one over the root of that mean."""

    def __init__(self, background: float = 0.0, exposure: float = 1.0) -> None:
        self.background, self.exposure = _amount("background", background), _amount("exposure", exposure, False)

    def on_range(self, lower: float, upper: float) -> Density:
        offset = self.background / self.exposure
        _check_range(self, lower, upper, 0.0 - offset, math.inf)
        return _on_range(lambda s: -0.5 * np.log(s + offset), lower, upper, repr(self))

    def __repr__(self) -> str:
        return "Jeffreys (Poisson" + (f", background {self.background:g})" if self.background else ")")


class JeffreysBinomial(Prior):
    """Jeffreys' prior for an efficiency: Beta(1/2, 1/2)."""

    def on_range(self, lower: float, upper: float) -> Density:
        _check_range(self, lower, upper, 0.0, 1.0)
        return _Arcsine().on_range(lower, upper)

    def __repr__(self) -> str:
        return "Jeffreys (binomial)"


class _Arcsine(Density):
    lower, upper = 0.0, 1.0

    def log_inside(self, x: Any) -> Any:
        return -0.5 * np.log(x * (1.0 - x)) - math.log(math.pi)

    def cdf(self, x: Any) -> Any:
        return np.arcsin(np.sqrt(np.clip(x, 0.0, 1.0))) / (0.5 * math.pi)

    def ppf(self, probability: Any) -> Any:
        return np.sin(0.5 * math.pi * np.asarray(probability)) ** 2

    def __repr__(self) -> str:
        return repr(JeffreysBinomial())


class ReferenceCounting(Prior):
    """The reference prior for `s` in a Poisson mean `exposure * s + b`, where `b` is `background` +- `error`.

    It is Jeffreys' prior of the counts once `b` is integrated out over a gamma density (Casadei 2012). Give the
    parameter `b` that same density, which is `background_prior`.
    """

    def __init__(self, background: float, error: float, exposure: float = 1.0) -> None:
        self.background, self.error = _amount("background", background, False), _amount("error", error, False)
        self.exposure = _amount("exposure", exposure, False)
        if max(self.error, self.error**2 / self.background, math.sqrt(self.background)) > _MOST_COUNTS / 100:
            raise ModelError(
                f"A background of {background:g} +- {error:g} spreads over too many counts for the reference prior. "
                "It is all but flat there, so use a flat prior."
            )

    @property
    def background_prior(self) -> Any:
        """The gamma distribution with the background's mean and error."""
        from scipy import stats

        return stats.gamma((self.background / self.error) ** 2, scale=self.error**2 / self.background)

    def on_range(self, lower: float, upper: float) -> Density:
        from scipy import interpolate

        _check_range(self, lower, upper, 0.0, math.inf)
        # One over the information is the variance of the counts at large signals, and a smooth share of it below.
        variance, exposure = self.background + self.error**2, self.exposure
        signals = np.geomspace(1e-3 * min(1.0, self.background), 1e3 * (1 + variance), _KNOTS)
        signals = np.append(0.0, signals[signals < _MOST_COUNTS**2 / 400])
        shares = np.log([self._information(signal) * (signal + variance) for signal in signals])
        unit = signals[1] * 100
        fine = np.linspace(0.0, math.log1p(signals[-1] / unit), 4000)
        smooth = interpolate.CubicSpline(np.log1p(signals / unit), shares)(fine)

        def log_density(s: Any) -> Any:
            return 0.5 * (np.interp(np.log1p(exposure * s / unit), fine, smooth) - np.log(exposure * s + variance))

        return _on_range(log_density, lower, upper, repr(self))

    def _information(self, signal: float) -> float:
        """The sum of p'(n)^2 / p(n), where p'(n) = p(n - 1) - p(n) is the derivative by the signal."""
        from scipy.signal import convolve

        reach = 9 * math.sqrt(signal) + 12
        counts = np.arange(max(0, math.floor(signal - reach)), math.ceil(signal + reach))
        poisson = np.exp(special.xlogy(counts, signal) - signal - special.gammaln(counts + 1))
        p = np.append(0.0, convolve(poisson, self._background_counts()))
        seen = p[1:] > _NEGLIGIBLE * p.max()
        return float(np.sum(np.diff(p)[seen] ** 2 / p[1:][seen]))

    def _background_counts(self) -> Array:
        """The negative binomial probabilities of the background's counts, where they are not negligible."""
        shape, scale = (self.background / self.error) ** 2, self.error**2 / self.background
        reach = 9 * math.sqrt(self.background + self.error**2) + 12
        counts = np.arange(max(0, math.floor(self.background - reach)), math.ceil(self.background + reach + 25 * scale))
        logs = np.cumsum(np.append(0.0, np.log((shape + counts[:-1]) / counts[1:] * scale / (1 + scale))))
        return special.softmax(logs)

    def __repr__(self) -> str:
        return f"reference (background {self.background:g} +- {self.error:g})"


def _on_range(log_density: Callable[[Any], Any], lower: float, upper: float, description: str) -> Density:
    if math.isinf(upper):
        return Unbounded(log_density, lower, description)
    return Integrated(log_density, lower, upper, description)


def _amount(name: str, value: Any, zero_allowed: bool = True) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf or not (value or zero_allowed):
        raise ModelError(f"{name} must be a number {'of at least' if zero_allowed else 'above'} 0, but got {value!r}.")
    return float(value)


def _check_range(prior: Prior, lower: float, upper: float, least: float, most: float) -> None:
    if lower < least or upper > most:
        raise ModelError(
            f"The prior {prior!r} exists on [{least:g}, {most:g}], but the range is [{lower:g}, {upper:g}]. Narrow it."
        )
