"""Replacements for the functions that would not pass a `Batch` on: `math`, array makers, builtins and scipy.stats.

Each behaves as the original does until it meets a `Batch`.
"""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from batpy.core import scipy_forms
from batpy.evaluation.batch.array import Batch, elementwise, holds_batch, lift
from batpy.evaluation.batch.functions import FUNCTIONS

_ELEMENTWISE_METHODS = frozenset("pdf logpdf pmf logpmf cdf logcdf sf logsf ppf isf".split())


def _for_batches(original: Callable[..., Any], replacement: Callable[..., Any]) -> Callable[..., Any]:
    def stand_in(*arguments: Any, **options: Any) -> Any:
        batched = holds_batch(arguments) or holds_batch(tuple(options.values()))
        return (replacement if batched else original)(*arguments, **options)

    return stand_in


class _Float(float):
    """`float`, both as a conversion and as a dtype."""

    dtype = np.dtype(float)

    def __new__(cls, value: Any = 0.0) -> Any:
        return value.reshape(()).astype(float) if isinstance(value, Batch) else float(value)


def _isinstance(value: Any, kinds: Any) -> bool:
    listed = tuple(float if kind is _Float else kind for kind in (kinds if isinstance(kinds, tuple) else (kinds,)))
    return isinstance(value.data[..., 0][()] if isinstance(value, Batch) else value, listed)


def _extreme(original: Callable[..., Any], pairwise: np.ufunc) -> Callable[..., Any]:
    def stand_in(*values: Any, **options: Any) -> Any:
        values = tuple(values[0]) if len(values) == 1 else values
        return (
            functools.reduce(pairwise, values) if holds_batch(values) and not options else original(values, **options)
        )

    return stand_in


def _sum(values: Any, start: Any = 0) -> Any:
    return start + values.sum(axis=0) if isinstance(values, Batch) else sum(values, start)


def _array(values: Any, dtype: Any = None) -> Batch:
    return lift(values).astype(dtype or lift(values).dtype)


def _asarray(values: Any, dtype: Any = None) -> Batch:
    return lift(values) if dtype is None or lift(values).dtype == dtype else _array(values, dtype)


def _fillable(maker: Callable[..., Any]) -> Callable[..., Any]:
    """An array maker whose result can later be assigned values that depend on the parameters."""
    return lambda *arguments, **options: lift(maker(*arguments, **options))


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return FUNCTIONS[np.full_like](np.empty(shape, lift(fill_value).dtype), fill_value, dtype)


def _lifting(function: Callable[..., Any]) -> Callable[..., Any]:
    """A NumPy function that also finds a `Batch` inside a list."""
    return _for_batches(function, FUNCTIONS[function])


_MATH: dict[Any, Callable[..., Any]] = {
    getattr(math, name): getattr(np, name)
    for name in "exp expm1 log1p log2 log10 sqrt sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh "
    "hypot fabs fmod copysign isnan isinf isfinite degrees radians".split()
}
_MATH |= {
    math.log: lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base),
    math.pow: np.float_power,
    math.floor: lambda x: np.floor(x).astype(int),
    math.ceil: lambda x: np.ceil(x).astype(int),
    math.erf: special.erf,
    math.erfc: special.erfc,
    math.gamma: special.gamma,
    math.lgamma: special.gammaln,
    np.array: _array,
    np.asarray: _asarray,
    np.isscalar: lambda value: isinstance(value, Batch) and not value.ndim,
    np.polynomial.polynomial.polyval: lambda x, c: FUNCTIONS[np.polyval](c[::-1], x),
}
_BY_ORIGINAL: dict[Any, Any] = {original: _for_batches(original, new) for original, new in _MATH.items()}
_BY_ORIGINAL |= {maker: _fillable(maker) for maker in (np.zeros, np.ones, np.zeros_like, np.ones_like, np.eye)}
_BY_ORIGINAL |= {
    function: _lifting(function)
    for function in (np.sum, np.prod, np.mean, np.max, np.min, np.dot, np.diag, np.polyval, np.cumsum, np.interp)
}
_BY_ORIGINAL |= {
    special.logsumexp: _lifting(special.logsumexp),
    np.empty: _fillable(np.zeros),
    np.empty_like: _fillable(np.zeros_like),
    np.full: _full,
    np.full_like: FUNCTIONS[np.full_like],
    math.fsum: lambda values: sum(values),
}
_BY_ID = {id(original): stand_in for original, stand_in in _BY_ORIGINAL.items()}

