"""Which variables the measurements determine, and the removal of those that nothing does."""

import numpy as np

from batpy.core.arrays import Array
from batpy.core.errors import ModelError
from batpy.reconciliation.joint import FLAT, MEASURED
from batpy.reconciliation.solving.elimination import DIFFERENCED, EXACT, eliminate
from batpy.reconciliation.solving.feasibility import limits_as_rows
from batpy.reconciliation.solving.projection import projected
from batpy.reconciliation.solving.system import Curve, Linear, System, listed

REDUNDANT, NONREDUNDANT, OBSERVABLE, UNOBSERVABLE = "redundant", "nonredundant", "observable", "unobservable"
FROM_PRIOR, CONSTANT, DERIVED = "from prior", "constant", "derived"

_CLEARLY_POSITIVE = 3.0  # standard deviations


def classify(system: System, point: Array) -> list[str]:
    """The status of each variable, from the derivatives of the equations at `point`."""
    knowledge, jacobian = system.density.knowledge, system.jacobian(point[:, None])[0]
    tolerance = DIFFERENCED if system.curves else EXACT
    unmeasured, checked = _undetermined(jacobian, system.scales * (knowledge != MEASURED), tolerance)
    with_shares = np.vstack([jacobian, mean_shares(system).matrix])
    unknown, _ = _undetermined(with_shares, system.scales * (knowledge == FLAT), tolerance)
    conditions = [unknown, unmeasured, knowledge != MEASURED, checked]
    return np.select(conditions, [UNOBSERVABLE, FROM_PRIOR, OBSERVABLE, REDUNDANT], NONREDUNDANT).tolist()


def mean_shares(system: System) -> Linear:
    """Equations that hold each part of a split at its mean share, but for the last part."""
    rows = []
    for split in system.density.splits:
        for column, share in zip(split.columns[:-1], split.concentrations / split.concentrations.sum(), strict=False):
            rows.append(np.zeros(system.size + 1))
            rows[-1][split.columns] = -share
            rows[-1][column] += 1.0
    return Linear(np.reshape(rows, (-1, system.size + 1)), ("a split",) * len(rows))


def _undetermined(matrix: Array, preference: Array, tolerance: float) -> tuple[Array, Array]:
    """Masks of the unknowns (those with a preference) that stay open, and of the others that an equation checks."""
    rows, pivots, _ = eliminate(matrix, preference, tolerance)
    free = preference > 0
    free[pivots[pivots >= 0]] = False
    undetermined = free.copy()
    undetermined[pivots[(pivots >= 0) & rows[:, free].any(axis=1)]] = True
    return undetermined, np.count_nonzero(rows[pivots < 0], axis=0) > 0


def without_unobservable(system: System, hidden: Array, point: Array, wanted: Linear) -> tuple[System, Linear]:
    """The system of the variables that the mask `hidden` does not mark, and those of `wanted` that they determine.

    The hidden variables only have to exist: their limits restrict the others, but the room that they have carries
    no weight.
    """
    _check_curves(system, hidden, point)
    walls = system.inequalities + limits_as_rows(system, np.flatnonzero(hidden))
    stacked, first, second = system.equations + walls + wanted, len(system.equations), len(walls)
    rows, pivots, _ = eliminate(stacked.rows, system.scales * hidden, equations=first)
    reduced = Linear(rows, stacked.texts)
    walls = projected(system, reduced.take(first + np.arange(second)), hidden)
    wanted = reduced.take(np.arange(first + second, len(rows)))

    def narrow(linear: Linear) -> Linear:
        return Linear(linear.rows[:, np.append(~hidden, True)], linear.texts)

    names = tuple(system.named(~hidden))
    places = {name: column for column, name in enumerate(names)}
    curves, curved_walls, implied = (
        tuple(Curve.of(each.expression, places, each.constants) for each in group if not hidden[each.columns].any())
        for group in (system.curves, system.walls, system.implied)
    )
    smaller = System(
        names, system.lower[~hidden], system.upper[~hidden], system.scales[~hidden], system.density.take(~hidden),
        narrow(reduced.take(np.flatnonzero(pivots < 0))), narrow(walls), curves, curved_walls, implied, system.surface,
    )  # fmt: skip
    return smaller, narrow(wanted.take(~wanted.matrix[:, hidden].any(axis=1)))


def _check_curves(system: System, hidden: Array, point: Array) -> None:
    """Curves with hidden variables can only be dropped if those can always be chosen to satisfy them."""
    curves = [curve for curve in system.curves if hidden[curve.columns].any()]
    rows = np.vstack([system.equations.matrix, system.slopes(curves, point[:, None])[0]])
    pivots = eliminate(rows, system.scales * hidden, DIFFERENCED).pivots[len(system.equations) :]
    binding = [
        curve
        for curve, pivot in zip(curves, pivots, strict=True)
        if pivot < 0 or not _always_solvable(system, hidden, curve)
    ]
    binding += [wall for wall in system.walls if hidden[wall.columns].any()]
    if binding:
        names = [name for curve in binding for name in curve.names if hidden[system.names.index(name)]]
        raise ModelError(
            f"The posterior may be improper: nothing determines {listed(names)}, but they cannot be left out, as "
            f"{listed(curve.text for curve in binding)} may restrict the rest. Give them finite limits or a prior."
        )


def _always_solvable(system: System, hidden: Array, curve: Curve) -> bool:
    """Whether a curve is a straight line in a hidden variable that is free to take either sign, or need not."""
    means, widths = system.density.stand_ins
    one_sign = (system.lower >= 0) | (means > _CLEARLY_POSITIVE * widths)
    others = [column for column in curve.columns if not hidden[column]]
    return any(
        curve.expression.is_affine_in([system.names[column]])
        and system.upper[column] == np.inf
        and (system.lower[column] == -np.inf or (system.lower[column] == 0 and one_sign[others].all()))
        for column in curve.columns[hidden[curve.columns]]
    )
