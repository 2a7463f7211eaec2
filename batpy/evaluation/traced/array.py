"""`Traced`: the `data` of a `Batch` while JAX watches, which passes each NumPy call on to `jax.numpy`.

Every operation also runs in NumPy at one example point. So shapes, types and index errors are NumPy's, and an `if`
has a branch to take. The branch is remembered as a guard, which points on another branch fail.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import special

from batpy.core.arrays import Array
from batpy.evaluation.method import Unsupported

_LARGE_MATRIX = 4096  # elements
_METHODS = frozenset("all any max min mean prod round squeeze sum swapaxes take repeat".split())
_REDUCTIONS: dict[Any, Any] = {np.add: np.sum, np.multiply: np.prod, np.maximum: np.max, np.minimum: np.min}
_TWINS: dict[Any, Callable[..., Any]] = {
    special.gammaln: jax.scipy.special.gammaln,
    special.psi: jax.scipy.special.digamma,
    special.voigt_profile: lambda x, sigma, gamma: (
        jax.scipy.special.wofz((x + 1j * gamma) / (sigma * np.sqrt(2))).real / (sigma * np.sqrt(2 * np.pi))
    ),
    special.log_expit: jax.nn.log_sigmoid,
    np.einsum: lambda *arguments, optimize=None: jnp.einsum(*arguments),
    np.linalg.slogdet: lambda matrix: tuple(jnp.linalg.slogdet(matrix)),
}


@dataclass
class Recording:
    """What one traced call assumed, and whether it multiplied by a large matrix."""

    guards: list[Any] = field(default_factory=list)
    large_products: bool = False


class Traced(NDArrayOperatorsMixin):
    """A JAX value, and the NumPy `example` of it. A view has its `base` and its key there in place of a value."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, example: Any, value: Any, recording: Recording, base: "Traced | None" = None) -> None:
        self.example, self._value, self.recording, self._base = np.asarray(example), value, recording, base

    @property
    def value(self) -> Any:
        return self._value if self._base is None else self._base.value[self._value]

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "ndim", "size", "dtype"):
            return getattr(self.example, name)
        if name in ("real", "imag"):
            return self._apply(getattr(np, name), self)
        if name in _METHODS:
            return lambda *arguments, **options: self._apply(getattr(np, name), self, *arguments, **options)
        raise AttributeError(name)

    @property
    def T(self) -> Any:
        return self._apply(np.transpose, self)

    def transpose(self, *axes: int) -> Any:
        return self._apply(np.transpose, self, axes)

    def reshape(self, *shape: Any) -> "Traced":
        example = self.example.reshape(*shape).copy()
        return Traced(example, self.value.reshape(example.shape), self.recording)

    def astype(self, dtype: Any) -> "Traced":
        example = self.example.astype(dtype)
        return Traced(example, self.value.astype(example.dtype), self.recording)

    def copy(self) -> "Traced":
        return self.astype(self.dtype)

    def __len__(self) -> int:
        return len(self.example)

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        if self.dtype.kind not in "biu":
            raise Unsupported("it passes parameters to a function that JAX does not have")
        self.recording.guards.append(jnp.all(self.value == self.example))
        return np.array(self.example, dtype)

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __int__(self) -> int:
        return int(np.asarray(self))

    def __float__(self) -> float:
        return float(np.asarray(self))

    def __getitem__(self, key: Any) -> "Traced":
        key = _definite(key)
        example = self.example[key]
        if isinstance(example, np.ndarray) and np.may_share_memory(example, self.example):
            return Traced(example, key, self.recording, self)
        return Traced(example, self.value[key], self.recording)

    def __setitem__(self, key: Any, new: Any) -> None:
        key = _definite(key)
        self.example[key] = _example(new)
        self._assign(self.value.at[key].set(jnp.asarray(_value(new), self.dtype)))

    def _assign(self, value: Any) -> None:
        if self._base is None:
            self._value = value
        else:
            self._base._assign(self._base.value.at[self._value].set(value))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
        if method != "__call__" and not (method == "reduce" and ufunc in _REDUCTIONS):
            raise Unsupported(f"JAX does not have {ufunc.__name__}.{method}")
        result = self._apply(ufunc if method == "__call__" else _REDUCTIONS[ufunc], *inputs, **options)
        if out is None or not isinstance(out[0], Traced):
            return result
        out[0][...] = result
        return out[0]

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function in (np.shape, np.ndim, np.size):
            return function(*_example(arguments), **options)
        return self._apply(function, *arguments, **options)

    def _apply(self, function: Any, *arguments: Any, **options: Any) -> Any:
        examples = function(*_example(arguments), **_example(options))
        if _leaves_last_axis(function, arguments, options):
            # XLA's loops run along the last axis, and are 40 times slower where that holds the one point.
            inner = [value[..., 0] if np.ndim(value) else value for value in _value(arguments)]
            values = _twin(function)(*inner, **options)[..., None]
        else:
            values = _twin(function)(*_value(arguments), **_value(options))
        if function in (np.matmul, np.einsum):
            self.recording.large_products |= max(map(np.size, arguments)) >= _LARGE_MATRIX
        if not isinstance(examples, tuple | list):
            return self._result(examples, values)
        return [self._result(example, value) for example, value in zip(examples, values, strict=True)]

    def _result(self, example: Any, value: Any) -> "Traced":
        return Traced(np.array(example), jnp.asarray(value, example.dtype), self.recording)


def _leaves_last_axis(function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> bool:
    """Whether all arrays end in an axis of length 1, which this elementwise function or reduction passes through."""
    shapes = [np.shape(argument) for argument in _example(arguments)]
    if {shape[-1] for shape in shapes if shape} != {1}:
        return False
    if function in _REDUCTIONS.values() or function is np.mean:
        axes = options.get("axis")
        return isinstance(axes, tuple) and all(0 <= axis < len(shapes[0]) - 1 for axis in axes)
    return function is np.where or (isinstance(function, np.ufunc) and function.signature is None)


def _twin(function: Any) -> Callable[..., Any]:
    """JAX's version of a NumPy or SciPy function."""
    if function in _TWINS:
        return _TWINS[function]
    name = function.__name__
    for original, twin in ((np, jnp), (np.linalg, jnp.linalg), (special, jax.scipy.special)):
        if getattr(original, name, None) is function and hasattr(twin, name):
            return getattr(twin, name)
    raise Unsupported(f"JAX does not have {name}")


def _example(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.example if isinstance(leaf, Traced) else leaf, tree)


def _value(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.value if isinstance(leaf, Traced) else leaf, tree)


def _definite(key: Any) -> tuple[Any, ...]:
    parts = key if isinstance(key, tuple) else (key,)
    basic = int | slice | np.integer | type(...) | None
    return tuple(part if isinstance(part, basic) else np.asarray(part) for part in parts)
