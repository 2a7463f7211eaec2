"""The compiled loop. `LANES` chains move side by side, so that the processor's vector units do the work."""

import math
from typing import Any

import numba
import numpy as np

from batpy.core.arrays import Array
from batpy.reconciliation.sampling.sweeps.terms import GAUSSIAN, LOGARITHMIC, PAIR, TRAPEZOID

LANES = 16

_compiled = numba.njit(cache=True, error_model="numpy", fastmath={"nsz", "arcp", "contract", "reassoc"})
_inlined = numba.njit(error_model="numpy", inline="always")


@_inlined
def _interpolated(table: Array, first: int, last: int, x: float) -> float:
    """Along the straight lines through the rows `table[first:last + 1]`, and on beyond their ends."""
    while last - first > 1:
        middle = (first + last) >> 1
        first, last = (middle, last) if table[middle, 0] <= x else (first, middle)
    return table[first, 1] + table[first, 2] * (x - table[first, 0])


@_inlined
def _evaluate(term: int, links: Array, numbers: Array, table: Array, forms: Array, x: Array, out: Array) -> None:
    """Write a term's value for each lane to `out[term]`: the density of a trapezoid, and else the log density."""
    kind, first, second = links[term, 0], links[term, 1], links[term, 2]
    low, high = numbers[term, 0], numbers[term, 1]
    a, b, c, d = numbers[term, 2], numbers[term, 3], numbers[term, 4], numbers[term, 5]
    for lane in range(LANES):
        x[lane] = forms[first, lane]
    if second >= 0 and kind != PAIR:
        for lane in range(LANES):
            x[lane] /= forms[second, lane]
    if kind == TRAPEZOID:
        for lane in range(LANES):
            height = min(1.0, (x[lane] - a) * b, (c - x[lane]) * d)
            out[term, lane] = height if (x[lane] > low) & (x[lane] < high) else 0.0
        return
    if kind == GAUSSIAN:
        for lane in range(LANES):
            pull = (x[lane] - a) * (b if x[lane] < a else c)
            out[term, lane] = -0.5 * pull * pull
    elif kind == LOGARITHMIC:
        for lane in range(LANES):
            logarithm = math.log(abs(x[lane] - a))
            out[term, lane] = logarithm * (b + c * logarithm) + d * (x[lane] - a)
    else:
        for lane in range(LANES):
            out[term, lane] = _interpolated(table, links[term, 3], links[term, 4], x[lane])
            if kind == PAIR:
                out[term, lane] *= a * _interpolated(table, links[term, 5], links[term, 6], forms[second, lane])
    for lane in range(LANES):
        out[term, lane] = out[term, lane] if (x[lane] > low) & (x[lane] < high) else -math.inf


@_compiled
def sweep(
    terms: tuple[Array, Array, Array],
    moves: tuple[Array, Array, Array],
    touched: tuple[Array, Array],
    forms: Array,
    signs: Array,
    lengths: Array,
    rng: Any,
    out: Array,
    accepted: Array,
) -> None:
    """Sweep `lengths[step, sweep, direction]` over `forms[form, lane]`, in place, and record them after each step.

    `moves` holds the directions as sparse rows (starts, forms, factors), and `touched` the terms that each changes.
    A chain keeps the sign of a direction, `signs[direction, lane]`, until a move fails (Gustafson 1998).
    """
    links, numbers, table = terms
    move_starts, move_forms, move_factors = moves
    term_starts, term_numbers = touched
    values, trials = np.empty((len(links), LANES)), np.empty((len(links), LANES))
    moved, x = forms.copy(), np.empty(LANES)
    shift, ratio, log_ratio = np.empty(LANES), np.empty(LANES), np.empty(LANES)
    for term in range(len(links)):
        _evaluate(term, links, numbers, table, forms, x, values)
    for step in range(lengths.shape[0]):
        for turn in range(lengths.shape[1]):
            for direction in range(lengths.shape[2]):
                for lane in range(LANES):
                    shift[lane] = signs[direction, lane] * lengths[step, turn, direction]
                    ratio[lane], log_ratio[lane] = 1.0, 0.0
                for entry in range(move_starts[direction], move_starts[direction + 1]):
                    form, factor = move_forms[entry], move_factors[entry]
                    for lane in range(LANES):
                        moved[form, lane] += factor * shift[lane]
                for entry in range(term_starts[direction], term_starts[direction + 1]):
                    term = term_numbers[entry]
                    _evaluate(term, links, numbers, table, moved, x, trials)
                    if links[term, 0] == TRAPEZOID:
                        for lane in range(LANES):
                            ratio[lane] *= trials[term, lane] / values[term, lane]
                    else:
                        for lane in range(LANES):
                            log_ratio[lane] += trials[term, lane] - values[term, lane]
                for lane in range(LANES):
                    ratio[lane] = rng.random() < ratio[lane] * math.exp(min(log_ratio[lane], 700.0))
                for lane in range(LANES):
                    signs[direction, lane] *= 2.0 * ratio[lane] - 1.0
                    accepted[direction, lane] += ratio[lane]
                for entry in range(move_starts[direction], move_starts[direction + 1]):
                    form = move_forms[entry]
                    for lane in range(LANES):
                        forms[form, lane] = moved[form, lane] = moved[form, lane] if ratio[lane] else forms[form, lane]
                for entry in range(term_starts[direction], term_starts[direction + 1]):
                    term = term_numbers[entry]
                    for lane in range(LANES):
                        values[term, lane] = trials[term, lane] if ratio[lane] else values[term, lane]
        for form in range(out.shape[1]):
            for lane in range(LANES):
                out[step, form, lane] = forms[form, lane]