BUILTINS: dict[str, Any] = {
    "float": _Float,
    "isinstance": _isinstance,
    "max": _extreme(max, np.maximum),
    "min": _extreme(min, np.minimum),
    "sum": _sum,
}


class _Distribution:
    """A univariate scipy.stats family, or that family frozen with `arguments` and `options`."""

    def __init__(self, family: Any, arguments: tuple[Any, ...] = (), options: dict[str, Any] | None = None) -> None:
        self._family, self._arguments, self._options = family, arguments, options or {}

    def __call__(self, *arguments: Any, **options: Any) -> "_Distribution":
        return _Distribution(self._family, arguments, options)

    def __getattr__(self, name: str) -> Any:
        if name in _ELEMENTWISE_METHODS:
            return functools.partial(self._evaluate, name)
        frozen = self._arguments or self._options
        return getattr(self._family(*self._arguments, **self._options) if frozen else self._family, name)

    def _evaluate(self, name: str, *given: Any, **named: Any) -> Any:
        arguments = [_numeric(value) for value in (*given, *self._arguments)]
        options = {key: _numeric(value) for key, value in (self._options | named).items()}
        form = scipy_forms.log_density_of(self._family)
        if form is not None and name in ("logpdf", "logpmf", "pdf", "pmf"):
            log_density = form(*arguments, **options)
            return log_density if name.startswith("log") else np.exp(log_density)
        if self._family.name == "norm" and name in ("cdf", "sf") and form is not None:
            return _normal_tail(1.0 if name == "cdf" else -1.0, *arguments, **options)

        def method(*values: Any) -> Any:
            keywords = dict(zip(options, values[len(arguments) :], strict=True))
            return getattr(self._family, name)(*values[: len(arguments)], **keywords)

        return _for_batches(method, functools.partial(elementwise, method))(*arguments, *options.values())


def _numeric(value: Any) -> Any:
    return lift(value) if holds_batch(value) else np.asarray(value, float)[()]


def _normal_tail(sign: float, x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return special.ndtr((x - loc) * np.where(scale > 0, sign / scale, np.nan))


class _MultivariateNormal:
    """`scipy.stats.multivariate_normal`, frozen or not."""

    def __init__(self, mean: Any = None, cov: Any = 1.0) -> None:
        self.mean, self.cov = mean, cov

    def __call__(self, mean: Any = None, cov: Any = 1.0) -> "_MultivariateNormal":
        return _MultivariateNormal(mean, cov)

    def logpdf(self, x: Any, mean: Any = None, cov: Any = None) -> Any:
        mean = self.mean if mean is None else mean
        offset = _numeric(x) - (0.0 if mean is None else _numeric(mean))
        size = np.shape(offset)[-1]
        matrix = _numeric(self.cov if cov is None else cov)
        matrix = matrix if np.ndim(matrix) == 2 else matrix * np.eye(size)
        factor = np.linalg.cholesky(matrix)
        white = offset @ np.linalg.inv(factor).T
        return -0.5 * (np.sum(white**2, axis=-1) + size * math.log(2 * math.pi)) - np.sum(np.log(np.diag(factor)))

    def pdf(self, *arguments: Any, **options: Any) -> Any:
        return np.exp(self.logpdf(*arguments, **options))


def stand_in_for(value: Any) -> Any:
    """The replacement for `value`, or None if it needs none."""
    if id(value) in _BY_ID:
        return _BY_ID[id(value)]
    if not type(value).__module__.startswith("scipy.") and not scipy_forms.is_family(value):
        return None
    if scipy_forms.is_family(value):
        return _Distribution(value)
    if scipy_forms.is_frozen(value):
        return _Distribution(value.dist, value.args, value.kwds)
    if type(value).__name__ == "multivariate_normal_gen":
        return _MultivariateNormal()
    if type(value).__name__ == "multivariate_normal_frozen":
        return _MultivariateNormal(value.mean, value.cov)
    return _curve(value) if _is_curve(value) else None


def _is_curve(value: Any) -> bool:
    interpolate = sys.modules.get("scipy.interpolate")
    kinds = ("PPoly", "BSpline", "UnivariateSpline", "interp1d")
    return interpolate is not None and isinstance(value, tuple(getattr(interpolate, kind, ()) for kind in kinds))


def _curve(curve: Any) -> Callable[..., Any]:
    def on_batch(x: Batch) -> Batch:
        result = elementwise(curve, x)
        if result.data.shape != lift(x).data.shape:
            raise x.refuse("it interpolates several curves in one call")
        return result

    return _for_batches(curve, on_batch)
