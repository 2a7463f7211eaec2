"""The part of a model that describes the problem: parameters, priors, observables and the hooks to override."""

import copy
import dataclasses
import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from batpy.core.arrays import Array
from batpy.core.errors import BatpyError, ModelError, UnknownName, suggests_options, unknown
from batpy.core.priors import Density, as_prior
from batpy.core.variables import DEFAULT_BINS, Variable, make_variable

MOST_PARAMETERS = 10_000


class Definition:
    """A model without its verbs. `BCModel` adds them."""

    name: str
    _parameters: dict[str, Variable]
    _priors: dict[str, Density]
    _observables: dict[str, tuple[Variable, Callable[[Array], Any]]]
    _problem_type: ClassVar[Callable[..., Any] | None] = None  # a subclass of `Problem`, for a model that needs one

    likelihood_cost: float | None = None
    """Rough seconds for one call of `log_likelihood`. Set it where that hides slow compiled code."""

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        # Set up here, so that a subclass may call super().__init__ late or never.
        model = super().__new__(cls)
        vars(model).update(name=cls.__name__, _parameters={}, _priors={}, _observables={})
        return model

    def __init__(self, name: str | None = None) -> None:
        if name is not None:
            if not isinstance(name, str) or not name.strip():
                raise ModelError(f"A model's name must be a string that is not empty, but got {name!r}.")
            self.name = name

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The parameters in the order added, then the observables."""
        return (*self._parameters.values(), *(variable for variable, _ in self._observables.values()))

    @suggests_options
    def add_parameter(
        self,
        name: str,
        lower: float | None = -math.inf,
        upper: float | None = math.inf,
        prior: Any = None,
        *,
        label: str = "",
        unit: str = "",
        bins: int | Sequence[float] = DEFAULT_BINS,
        periodic: bool = False,
    ) -> None:
        """Add a parameter with the range [`lower`, `upper`], which may be infinite.

        `prior` is flat by default. It may be a frozen `scipy.stats` distribution, one of `batpy.priors` or a
        function that returns a density, and is cut to the range and renormalised. `label` may hold LaTeX.
        `bins` is the number of bins that span the posterior in its histogram, or their edges.
        """
        variable = make_variable(name, lower, upper, bins, label=str(label), unit=str(unit), periodic=bool(periodic))
        self._check_new(name)
        if len(self._parameters) >= MOST_PARAMETERS:
            raise ModelError(f"A model can have at most {MOST_PARAMETERS:,} parameters.")
        self._store(variable, prior)

    def set_prior(self, name: str, prior: Any) -> None:
        """Replace a parameter's prior. None makes it flat."""
        self._store(self._parameter(name), prior)

    def prior_of(self, name: str) -> Density:
        """A parameter's own prior, cut to its range and normalised."""
        return self._priors[self._parameter(name).name]

    @suggests_options
    def add_observable(
        self,
        name: str,
        function: Callable[[Array], Any],
        lower: float | None = -math.inf,
        upper: float | None = math.inf,
        *,
        label: str = "",
        unit: str = "",
        bins: int | Sequence[float] = DEFAULT_BINS,
        periodic: bool = False,
    ) -> None:
        """Add `function(params)` as a quantity that every result treats like a parameter.

        `lower` and `upper` tell plots and intervals where its values end. They cut nothing.
        """
        described = {"label": str(label), "unit": str(unit), "periodic": bool(periodic), "observable": True}
        variable = make_variable(name, lower, upper, bins, **described)
        self._check_new(name)
        if not callable(function):
            raise ModelError(f"The observable {name!r} needs a function of the parameters, but got {function!r}.")
        self._observables[name] = variable, function

    def fix(self, name: str, value: float) -> None:
        """Hold a parameter at `value`. The likelihood still gets it, in its place."""
        variable = self._parameter(name)
        if not (isinstance(value, Real) and math.isfinite(value) and variable.lower <= float(value) <= variable.upper):
            raise ModelError(
                f"Cannot fix {name!r} at {value!r}: it needs a number in its range "
                f"[{variable.lower:g}, {variable.upper:g}]."
            )
        self._parameters[name] = dataclasses.replace(variable, fixed=float(value))

    def release(self, name: str) -> None:
        """Let a fixed parameter vary again."""
        self._parameters[name] = dataclasses.replace(self._parameter(name), fixed=None)

    def log_likelihood(self, params: Array) -> float:
        """The log likelihood at `params`: floats in the order added, fixed ones included. Subclasses define it.

        It returns -inf where the data are impossible.
        """
        if defines(self, "log_likelihood_batch"):
            return self.log_likelihood_batch(np.asarray(params, float)[None])[0]
        raise ModelError(f"{type(self).__name__} has no likelihood. Define log_likelihood(self, params) in it.")

    def log_likelihood_batch(self, points: Array) -> Array:
        """The log likelihood at each row of `points[n, parameter]`. Optional: batpy batches most code by itself."""
        return np.array([self.log_likelihood(point) for point in np.array(points, float)])

    def log_likelihood_gradient(self, params: Array) -> Array:
        """The derivatives of `log_likelihood` by all parameters, fixed ones included.

        Optional: it speeds up models with many parameters, and JAX finds it for most code. A mistake in it costs
        time, but cannot change the posterior.
        """
        if defines(self, "log_likelihood_gradient_batch"):
            return self.log_likelihood_gradient_batch(np.asarray(params, float)[None])[0]
        raise ModelError(f"{type(self).__name__} has no gradient. Define log_likelihood_gradient(self, params) in it.")

    def log_likelihood_gradient_batch(self, points: Array) -> Array:
        """The gradient `[n, parameter]` at each row of `points[n, parameter]`. Optional, like the one above."""
        return np.array([self.log_likelihood_gradient(point) for point in np.array(points, float)])

    def log_prior(self, params: Array) -> float:
        """The log of the product of the free parameters' priors. Override it for a joint prior, normalised or not."""
        total: Any = 0.0
        for index, variable in enumerate(self._parameters.values()):
            if variable.free:
                prior, x = self._priors[variable.name], params[index]
                inside = prior.log_inside(np.clip(x, prior.lower, prior.upper))
                total = total + np.where((x < prior.lower) | (x > prior.upper), -np.inf, inside)
        return total

    def simulate(self, params: Array, rng: np.random.Generator) -> Any:
        """Data drawn from the model at `params`. Optional: p-values from toys and ensemble tests need it."""
        raise ModelError(f"{type(self).__name__} cannot simulate data. Define simulate(self, params, rng) in it.")

    def with_data(self, data: Any) -> Self:
        """A copy of the model that holds `data`, as `simulate` returns it, in place of `self.data`.

        Override it if the likelihood reads its data from anywhere else.
        """
        if not hasattr(self, "data"):
            raise ModelError(
                f"{type(self).__name__} has no attribute `data` to put simulated data in. Keep the data in "
                "self.data, or define with_data(self, data) to return a model that holds them."
            )
        twin: Any = copy.copy(self)
        twin.data = data
        return twin

    def __copy__(self) -> Self:
        """A model that shares the data, but whose parameters can be changed by themselves."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._parameters, twin._priors = dict(self._parameters), dict(self._priors)
        twin._observables = dict(self._observables)
        return twin

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}: {', '.join(self._parameters) or 'no parameters'}>"

    def _parameter(self, name: str) -> Variable:
        if not isinstance(name, str) or name not in self._parameters:
            raise UnknownName(unknown("parameter", name, self._parameters))
        return self._parameters[name]

    def _check_new(self, name: str) -> None:
        if name in self._parameters or name in self._observables:
            raise ModelError(f"The model already has a variable {name!r}. Give each its own name.")

    def _store(self, variable: Variable, prior: Any) -> None:
        try:
            density = as_prior(prior).on_range(variable.lower, variable.upper)
        except BatpyError as error:
            raise type(error)(f"Parameter {variable.name!r}: {error}") from None
        self._parameters[variable.name] = dataclasses.replace(variable, prior=repr(density))
        self._priors[variable.name] = density


def depth_of(model: Definition, hook: str) -> int:
    """How far from the instance the hook is defined: 0 on the instance, 1 in its class, and so on."""
    return next(depth for depth, owner in enumerate([model, *type(model).__mro__]) if hook in vars(owner))


def matches_likelihood(model: Definition, hook: str) -> bool:
    """Whether the model defines `hook` for its own likelihood, and not for one that a subclass has replaced."""
    likelihood = depth_of(model, "log_likelihood" if defines(model, "log_likelihood") else "log_likelihood_batch")
    return defines(model, hook) and depth_of(model, hook) <= likelihood


def defines(model: Definition, hook: str) -> bool:
    """Whether the model has its own version of a hook, such as `log_prior` or `simulate`."""
    return depth_of(model, hook) <= type(model).__mro__.index(Definition)
