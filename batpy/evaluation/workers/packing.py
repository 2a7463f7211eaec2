"""Turning a task, with the model that it holds, into bytes that a worker without the user's files can load."""

import contextlib
import ctypes
import functools
import io
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle
import numpy as np

from batpy.core.errors import ModelError
from batpy.evaluation.user_code import is_library

_OWN_CLASSES: weakref.WeakSet[type] = weakref.WeakSet()


def pack(task: Any) -> bytes:
    """The task with the user's code and its current globals, or, if those cannot travel, with their names alone."""
    with contextlib.suppress(Exception), _user_modules_by_value():
        return dumps(task, own_classes=True)
    try:
        return dumps(task, own_classes=True)
    except Exception as error:
        raise ModelError(
            f"The model cannot be sent to workers: {error}. Keep open files, locks and connections out of its "
            "attributes: open them in a module that the workers can import, or leave them out in __getstate__."
        ) from error


def dumps(value: Any, own_classes: bool = False) -> bytes:
    """A pickle that may hold lambdas, classes from a notebook, and libraries loaded with ctypes.

    `own_classes` says that the classes in it were defined in this process, and did not come from another.
    """
    file = io.BytesIO()
    pickler = _Pickler(file)
    pickler.dump(value)
    if own_classes:
        _OWN_CLASSES.update(pickler.classes)
    return file.getvalue()


@contextlib.contextmanager
def _user_modules_by_value() -> Iterator[None]:
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [
        module
        for name, module in list(sys.modules.items())
        if name not in registered and not is_library(name.partition(".")[0]) and _is_source(module, name)
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _is_source(module: Any, name: str) -> bool:
    return type(module) is type(sys) and module.__name__ == name and str(vars(module).get("__file__")).endswith(".py")


class _Pickler(cloudpickle.Pickler):
    """Lets a worker open a C library again, with the signatures that the user declared."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.classes: list[type] = []  # those that travel by value

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ctypes.CDLL):
            return type(value), (value._name,), {k: v for k, v in vars(value).items() if not k.startswith("_")}
        if _is_c_function(value):
            return _c_function, (value._objects["0"]._name, value.__name__, value.argtypes, value.restype)
        if isinstance(value, type) and issubclass(value, ctypes._Pointer):
            return ctypes.POINTER, (value._type_,)
        if isinstance(value, type) and value.__name__.startswith("ndpointer"):
            return np.ctypeslib.ndpointer, tuple(getattr(value, f"_{k}_") for k in ("dtype", "ndim", "shape", "flags"))
        reduced = super().reducer_override(value)
        if isinstance(value, type) and isinstance(reduced, tuple) and len(reduced) == 6:
            self.classes.append(value)
            return *reduced[:5], functools.partial(_fill_unless_own, reduced[5])
        return reduced


def _fill_unless_own(fill: Callable[[type, Any], Any], kind: type, state: Any) -> None:
    """Loaded where it came from, as on a thread, a class would get copies of its methods with frozen globals."""
    if kind not in _OWN_CLASSES:
        fill(kind, state)


def _is_c_function(value: Any) -> bool:
    return isinstance(value, ctypes._CFuncPtr) and hasattr(value, "__name__")  # type: ignore[attr-defined]


def _c_function(library: str, name: str, argtypes: Any, restype: Any) -> Any:
    function = ctypes.CDLL(library)[name]
    function.restype = restype
    if argtypes is not None:
        function.argtypes = argtypes
    return function
