"""Gauss-Jordan elimination that keeps zeros exact, and the equations that it shows to be redundant."""

import math
from typing import NamedTuple

import numpy as np

from batpy.core.arrays import Array
from batpy.core.errors import ModelError
from batpy.reconciliation.solving.system import Linear, listed

EXACT, DIFFERENCED = 1e-10, 1e-6
"""What counts as cancelled, relative to the terms: for given coefficients, and for numerical derivatives."""


class Eliminated(NamedTuple):
    """Reduced `rows`, each equation's pivot column or -1, and the log of the product of the pivots."""

    rows: Array
    pivots: Array
    log_determinant: float


def eliminate(rows: Array, preference: Array, tolerance: float = EXACT, equations: int | None = None) -> Eliminated:
    """Solve each of the first `equations` rows in turn for one variable, and remove that from all other rows.

    The pivot has the largest coefficient times `preference`, and columns beyond `preference` are carried along. An
    entry is zero when it cancels against the terms that made it, so the rank depends on no unit and no uncertainty.
    """
    rows = rows.copy()
    pivots, log_determinant = np.full(len(rows) if equations is None else equations, -1), 0.0
    for index in range(len(pivots)):
        row = rows[index]
        scores = np.abs(row[: len(preference)]) * preference
        if not scores.any():
            continue
        pivot = pivots[index] = scores.argmax()
        log_determinant += math.log(abs(row[pivot]))
        row /= row[pivot]
        others, columns = np.flatnonzero(rows[:, pivot]), np.flatnonzero(row)
        others = others[others != index]
        block = np.ix_(others, columns)
        change = rows[others, pivot, None] * row[columns]
        remainder = rows[block] - change
        rows[block] = np.where(np.abs(remainder) > tolerance * np.abs(change), remainder, 0.0)
    return Eliminated(rows, pivots, log_determinant)


def solutions(eliminated: Eliminated) -> tuple[Array, Array]:
    """The free columns, and the matrix that gives all variables from the free ones and a last entry of 1."""
    rows, pivots, _ = eliminated
    size = rows.shape[1] - 1
    free = np.setdiff1d(np.arange(size), pivots)
    basis = np.zeros((size, len(free) + 1))
    basis[free, np.arange(len(free))] = 1.0
    basis[pivots[pivots >= 0]] = 0.0 - rows[np.ix_(pivots >= 0, np.append(free, size))]
    return free, basis


def independent(equations: Linear) -> tuple[Linear, tuple[str, ...]]:
    """The equations that do not follow from earlier ones, and the texts of those that do.

    Raises:
        ModelError: Some contradict each other.
    """
    largest = np.abs(equations.matrix).max(axis=0, initial=0.0)
    preference = 1 / np.where(largest > 0, largest, 1.0)
    rows, pivots, _ = eliminate(equations.rows, preference)
    for index in np.flatnonzero((pivots < 0) & (rows[:, -1] != 0))[:1]:
        tracked = np.hstack([equations.rows[: index + 1], np.eye(index + 1)])
        others = equations.take(np.flatnonzero(eliminate(tracked, preference).rows[index, -index - 1 : -1]))
        against = f"contradicts {listed(others.texts)}" if len(others) else "contradicts the constants in it"
        raise ModelError(
            f"The equations are contradictory: {equations.texts[index]!r} {against}, by {abs(rows[index, -1]):.6g}. "
            "Correct or remove one of them, or give a constant in them an uncertainty."
        )
    return equations.take(pivots >= 0), equations.take(pivots < 0).texts
