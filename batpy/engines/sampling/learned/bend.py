"""A Gaussian bent into the shape of one peak: a triangular transport map (Marzouk, Moselhy, Parno and Spantini 2016).

Each coordinate gets a shape of its own, and a centre and a width that are polynomials of the coordinates before
it. That takes few numbers for what costs a mixture dozens of components, and it carries on into the tails:
bananas, funnels, and many parameters that are each piled against a limit. Arrays are `[coordinate, point]`.
"""

import dataclasses
import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from batpy.core.arrays import Array, Frozen
from batpy.engines.exploration.mixture import HEAVY_DOF, Drawn, log_student

KNOTS = np.linspace(-8.0, 8.0, 129)
_SPACING = KNOTS[1] - KNOTS[0]
_STRETCH = 3.0
REACH = 8.0  # the polynomials stay as they are beyond this
WIDEST = 20.0  # in the logarithm of a width


@dataclass(frozen=True, eq=False)
class Bent(Frozen):
    """The density of y = centre + root @ u, with u = shifts @ t + exp(log_widths @ t) * warp(z).

    z is a unit Gaussian, but for a share `heavy`. A third of that has one coordinate stretched, a third is a Student t,
    and a third is a Student t that is not bent at all, so that a wrong bend leaves no hole.

    Each coordinate's warp runs straight between its `warps` at the `KNOTS`, and on beyond them. The terms t are
    products of three factors each: `factors[term]` counts the coordinates of u from 1, and 0 stands for 1.
    A coordinate's terms hold only earlier ones.
    """

    centre: Array
    root: Array
    factors: Array
    shifts: Array
    log_widths: Array
    warps: Array
    heavy: float = 0.15

    def __len__(self) -> int:
        return 1

    @property
    def size(self) -> int:
        return len(self.centre)

    @property
    def cost(self) -> float:
        """Estimated seconds to draw one point and find its density."""
        return 2e-8 + 2e-8 * self.size + 3e-9 * np.count_nonzero(self.shifts[:, 1:])

    def with_heavy(self, share: float) -> "Bent":
        return dataclasses.replace(self, heavy=share)

    @functools.cached_property
    def _lines(self) -> tuple[Array, Array]:
        slopes = np.diff(self.warps) / _SPACING
        return (self.warps[:, :-1] - slopes * KNOTS[:-1]).ravel(), slopes.ravel()

    @functools.cached_property
    def _log_volume(self) -> float:
        return float(np.linalg.slogdet(self.root)[1])

    def sample(self, rng: np.random.Generator, count: int) -> Drawn:
        z, kinds = rng.standard_normal((self.size, count)), rng.random(count) * (3 / self.heavy)
        student, stretched = np.flatnonzero(kinds < 2), np.flatnonzero((kinds >= 2) & (kinds < 3))
        z[:, student] *= np.sqrt(HEAVY_DOF / rng.chisquare(HEAVY_DOF, len(student)))
        z[rng.integers(self.size, size=len(stretched)), stretched] *= _STRETCH
        u, log_jacobian = self._forwards(z)
        straight = student[kinds[student] < 1]
        u[:, straight] = z[:, straight]
        z[:, straight], log_jacobian[straight] = self._backwards(u[:, straight])
        return Drawn(self.root @ u + self.centre[:, None], *self._density(z, u, log_jacobian))

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return self.sample(rng, count).y

    def log_density(self, y: Array) -> Array:
        u = np.linalg.inv(self.root) @ (y - self.centre[:, None])
        z, log_jacobian = self._backwards(u)
        return self._density(z, u, log_jacobian)[0]

    def _forwards(self, z: Array) -> tuple[Array, Array]:
        """u, and the logarithm of its Jacobian by z."""
        pieces = np.clip(z * (1 / _SPACING) - KNOTS[0] / _SPACING, 0, len(KNOTS) - 2).astype(np.intp)
        pieces += (len(KNOTS) - 1) * np.arange(self.size)[:, None]
        intercepts, slopes = (table.take(pieces) for table in self._lines)
        u, base = np.add(intercepts, z * slopes, out=intercepts), np.ones((self.size + 1, z.shape[1]))
        log_jacobian = np.log(slopes).sum(axis=0)
        for row, values in enumerate(u):
            shift, log_width = self._centre_and_width(row, base)
            values *= np.exp(log_width)
            values += shift
            log_jacobian += log_width
            np.minimum(np.maximum(values, -REACH), REACH, out=base[row + 1])
        return u, log_jacobian

    def _backwards(self, u: Array) -> tuple[Array, Array]:
        """z, and the same Jacobian."""
        base = np.vstack([np.ones(u.shape[1]), np.clip(u, -REACH, REACH)])
        shifts, log_widths, pieces = np.empty_like(u), np.empty_like(u), np.empty(u.shape, np.intp)
        for row in range(self.size):
            shifts[row], log_widths[row] = self._centre_and_width(row, base)
        warped = (u - shifts) * np.exp(-log_widths)
        for row, warp in enumerate(self.warps):
            pieces[row] = warp[1:-1].searchsorted(warped[row]) + row * (len(KNOTS) - 1)
        intercepts, slopes = (table.take(pieces) for table in self._lines)
        return (warped - intercepts) / slopes, (log_widths + np.log(slopes)).sum(axis=0)

    def _density(self, z: Array, u: Array, log_jacobian: Array) -> tuple[Array, Array]:
        """The log density of y, and the share of it that is heavy."""
        squares = z * z
        distances = squares.sum(axis=0)
        student = log_student(distances, self.size) - log_jacobian
        straight = log_student(np.einsum("dn,dn->n", u, u), self.size)
        unit = np.maximum(student, straight)
        core = -0.5 * distances - log_jacobian - unit
        squares *= 0.5 * (1 - _STRETCH**-2)
        squares += core
        stretched = np.exp(np.maximum(squares, -100.0, out=squares), out=squares).sum(axis=0) / (_STRETCH * self.size)
        heavy = self.heavy / 3 * (1 + np.exp(np.maximum(-np.abs(student - straight), -100.0)) + stretched)
        total = (1 - self.heavy) * np.exp(np.maximum(core, -100.0)) + heavy
        return np.log(total) + unit - (0.5 * self.size * math.log(2 * math.pi) + self._log_volume), heavy / total

    def _centre_and_width(self, row: int, base: Array) -> tuple[Any, Any]:
        """One coordinate's shift and log width. `base` is a row of ones, then u within `REACH`."""
        linear, higher = self._coefficients[row]
        if linear is None:
            return self.shifts[row, 0], self.log_widths[row, 0]
        both = linear @ base[: row + 1]
        if len(higher):
            both += np.array([self.shifts[row, higher], self.log_widths[row, higher]]) @ products(
                base, self.factors[higher]
            )
        return both[0], np.minimum(np.maximum(both[1], -WIDEST), WIDEST)

    @functools.cached_property
    def _coefficients(self) -> list[tuple[Array | None, Array]]:
        """For each coordinate, its linear coefficients, or None if it has only constants, and its higher terms."""
        rows = []
        for row, both in enumerate(np.stack([self.shifts, self.log_widths], axis=1)):
            used, linear = both.any(axis=0), np.zeros((2, row + 1))
            plain = used & (self.factors[:, 1] == 0)
            linear[:, self.factors[plain, 0]] = both[:, plain]
            rows.append((linear if used[1:].any() else None, np.flatnonzero(used & ~plain)))
        return rows


def products(base: Array, factors: Array) -> Array:
    terms = base[factors[:, 0]]
    for column in factors.T[1:]:
        if (rows := np.flatnonzero(column)).size:
            terms[rows] *= base[column[rows]]
    return terms
