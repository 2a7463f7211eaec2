"""The compiled loop. Its innermost loops run over the chains, so that the processor's vector units do the work."""

import math
from typing import Any

import numba
import numpy as np

from batpy.core.arrays import Array
from batpy.reconciliation.sampling.sweeps.terms import GAUSSIAN, LOGARITHMIC, PAIR, TRAPEZOID

_FLAGS = {"nsz", "arcp", "contract"}
# Counting references to the arrays would cost more than the arithmetic, so nothing in here allocates.
_compiled = numba.njit(cache=True, error_model="numpy", fastmath=_FLAGS, _nrt=False)  # type: ignore[call-overload]
_inlined = numba.njit(error_model="numpy", fastmath=_FLAGS, inline="always")

_ROOT_OF_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))
_LOG_TWO = math.log(2)


@_inlined
def _log(x: float) -> float:
    """The logarithm of a positive number to 1e-13, by the series of artanh. Unlike the library's, it vectorises."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_OF_HALF) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    t = (mantissa - 1.0) / (mantissa + 1.0)
    s = t * t
    series = 2 + s * (2 / 3 + s * (2 / 5 + s * (2 / 7 + s * (2 / 9 + s * (2 / 11 + s * (2 / 13 + s * (2 / 15)))))))
    return exponent * _LOG_TWO + t * series


@_inlined
def _log_sum(one: float, other: float) -> float:
    """ln(exp(one) + exp(other)) to 1e-13, for a finite `other`, in a form that vectorises."""
    t = max(-abs(one - other), -40.0) / 128
    small = 1 + t * (1 + t / 2 * (1 + t / 3 * (1 + t / 4 * (1 + t / 5 * (1 + t / 6 * (1 + t / 7))))))
    for _ in range(7):
        small *= small
    return max(one, other) + _log(1 + small)


@_inlined
def _interpolated(table: Array, first: int, last: int, x: float) -> float:
    """Along the straight lines through the rows `table[first:last + 1]`, and on beyond their ends."""
    count = last - first
    while count > 1:
        half = count >> 1
        first += half * (table[first + half, 0] <= x)
        count -= half
    return table[first, 1] + table[first, 2] * (x - table[first, 0])


@_inlined
def _evaluate(term: int, terms: tuple[Array, Array, Array], x: Array, other: Array, out: Array) -> None:
    """A term's value for each chain: the density of a trapezoid, and else the log density."""
    links, numbers, table = terms
    kind, low, high = links[term, 0], numbers[term, 0], numbers[term, 1]
    a, b, c, d = numbers[term, 2], numbers[term, 3], numbers[term, 4], numbers[term, 5]
    if kind == TRAPEZOID:
        for chain in range(len(x)):
            height = min(1.0, (x[chain] - a) * b, (c - x[chain]) * d)
            out[chain] = height if (x[chain] > low) & (x[chain] < high) else 0.0
    elif kind == GAUSSIAN:
        for chain in range(len(x)):
            pull = (x[chain] - a) * (b if x[chain] < a else c)
            out[chain] = -0.5 * pull * pull if (x[chain] > low) & (x[chain] < high) else -math.inf
    elif kind == LOGARITHMIC:
        for chain in range(len(x)):
            logarithm = _log(abs(x[chain] - a))
            value = logarithm * (b + c * logarithm) + d * (x[chain] - a)
            out[chain] = value if (x[chain] > low) & (x[chain] < high) else -math.inf
    else:
        for chain in range(len(x)):
            value = _interpolated(table, links[term, 3], links[term, 4], x[chain])
            if kind == PAIR:
                value *= a * _interpolated(table, links[term, 5], links[term, 6], other[chain])
            out[chain] = value if (x[chain] > low) & (x[chain] < high) else -math.inf


@_inlined
def _add_gaussian(kind: int, numbers: Array, x: Array, out: Array) -> None:
    """Turn a term's values into the log of their sum with a Gaussian's, within the limits of that sum."""
    low, high, mean, inverse_width, log_height = numbers[0], numbers[1], numbers[2], numbers[3], numbers[4]
    if kind == TRAPEZOID:
        for chain in range(len(x)):
            out[chain] = _log(out[chain]) if out[chain] > 0 else -math.inf
    for chain in range(len(x)):
        pull = (x[chain] - mean) * inverse_width
        value = _log_sum(out[chain], log_height - 0.5 * pull * pull)
        out[chain] = value if (x[chain] > low) & (x[chain] < high) else -math.inf


