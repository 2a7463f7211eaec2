"""The classical fit: each density replaced by a Gaussian of the same mean and variance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from batpy.core.arrays import Array
from batpy.reconciliation.joint import MEASURED, WEAK
from batpy.reconciliation.solving.least_squares import Fits, has_rival, least_squares
from batpy.reconciliation.solving.observability import FROM_PRIOR, mean_shares
from batpy.reconciliation.solving.system import System

_MOST_STARTS = 48
_WORK_PER_STEP = 3e6  # multiplications


class ClassicalFit(NamedTuple):
    """The least-squares solution `x`, for stand-ins with `means` and the inverse covariance `precision`.

    It is `rivalled` if another minimum was found that may matter.
    """

    x: Array
    covariance: Array
    chi2: float
    dof: int
    means: Array
    precision: Array
    rivalled: bool


def stand_ins(system: System, status: Sequence[str], point: Array) -> tuple[Array, Array, int]:
    """The means, their inverse covariance and its rank. Priors enter only where no measurement decides."""
    density, needed = system.density, np.array(status) == FROM_PRIOR
    used = (density.knowledge == MEASURED) | (needed & (density.knowledge == WEAK))
    precision, rank = density.precision(used).toarray(), int(used.sum())
    if density.splits:
        variances, wanted = [], []
        for split in density.splits:
            total, shares = split.concentrations.sum(), split.concentrations[:-1] / split.concentrations.sum()
            variances.append(
                point[split.columns].sum() ** 2 * (np.diag(shares) - np.outer(shares, shares)) / (total + 1)
            )
            wanted += [needed[split.columns].any()] * len(shares)
        rows = mean_shares(system).matrix * np.array(wanted)[:, None]
        precision += rows.T @ np.linalg.solve(linalg.block_diag(*variances), rows)
        rank += sum(wanted)
    return np.where(used, density.stand_ins[0], 0.0), precision, rank


def classical_fit(system: System, anchors: Array, status: Sequence[str]) -> ClassicalFit | None:
    """The lowest minimum that is reached from the anchors, within the limits if there is such a one."""
    count = int(np.clip(_WORK_PER_STEP / system.size**3, 1, _MOST_STARTS)) if system.curves else 1
    starts = anchors[:, np.unique(np.linspace(0, anchors.shape[1] - 1, count).astype(int))].T
    means, precision, rank = stand_ins(system, status, starts[0])
    if system.density.splits:  # their widths depend on their totals
        total = least_squares(system, means[None], precision[None], starts[:1]).x[0]
        means, precision, rank = stand_ins(system, status, total if np.isfinite(total).all() else starts[0])
    fits = least_squares(
        system,
        np.broadcast_to(means, starts.shape),
        np.broadcast_to(precision, (len(starts), *precision.shape)),
        starts,
    )
    found = np.flatnonzero(np.isfinite(fits.chi2) & np.isfinite(fits.covariance).all(axis=(1, 2)))
    if not len(found):
        return None
    with np.errstate(all="ignore"):
        best = found[np.lexsort([fits.chi2[found], ~system.allows(fits.x[found].T)])[0]]
    dof = rank - system.size + len(system.equations) + len(system.curves)
    rivalled = bool(has_rival(system, Fits(*(field[None, found] for field in fits)), np.flatnonzero(found == best))[0])
    return ClassicalFit(
        fits.x[best], fits.covariance[best], float(fits.chi2[best]), int(dof), means, precision, rivalled
    )
