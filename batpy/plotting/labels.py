"""Users' text as matplotlib can draw it. Names stay plain text; labels and units may hold `$...$` formulas."""

import functools
import re
import textwrap

import matplotlib
from matplotlib.mathtext import MathTextParser

from batpy.core.variables import Variable

_MOST_LINES = 4
_LONGEST_FORMULA = 400
_TEX_SPECIALS = re.compile(r"[\\{}$&#^_%~<>|]")


def plain(text: str, width: int | None = None, lines: int = _MOST_LINES) -> str:
    """`text` to be shown letter for letter, in `lines` lines of at most `width` characters."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    if width is not None and len(text) > width:
        text = "\n".join(_lines(text, width, lines))
    if matplotlib.rcParams["text.usetex"]:
        return _TEX_SPECIALS.sub(lambda match: rf"{{\ttfamily\char{ord(match[0])}}}", text)
    return text.replace("$", r"\$")


def label(text: str, width: int | None = None, lines: int = _MOST_LINES) -> str:
    """`text` with its formulas. Without any, or with one that matplotlib cannot set, it is shown as `plain`."""
    has_formula = text.count("$") >= 2 and (matplotlib.rcParams["text.usetex"] or _can_be_set(text))
    return text if has_formula else plain(text, width, lines)


def symbol(variable: Variable, width: int | None = None, lines: int = _MOST_LINES) -> str:
    """A variable's label, or else its name."""
    return label(variable.label, width, lines) if variable.label else plain(variable.name, width, lines)


def title(variable: Variable, width: int | None = None) -> str:
    """A variable's `symbol` with its unit, for an axis."""
    text = symbol(variable, width)
    if not variable.unit:
        return text
    full = width is not None and "$" not in variable.title and len(text.split("\n")[-1] + variable.unit) + 3 > width
    return text + ("\n" if full else " ") + f"[{label(variable.unit, width)}]"


def _lines(text: str, width: int, most: int) -> list[str]:
    """Breaks at spaces and underscores. Too long a text loses its middle, as names often differ in their ends."""
    words = re.findall(r"[^ _]*[ _]|[^ _]+", text)
    lines = [""]
    for piece in (part for word in words for part in textwrap.wrap(word, width, drop_whitespace=False)):
        if len(lines[-1] + piece.rstrip()) > width:
            lines.append("")
        lines[-1] += piece
    if len(lines) > most:
        rest, half = "".join(lines[most - 1 :]), (width - 1) // 2
        lines[most - 1 :] = [rest if len(rest) <= width else f"{rest[:half]}…{rest[-half:]}"]
    return [line.strip() for line in lines]


@functools.lru_cache(maxsize=1024)
def _can_be_set(text: str) -> bool:
    if len(text) > _LONGEST_FORMULA:
        return False
    try:
        MathTextParser("path").parse(text)
    except (ValueError, RecursionError):
        return False
    return True
