"""Telling whether a call may hide slow work: in a C library, in another process, or by waiting."""

import sys
from collections.abc import Callable
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from batpy.evaluation.user_code import is_library

_FAMILIAR = frozenset("batpy numpy scipy pandas".split())
_WAYS_OUT = frozenset("time ctypes subprocess socket select posix nt multiprocessing sqlite3 io".split())


def runs_foreign_code(call: Callable[[], Any]) -> bool:
    """Whether `call()` reaches anything but the user's Python, NumPy, SciPy, pandas and plain arithmetic.

    Calls through ctypes, Cython or cppyy raise no event, so the objects that the user's functions name count too.
    """
    found, seen = False, set[CodeType]()

    def note(frame: FrameType, event: str, argument: Any) -> None:
        nonlocal found
        if found or is_library(_package(frame.f_globals.get("__name__"))):
            return
        if event == "c_call":
            found = _is_foreign(argument)
        elif event == "call" and frame.f_code not in seen:
            seen.add(frame.f_code)
            found = any(map(_is_foreign, _named_objects(frame)))

    profiler: Any = sys.getprofile()
    sys.setprofile(note)
    try:
        call()
    finally:
        if hasattr(profiler, "enable"):  # cProfile's
            profiler.enable()
        else:
            sys.setprofile(profiler)
    return found


def _named_objects(frame: FrameType) -> list[Any]:
    """The frame's arguments, and the globals and the arguments' attributes that its code names."""
    arguments = list(frame.f_locals.values())
    scopes = [frame.f_globals, *(getattr(argument, "__dict__", {}) for argument in arguments)]
    return arguments + [scope[name] for scope in scopes for name in frame.f_code.co_names if name in scope]


def _is_foreign(value: Any) -> bool:
    if isinstance(value, ModuleType):
        origin = value.__name__
    elif callable(value) or _package(type(value).__module__) in ("ctypes", "cppyy"):
        named = isinstance(value, FunctionType | BuiltinFunctionType | type)
        origin = (named and value.__module__) or type(value).__module__
    else:
        return False
    package = _package(origin)
    if package in sys.stdlib_module_names:
        return package.lstrip("_") in _WAYS_OUT
    compiled = str(getattr(sys.modules.get(package), "__file__", "")).endswith((".so", ".pyd"))
    return package not in _FAMILIAR and (compiled or package == "cppyy" or is_library(package))


def _package(module: Any) -> str:
    return str(module or "__main__").partition(".")[0]
