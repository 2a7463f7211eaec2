"""What inequalities demand of some variables, whatever the others are: Fourier-Motzkin elimination."""

import numpy as np

from batpy.core.arrays import Array
from batpy.core.errors import ModelError
from batpy.reconciliation.solving.elimination import EXACT
from batpy.reconciliation.solving.system import Linear, System, listed

_MOST_INEQUALITIES = 20_000


def projected(system: System, walls: Linear, hidden: Array) -> Linear:
    """The inequalities that say that values of the `hidden` variables exist which keep `walls`."""
    involved = walls.matrix[:, hidden].any(axis=1)
    done, walls = walls.take(~involved), walls.take(involved)
    originals = walls.matrix[:, hidden] != 0
    sources = np.eye(len(walls), dtype=bool)
    while len(walls):
        above, below = (walls.matrix > 0).sum(axis=0), (walls.matrix < 0).sum(axis=0)
        left = np.flatnonzero(hidden & (above + below > 0))
        column = left[(above * below - above - below)[left].argmin()]
        walls, sources = _without(walls, sources, originals, hidden, column)
        if len(walls) + len(done) > _MOST_INEQUALITIES:
            raise ModelError(
                f"Too many unobservable variables with limits hang together: {listed(system.named(left))}. Measure "
                "some of them, or give them finite limits or a prior."
            )
        involved = walls.matrix[:, hidden].any(axis=1)
        done, walls, sources = done + _binding(system, walls.take(~involved)), walls.take(involved), sources[involved]
    return _binding(system, done)


def _without(walls: Linear, sources: Array, originals: Array, hidden: Array, column: int) -> tuple[Linear, Array]:
    """Join each lower bound of a variable with each upper one. `sources` marks the originals that each sums.

    A sum of more originals than one plus the hidden variables that cancelled in it follows from others (Chernikov).
    """
    factors, rows, texts, origins = walls.rows[:, column], [], [], []
    falling = np.flatnonzero(factors < 0)
    upper = walls.rows[falling] / factors[falling, None]
    for index in np.flatnonzero(factors > 0):
        lower, both = walls.rows[index] / factors[index], sources[index] | sources[falling]
        joined = np.where(np.abs(lower - upper) > EXACT * np.abs(lower), lower - upper, 0.0)
        cancelled = (both.astype(np.float32) @ originals > 0) & (joined[:, :-1][:, hidden] == 0)
        needed = both.sum(axis=1) <= 1 + cancelled.sum(axis=1)
        rows.append(joined[needed])
        origins.append(both[needed])
        texts += [walls.texts[index]] * needed.sum()
        if len(texts) > _MOST_INEQUALITIES:
            break  # the caller refuses so many
    kept = walls.take(factors == 0)
    return Linear(np.vstack([kept.rows, *rows]), (*kept.texts, *texts)), np.vstack([sources[factors == 0], *origins])


def _binding(system: System, walls: Linear) -> Linear:
    """The inequalities that neither repeat another nor follow from the variables' limits."""
    entries = walls.sparse.tocoo()
    ends = np.where(entries.data > 0, system.lower[entries.col], system.upper[entries.col])
    least = np.bincount(entries.row, entries.data * ends, len(walls))
    walls = walls.take(walls.matrix.any(axis=1) & ~(least + walls.rows[:, -1] >= 0))
    distinct = {(row / np.abs(row).max() + 0.0).tobytes(): index for index, row in enumerate(walls.rows)}
    return walls.take(np.array(sorted(distinct.values()), int))