@_inlined
def _try(term: int, terms: tuple[Array, Array, Array], forms: Array, factors: Array, work: Array, out: Array) -> None:
    """A term's values after its two forms have moved by `factors` times the shifts in `work[0]`."""
    shift, x, other = work[0], work[1], work[2]
    kind, first, second = terms[0][term, 0], terms[0][term, 1], terms[0][term, 2]
    form, factor = forms[first], factors[0]
    for chain in range(len(x)):
        x[chain] = form[chain] + factor * shift[chain]
    if second >= 0:
        for chain in range(len(x)):
            other[chain] = forms[second, chain] + factors[1] * shift[chain]
            x[chain] /= 1.0 if kind == PAIR else other[chain]
    _evaluate(term, terms, x, other, out)
    if terms[0][term, 7]:
        _add_gaussian(kind, terms[1][term, 6:], x, out)


@_compiled
def sweep(
    terms: tuple[Array, Array, Array],
    moves: tuple[Array, Array, Array],
    touched: tuple[Array, Array, Array],
    forms: Array,
    signs: Array,
    lengths: Array,
    rng: Any,
    work: Array,
    out: Array,
    accepted: Array,
) -> None:
    """Move `forms[form, chain]` by `lengths[step, sweep, direction]`, in place, and record them after each step.

    `moves` holds the directions as sparse rows (starts, forms, factors), and `touched` the terms that each changes,
    with the factors of both their forms. `work` has 5 rows and two for each term, and starts as zeros. A chain keeps
    the sign of a direction, `signs[direction, chain]`, until a move fails (Gustafson 1998).
    """
    kinds, chains = terms[0][:, 0], forms.shape[1]
    shift, ratio, log_ratio = work[0], work[3], work[4]
    values, trials = work[5 : 5 + len(kinds)], work[5 + len(kinds) :]
    for term in range(len(kinds)):
        _try(term, terms, forms, touched[2][0], work, values[term])
    for step in range(lengths.shape[0]):
        for turn in range(lengths.shape[1]):
            for direction in range(lengths.shape[2]):
                first, last, sign = touched[0][direction], touched[0][direction + 1], signs[direction]
                length = lengths[step, turn, direction]
                for chain in range(chains):
                    shift[chain], ratio[chain], log_ratio[chain] = sign[chain] * length, 1.0, 0.0
                for entry in range(first, last):
                    term = touched[1][entry]
                    new, old = trials[entry - first], values[term]
                    _try(term, terms, forms, touched[2][entry], work, new)
                    if kinds[term] == TRAPEZOID and not terms[0][term, 7]:
                        for chain in range(chains):
                            ratio[chain] *= new[chain] / old[chain]
                    else:
                        for chain in range(chains):
                            log_ratio[chain] += new[chain] - old[chain]
                for chain in range(chains):
                    work[1, chain] = rng.random()
                for chain in range(chains):
                    passed = (_log(ratio[chain]) + log_ratio[chain] > _log(work[1, chain])) & (ratio[chain] > 0)
                    shift[chain] = shift[chain] if passed else 0.0
                for chain in range(chains):
                    sign[chain] = sign[chain] if shift[chain] else -sign[chain]
                    accepted[direction, chain] += shift[chain] != 0
                for entry in range(moves[0][direction], moves[0][direction + 1]):
                    form, factor = forms[moves[1][entry]], moves[2][entry]
                    for chain in range(chains):
                        form[chain] += factor * shift[chain]
                for entry in range(first, last):
                    new, old = trials[entry - first], values[touched[1][entry]]
                    for chain in range(chains):
                        old[chain] = new[chain] if shift[chain] else old[chain]
        for row in range(out.shape[1]):
            for chain in range(chains):
                out[step, row, chain] = forms[row, chain]
