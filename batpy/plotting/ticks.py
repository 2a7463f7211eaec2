"""Ticks that each show their whole value, and are few enough not to touch.

matplotlib would move a common factor or offset into a corner, where it runs into labels and neighbouring panels.
"""

import functools
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import Formatter, MaxNLocator

from batpy.core.arrays import Array
from batpy.core.formatting import rounded

_STEPS = (1, 2, 5, 10)
_MOST_BINS = 8
_DIGIT_WIDTH = 0.64  # in units of the font size


def whole_ticks(axis: Axis) -> None:
    """Give a linear `axis` these ticks."""
    if axis.get_scale() == "linear":
        axis.set_major_locator(_Spaced(steps=_STEPS))
        axis.set_major_formatter(_Whole())


def round_values(low: float, high: float, bins: int) -> Array:
    """Round numbers between `low` and `high`: at least two, and about `bins` at the most."""
    values = np.asarray(MaxNLocator(bins, steps=_STEPS).tick_values(low, high))
    slack = 1e-9 * (high - low)
    return values[(values >= low - slack) & (values <= high + slack)]


def tick_texts(values: Sequence[float] | Array) -> list[str]:
    """Evenly spaced `values` with the digits that tell them apart, such as `3.1e-20`."""
    step = float(np.min(np.abs(np.diff(values)))) if len(values) > 1 else 0.0
    texts = rounded(list(values), 1.01 * step, 1)
    return ["0" if float(text) == 0 and "e" in text else text for text in texts]


def typeset(text: str) -> str:
    """Text with real minus signs and powers of ten in its numbers."""
    text = re.sub(r"(?<=\d)e\+?(-?)0*(\d+)", r"$\\mathdefault{{\\times}10^{\1\2}}$", text)
    return re.sub(r"(?<!\{)-(?=\d)", Formatter.fix_minus("-"), text)


def _text_width(texts: Sequence[str]) -> float:
    """The width of the widest of some `tick_texts` once they are typeset, in units of the font size."""
    return _DIGIT_WIDTH * max((len(text) + 1.5 * ("e" in text) for text in texts), default=0)


class _Spaced(MaxNLocator):
    def __call__(self) -> Any:
        axis: Any = self.axis
        low, high = sorted(axis.get_view_interval())
        style = axis.majorTicks[0].label1
        box, sideways = axis.axes.bbox, axis.axis_name == "x"
        room = (box.width if sideways else box.height) * 72 / axis.figure.dpi / style.get_size()
        return np.array(_spaced_values(low, high, math.floor(room), sideways and not style.get_rotation()))


@functools.lru_cache(maxsize=1024)  # matplotlib asks dozens of times for one drawing
def _spaced_values(low: float, high: float, room: int, side_by_side: bool) -> tuple[float, ...]:
    for bins in range(_MOST_BINS, 0, -1):
        values = round_values(low, high, bins)
        needed = _text_width(tick_texts(values)) + 1.2 if side_by_side else 2.2
        if len(values) < 2 or room * (values[1] - values[0]) / (high - low) >= needed:
            return tuple(values)
    skip = math.ceil(needed * (high - low) / (max(room, 1) * (values[1] - values[0])))
    return tuple(values[(len(values) - 1) % skip // 2 :: skip] if skip < len(values) else values[[0, -1]])


class _Whole(Formatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:.10g}"

    def format_ticks(self, values: Any) -> list[str]:
        return [typeset(text) for text in tick_texts(values)]
