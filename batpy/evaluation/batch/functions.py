"""The NumPy and SciPy functions that work on a `Batch`, besides all elementwise ufuncs."""

import functools
import string
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from scipy import special

from batpy.core.arrays import Array
from batpy.evaluation.batch.array import FUNCTIONS, Batch, elementwise, holds_batch, lift, reduction, result_of
from batpy.evaluation.method import Unsupported

_PRODUCT_COST = 0.05e-9  # seconds for one multiply-add in BLAS


def _implements(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(implementation: Callable[..., Any]) -> Callable[..., Any]:
        FUNCTIONS.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def _along_axis(function: Callable[..., Any], default: int | None, values: Any, *arguments: Any, **options: Any) -> Any:
    """Apply a function that works along one axis. An axis of None flattens first."""
    if arguments and function is not np.diff:
        options["axis"], arguments = arguments[0], arguments[1:]
    axis = options.pop("axis", default)
    batch = lift(values) if axis is not None else lift(values).reshape(-1)
    axis = normalize_axis_index(axis or 0, batch.ndim)
    return result_of(function(batch.data, *arguments, axis=axis, **options), [batch])


_function: Any
for _function in (np.sum, np.prod, np.mean, np.std, np.var, np.max, np.min, np.amax, np.amin, np.any, np.all):
    FUNCTIONS[_function] = functools.partial(reduction, _function)
for _function in (np.nansum, np.count_nonzero, np.median, np.ptp):
    FUNCTIONS[_function] = functools.partial(reduction, _function)
for _function in (np.cumsum, np.cumprod, np.argmax, np.argmin):
    FUNCTIONS[_function] = functools.partial(_along_axis, _function, None)
for _function in (np.sort, np.diff, np.flip):
    FUNCTIONS[_function] = functools.partial(_along_axis, _function, -1)
for _function in (np.where, np.sinc, np.i0, np.angle, np.isclose):
    FUNCTIONS[_function] = functools.partial(elementwise, _function)
FUNCTIONS[np.shape], FUNCTIONS[np.ndim] = (lambda a: lift(a).shape), (lambda a: lift(a).ndim)
FUNCTIONS[np.size] = lambda a, axis=None: lift(a).size if axis is None else lift(a).shape[axis]
FUNCTIONS[np.real], FUNCTIONS[np.imag] = (lambda a: a.real), (lambda a: a.imag)
FUNCTIONS[np.copy] = lambda a: Batch(a.data.copy(), a.trace)
FUNCTIONS[np.ravel] = lambda a: a.reshape(-1)
FUNCTIONS[np.atleast_1d] = lambda a: a if a.ndim else a.reshape(1)
FUNCTIONS[np.atleast_2d] = lambda a: a if a.ndim > 1 else a.reshape(1, -1)
FUNCTIONS[np.round] = lambda a, decimals=0: Batch(a.data.round(decimals), a.trace)
FUNCTIONS[np.nan_to_num] = lambda a, **options: Batch(np.nan_to_num(a.data, **options), a.trace)
FUNCTIONS[np.outer] = lambda a, b: lift(a).reshape(-1, 1) * lift(b).reshape(-1)
FUNCTIONS[np.append] = lambda a, b: _concatenate([lift(a).reshape(-1), lift(b).reshape(-1)])
FUNCTIONS[np.zeros_like] = lambda a, dtype=None: _full_like(a, 0, dtype)
FUNCTIONS[np.ones_like] = lambda a, dtype=None: _full_like(a, 1, dtype)
FUNCTIONS[np.empty_like] = FUNCTIONS[np.zeros_like]
FUNCTIONS[np.trace] = lambda a: np.sum(_diagonal(a))
FUNCTIONS[np.take] = lambda a, indices: a.reshape(-1)[indices]


@_implements(np.full_like)
def _full_like(like: Any, fill_value: Any, dtype: Any = None) -> Batch:
    filled = Batch(np.empty((*np.shape(like), 1), dtype or lift(like).dtype), None)
    filled[...] = fill_value
    return filled


@_implements(np.clip)
def _clip(values: Any, a_min: Any = None, a_max: Any = None, **limits: Any) -> Any:
    low, high = limits.pop("min", a_min), limits.pop("max", a_max)
    if limits:
        raise Unsupported("it uses clip with options that are not supported")
    values = values if low is None else np.maximum(values, low)
    return values if high is None else np.minimum(values, high)


@_implements(special.xlogy)
def _xlogy(factor: Any, values: Any) -> Any:
    if holds_batch(factor):
        return elementwise(special.xlogy, factor, values)
    return factor * np.log(_unless_zero(factor, values, 1.0))  # NumPy's logarithm is several times faster


@_implements(special.xlog1py)
def _xlog1py(factor: Any, values: Any) -> Any:
    if holds_batch(factor):
        return elementwise(special.xlog1py, factor, values)
    return factor * np.log1p(_unless_zero(factor, values, 0.0))


def _unless_zero(factor: Any, values: Any, neutral: float) -> Any:
    zero = np.equal(factor, 0)
    return values * ~zero + neutral * zero if zero.any() else values


@_implements(special.logsumexp)
def _logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    terms = lift(a)
    top = reduction(np.max, terms, axis, keepdims=True)
    top = Batch(np.where(np.isfinite(top.data), top.data, 0.0), top.trace)
    scaled = np.exp(terms - top) if b is None else b * np.exp(terms - top)
    total = np.log(reduction(np.sum, scaled, axis, keepdims=keepdims))
    return total + top.reshape(total.shape)


@_implements(np.reshape)
def _reshape(values: Batch, shape: Any) -> Batch:
    return Batch(values.data.reshape(*np.atleast_1d(shape).astype(int), values.data.shape[-1]), values.trace)


@_implements(np.transpose)
def _transpose(values: Batch, axes: Any = None) -> Batch:
    order = range(values.ndim)[::-1] if axes is None else [axis % values.ndim for axis in axes]
    return Batch(values.data.transpose(*order, values.ndim), values.trace)


@_implements(np.swapaxes)
def _swapaxes(values: Batch, first: int, second: int) -> Batch:
    return Batch(values.data.swapaxes(first % values.ndim, second % values.ndim), values.trace)


@_implements(np.squeeze)
def _squeeze(values: Batch, axis: Any = None) -> Any:
    return values.reshape(np.squeeze(values.data[..., 0], axis).shape)


@_implements(np.expand_dims)
def _expand_dims(values: Batch, axis: Any) -> Any:
    return values.reshape(np.expand_dims(values.data[..., 0], axis).shape)


@_implements(np.broadcast_to)
def _broadcast_to(values: Batch, shape: Any) -> Batch:
    return Batch(np.broadcast_to(values.data, (*np.atleast_1d(shape), values.data.shape[-1])), values.trace)


@_implements(np.concatenate)
def _concatenate(parts: Any, axis: int = 0) -> Batch:
    batches = [lift(part) for part in parts]
    count = max(batch.data.shape[-1] for batch in batches)
    filled = [np.broadcast_to(batch.data, (*batch.shape, count)) for batch in batches]
    return result_of(np.concatenate(filled, normalize_axis_index(axis, batches[0].ndim)), batches)


@_implements(np.stack)
def _stack(parts: Any, axis: int = 0) -> Batch:
    stacked = lift(list(parts))
    return Batch(np.moveaxis(stacked.data, 0, normalize_axis_index(axis, stacked.ndim)), stacked.trace)


FUNCTIONS[np.hstack] = lambda parts: _concatenate([np.atleast_1d(p) for p in parts], int(np.ndim(parts[0]) > 1))
FUNCTIONS[np.vstack] = lambda parts: _concatenate([np.atleast_2d(part) for part in parts])
FUNCTIONS[np.column_stack] = lambda parts: _concatenate([lift(p).reshape(len(p), -1) for p in parts], 1)


@_implements(np.diagonal)
def _diagonal(matrix: Batch) -> Batch:
    index = np.arange(min(matrix.shape))
    return matrix[index, index]


@_implements(np.diag)
def _diag(values: Batch) -> Any:
    return _diagonal(values) if values.ndim == 2 else np.where(np.eye(len(values), dtype=bool), values, 0.0)


@_implements(np.einsum)
def _einsum(subscripts: str, *operands: Any, optimize: Any = None) -> Batch:
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    if not arrow:
        once = sorted(letter for letter in inputs if letter.isalpha() and inputs.count(letter) == 1)
        output = "..." * ("..." in inputs) + "".join(once)
    spare = next(letter for letter in string.ascii_letters if letter not in subscripts)
    batches = [lift(value) for value in operands]
    terms = ",".join(term + spare for term in inputs.split(","))
    data = np.einsum(f"{terms}->{output}{spare}", *(batch.data for batch in batches), optimize=len(batches) > 2)
    return result_of(data, batches, elements=max(batch.size for batch in batches))


@_implements(np.matmul)
def _matmul(first: Any, second: Any) -> Batch:
    a, b = lift(first), lift(second)
    if b.trace is None and b.ndim <= 2 and a.ndim:
        return result_of(b.data[..., 0].T @ a.data, [a], _PRODUCT_COST, b.size * a.size // a.shape[-1])
    if a.trace is None and b.ndim == 1:
        return result_of(a.data[..., 0] @ b.data, [b], _PRODUCT_COST, a.size)
    left, right = ("j", "") if a.ndim == 1 else ("...ij", "i"), ("j", "") if b.ndim == 1 else ("...jk", "k")
    return _einsum(f"{left[0]},{right[0]}->...{left[1]}{right[1]}", a, b)


@_implements(np.dot)
def _dot(first: Any, second: Any) -> Any:
    dimensions = lift(first).ndim, lift(second).ndim
    if max(dimensions) > 2:
        raise Unsupported("it uses dot on arrays of more than two axes")
    return _matmul(first, second) if min(dimensions) else np.multiply(first, second)


@_implements(np.inner)
def _inner(first: Any, second: Any) -> Any:
    return _dot(first, lift(second).T)


@_implements(np.polyval)
def _polyval(coefficients: Any, x: Any) -> Any:
    return functools.reduce(lambda total, coefficient: total * x + coefficient, coefficients, np.zeros(np.shape(x)))


@_implements(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    if not holds_batch(fp):
        return elementwise(lambda values: np.interp(values, xp, fp, left, right), x)
    if left is not None or right is not None:
        raise Unsupported("it uses interp with options that are not supported")
    position = np.interp(np.asarray(x), xp, np.arange(len(xp)))
    index = np.minimum(position.astype(int), len(xp) - 2)
    return lift(fp)[index] * (index + 1 - position) + lift(fp)[index + 1] * (position - index)


@_implements(np.searchsorted)
def _searchsorted(edges: Any, values: Any, side: Any = "left") -> Batch:
    return elementwise(lambda data: np.searchsorted(np.asarray(edges), data, side), values)


@_implements(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0) -> Any:
    return np.sum(0.5 * (y[..., 1:] + y[..., :-1]) * (dx if x is None else np.diff(x)), axis=-1)


@_implements(np.linalg.norm)
def _norm(values: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return np.sqrt(np.sum(np.abs(values) ** 2, axis=axis, keepdims=keepdims))


def _on_matrices(function: Callable[..., Array], *matrices: Any) -> Batch:
    """Apply one of `numpy.linalg`'s functions, which want the batch axis first."""
    batches = [lift(matrix) for matrix in matrices]
    if any(batch.ndim != 2 for batch in batches):
        raise Unsupported("it uses linear algebra on stacks of matrices")
    data = np.moveaxis(function(*(np.moveaxis(batch.data, -1, 0) for batch in batches)), 0, -1)
    return result_of(data, batches, 2e-9, 100 + batches[0].size * len(batches[0]) // 8)


for _function in (np.linalg.inv, np.linalg.det, np.linalg.cholesky):
    FUNCTIONS[_function] = functools.partial(_on_matrices, _function)
FUNCTIONS[np.linalg.slogdet] = lambda a: tuple(_on_matrices(lambda m: np.stack(np.linalg.slogdet(m), axis=1), a))


@_implements(np.linalg.solve)
def _solve(matrix: Any, values: Any) -> Any:
    if not holds_batch(matrix):
        return _matmul(np.linalg.inv(matrix), values)
    return _on_matrices(np.linalg.solve, matrix, lift(values).reshape(len(values), -1)).reshape(np.shape(values))
