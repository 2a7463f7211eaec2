"""The syntax tree of a function or a lambda."""

import ast
import copy
import functools
import linecache
from types import FunctionType

from batpy.evaluation.method import Unsupported


def node_of(function: FunctionType) -> ast.FunctionDef | ast.Lambda:
    """A fresh copy of the syntax of `function`."""
    code = function.__code__
    tree = _parse("".join(linecache.getlines(code.co_filename, function.__globals__)))
    places = [(line, column) for line, _, column, end in code.co_positions() if line and column is not None and end]
    candidates = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.Lambda)
        and getattr(node, "name", "<lambda>") == code.co_name
        and min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]) == code.co_firstlineno
        and (isinstance(node, ast.FunctionDef) or not places or _contains(node, places[-1]))
    ]
    if not candidates:
        raise Unsupported(f"the source of {function.__qualname__} cannot be found")
    return copy.deepcopy(candidates[-1])


def definition_of(function: FunctionType) -> ast.FunctionDef:
    """A `def` with the body of `function`, and no arguments yet."""
    node = node_of(function)
    if node.args.vararg or node.args.kwarg:
        raise Unsupported(f"{function.__qualname__} takes *args or **kwargs")
    definition = ast.parse("def function(): pass").body[0]
    assert isinstance(definition, ast.FunctionDef)
    definition.body = [ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body
    return definition


@functools.lru_cache(maxsize=16)
def _parse(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except SyntaxError:
        raise Unsupported("its source file cannot be parsed") from None


def _contains(node: ast.expr, place: tuple[int, int]) -> bool:
    return (node.lineno, node.col_offset) <= place <= (node.end_lineno or 0, node.end_col_offset or 0)
