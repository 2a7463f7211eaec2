"""Closed forms of the most used `scipy.stats` log densities, with scipy's own signatures.

A scipy call spends about 50 microseconds on checking its arguments. These spend none, and both the
batch and the compiled evaluator can follow them.
"""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from batpy.core import logpdf


def _norm(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return logpdf.normal(x, loc, scale)


def _halfnorm(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return logpdf.normal(x, loc, scale) + np.where(x < loc, -np.inf, math.log(2.0))


def _uniform(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    position = (x - loc) / scale
    return np.where((position < 0) | (position > 1), -np.inf, 0.0 * position) - np.log(scale)


def _expon(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return np.where(x < loc, -np.inf, (loc - x) / scale) - np.log(scale)


def _cauchy(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return logpdf.breit_wigner(x, loc, 2.0 * scale)


def _gamma(x: Any, a: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return logpdf.gamma(x - loc, a, scale)


def _chi2(x: Any, df: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return logpdf.gamma(x - loc, 0.5 * df, 2.0 * scale)


def _lognorm(x: Any, s: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return logpdf.log_normal(x - loc, np.log(scale), s)


def _t(x: Any, df: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    pull = (x - loc) / scale
    constant = np.log(special.poch(0.5 * df, 0.5)) - 0.5 * np.log(math.pi * df) - np.log(scale)
    return constant - 0.5 * (df + 1.0) * np.log1p(pull * pull / df)


def _poisson(k: Any, mu: Any, loc: Any = 0.0) -> Any:
    count = k - loc
    return logpdf.poisson(count, mu) + np.where(count == np.floor(count), 0.0, -np.inf)


def _binom(k: Any, n: Any, p: Any, loc: Any = 0.0) -> Any:
    passed = k - loc
    return logpdf.binomial(passed, n, p) + np.where(passed == np.floor(passed), 0.0, -np.inf)


LOG_DENSITIES: dict[str, Callable[..., Any]] = {
    form.__name__.removeprefix("_"): form
    for form in (_norm, _halfnorm, _uniform, _expon, _cauchy, _gamma, _chi2, _lognorm, _t, _poisson, _binom)
}


def is_family(value: object) -> bool:
    """Whether `value` is a univariate `scipy.stats` family, such as `scipy.stats.norm`."""
    stats = sys.modules.get("scipy.stats")  # too slow to import for the question alone
    return stats is not None and isinstance(value, stats.rv_continuous | stats.rv_discrete)


def is_frozen(value: object) -> bool:
    """Whether `value` is a frozen univariate distribution, such as `scipy.stats.norm(0, 1)`."""
    return type(value).__module__.startswith("scipy.stats") and is_family(getattr(value, "dist", None))


def log_density_of(family: Any) -> Callable[..., Any] | None:
    """The closed form for one of scipy's own families, or None."""
    return LOG_DENSITIES.get(family.name) if type(family).__module__.startswith("scipy.stats") else None


def frozen_log_density(frozen: Any) -> Callable[[Any], Any] | None:
    """The closed form for a frozen distribution as a function of x alone, or None."""
    form = log_density_of(frozen.dist)
    if form is None:
        return None
    names = form.__code__.co_varnames[1 : form.__code__.co_argcount]
    given = {"loc": 0.0, "scale": 1.0} | dict(zip(names, frozen.args, strict=False)) | frozen.kwds
    arguments = tuple(np.asarray(given[name], float)[()] for name in names)

    def log_density(x: Any) -> Any:
        return form(x, *arguments)

    return log_density
