"""A constrained problem as arrays: the form that the analysis and the samplers share."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from batpy.core.arrays import Array
from batpy.reconciliation.constraints import OFFSET, Expression
from batpy.reconciliation.joint import Joint

_MOST_LISTED = 12
_STEP = 1e-4  # of a variable's scale, for central differences
_SMALLEST_STEP = 1e-9  # of its value


def listed(texts: Iterable[str]) -> str:
    """Names or equations for a message."""
    each = list(dict.fromkeys(texts))
    more = f" and {len(each) - _MOST_LISTED} more" if len(each) > _MOST_LISTED else ""
    return ", ".join(map(repr, each[:_MOST_LISTED])) + more


@dataclass(frozen=True, eq=False)
class Linear:
    """Affine functions of the variables. Each of `rows` holds the coefficients, then the constant term."""

    rows: Array
    texts: tuple[str, ...]

    @classmethod
    def of(cls, forms: Sequence[Mapping[str, float]], texts: Iterable[str], names: Sequence[str]) -> "Linear":
        places = {name: column for column, name in enumerate([*names, OFFSET])}
        rows = np.zeros((len(forms), len(places)))
        for row, form in zip(rows, forms, strict=True):
            row[[places[name] for name in form]] = list(form.values())
        return cls(rows, tuple(texts))

    @property
    def matrix(self) -> Array:
        return self.rows[:, :-1]

    @functools.cached_property
    def sparse(self) -> sparse.csr_array:
        return sparse.csr_array(self.matrix)

    def __len__(self) -> int:
        return len(self.rows)

    def __call__(self, x: Array) -> Array:
        return self.sparse @ x + self.rows[:, -1:]

    def __add__(self, other: "Linear") -> "Linear":
        return Linear(np.vstack([self.rows, other.rows]), self.texts + other.texts)

    def take(self, rows: Any) -> "Linear":
        """Some of the functions, by index or by mask."""
        return Linear(self.rows[rows], tuple(self.texts[row] for row in np.arange(len(self))[rows]))


@dataclass(frozen=True, eq=False)
class Curve:
    """A non-linear function of the variables `columns`, which are called `names`, and of `constants`."""

    expression: Expression
    names: tuple[str, ...]
    columns: Array
    constants: Mapping[str, float]

    @classmethod
    def of(cls, expression: Expression, places: Mapping[str, int], constants: Mapping[str, float]) -> "Curve":
        names = tuple(name for name in expression.names if name not in constants)
        own = {name: constants[name] for name in expression.names if name in constants}
        return cls(expression, names, np.array([places[name] for name in names], int), own)

    @property
    def text(self) -> str:
        return self.expression.text

    def __call__(self, x: Array) -> Array:
        return self._at([x[column] for column in self.columns])

    def _at(self, own: Any) -> Array:
        return self.expression({**self.constants, **dict(zip(self.names, own, strict=True))})

    def slopes(self, x: Array, steps: Array) -> Array:
        """The derivatives by `columns`, as `[column, point]`, from central differences."""
        count, diagonal = len(self.columns), np.arange(len(self.columns))
        moved = np.repeat(x[self.columns][:, None], 2 * count, axis=1)
        moved[diagonal, diagonal] += steps[self.columns]
        moved[diagonal, count + diagonal] -= steps[self.columns]
        values = self._at(moved)
        return (values[:count] - values[count:]) / (moved[diagonal, diagonal] - moved[diagonal, count + diagonal])


@dataclass(frozen=True, eq=False)
class System:
    """The `density` of the variables `names` within their limits, where the constraints hold.

    `equations` and `curves` are zero there, `inequalities` and `walls` are not negative, and `implied` are curves that
    follow from the others, at least locally. `scales` are rough widths of the variables, and always finite. With
    `surface` the density is taken on the surface of the solutions, and not on a thin slab around it.
    """

    names: tuple[str, ...]
    lower: Array
    upper: Array
    scales: Array
    density: Joint
    equations: Linear
    inequalities: Linear
    curves: tuple[Curve, ...] = ()
    walls: tuple[Curve, ...] = ()
    implied: tuple[Curve, ...] = ()
    surface: bool = False

    @property
    def size(self) -> int:
        return len(self.names)

    def changed(self, **fields: Any) -> "System":
        return dataclasses.replace(self, **fields)

    def without_limits(self) -> "System":
        """The same equations for Gaussian stand-ins of the densities, with no limits or inequalities."""
        everywhere = np.full(self.size, np.inf)
        return self.changed(
            lower=-everywhere,
            upper=everywhere,
            density=self.density.gaussian(),
            inequalities=self.inequalities.take(np.arange(0)),
            walls=(),
        )

    def named(self, columns: Any) -> list[str]:
        """The names of some variables, by index or by mask."""
        return [self.names[column] for column in np.arange(self.size)[columns]]

    def residuals(self, x: Array) -> Array:
        """The values of `equations`, then of `curves`, as `[equation, point]`."""
        return np.vstack([self.equations(x), *(curve(x) for curve in self.curves)])

    def jacobian(self, x: Array) -> Array:
        """The derivatives of the `residuals`, as `[point, equation, variable]`."""
        straight = np.broadcast_to(self.equations.matrix, (x.shape[1], *self.equations.matrix.shape))
        return np.concatenate([straight, self.slopes(self.curves, x)], axis=1)

    def slopes(self, curves: Sequence[Curve], x: Array) -> Array:
        """The derivatives of `curves`, as `[point, curve, variable]`."""
        room = np.abs(np.minimum(x - self.lower[:, None], self.upper[:, None] - x))
        widths = np.minimum(self.scales[:, None], np.where(room > 0, room, np.inf))
        steps = np.maximum(_STEP * widths, _SMALLEST_STEP * np.abs(x))
        result = np.zeros((x.shape[1], len(curves), self.size))
        for row, curve in enumerate(curves):
            if len(curve.columns):
                result[:, row, curve.columns] = curve.slopes(x, steps).T
        return result

    def allows(self, x: Array) -> Array:
        """Which points keep the limits, the inequalities and the implied equations."""
        allowed: Any = ((x >= self.lower[:, None]) & (x <= self.upper[:, None])).all(axis=0)
        if len(self.inequalities):
            allowed &= (self.inequalities(x) >= 0).all(axis=0)
        for wall in self.walls:
            allowed &= wall(x) >= 0
        if self.implied:
            sizes = np.abs(self.slopes(self.implied, x)) @ (1e-6 * self.scales + 1e-10 * np.abs(x.T))[..., None]
            allowed &= (np.abs([curve(x) for curve in self.implied]) <= sizes[..., 0].T).all(axis=0)
        return allowed

    def log_density(self, x: Array, left_out: Array | None = None) -> Array:
        """The factor of the delta functions at `x`; -inf where it is not allowed. See `Joint.log_density`."""
        with np.errstate(all="ignore"):
            allowed = self.allows(x)
            inside = x if allowed.all() else x[:, allowed]
            values = np.full(x.shape[1], -np.inf)
            values[allowed] = self.density.log_density(inside, left_out) + self.log_measure(inside)
        return np.where(values < np.inf, values, -np.inf)

    def log_measure(self, x: Array) -> Array | float:
        """What the surface measure adds to the log density."""
        if not self.surface:
            return 0.0
        jacobian = self.jacobian(x)
        return 0.5 * np.linalg.slogdet(jacobian @ jacobian.mT)[1]
