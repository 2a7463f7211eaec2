"""Figures, axes and legends. Sizes follow the font size, so that layouts hold under any style."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubplotParams
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend

from batpy.core.errors import ModelError
from batpy.core.variables import Variable
from batpy.plotting import labels
from batpy.plotting.ticks import whole_ticks

LETTER_WIDTH = 0.62  # in units of the font size
_LEGEND_STYLE: dict[str, Any] = {"fontsize": "small", "frameon": False, "columnspacing": 1.2, "handlelength": 1.6}

Entries = Sequence[tuple[Any, str]]
"""What a legend lists: artists, each with its text."""


def font_size() -> float:
    """The size of the current style's axis or tick labels, whichever is larger, in inches."""
    sizes = (matplotlib.rcParams[key] for key in ("font.size", "axes.labelsize", "xtick.labelsize"))
    return max(FontProperties(size=size).get_size_in_points() for size in sizes) / 72


def scaled(points: float) -> float:
    """A line width or a marker size that suits a 10-point font, for the current one."""
    return points * 7.2 * font_size()


def ink() -> Any:
    """The current style's colour for text and plain lines."""
    return matplotlib.rcParams["text.color"]


def new_figure(width: float, height: float, layout: str = "constrained") -> Figure:
    """A figure whose size is given in units of the font size."""
    # Labels and legends are fitted to the axes before the layout runs, so these start near their final size.
    margins = SubplotParams(min(5 / width, 0.3), min(4 / height, 0.3), 1 - 1 / width, 1 - 1 / height)
    return pyplot.figure(figsize=(width * font_size(), height * font_size()), layout=layout, subplotpars=margins)


def one_axes(ax: Axes | None, size: tuple[float, float] = (42, 31)) -> Axes:
    """`ax`, or else the axes of a new figure of `size` font sizes."""
    if ax is None:
        return new_figure(*size).add_subplot()
    if not isinstance(ax, Axes):
        raise ModelError(f"ax must be one matplotlib Axes, but got {type(ax).__name__}.")
    return ax


def panels(ax: Any, count: int, size: tuple[float, float] = (22, 17), columns: int | None = None) -> list[Axes]:
    """`count` axes: those of `ax`, or else a grid in a new figure, each of `size` font sizes."""
    if ax is not None:
        given = list(np.ravel(ax))
        if len(given) < count or not all(isinstance(each, Axes) for each in given):
            raise ModelError(f"This plot has {count} panels, so ax must hold as many matplotlib Axes.")
        return given[:count]
    columns = columns or (count if count <= 3 else math.ceil(math.sqrt(count)))
    rows = math.ceil(count / columns)
    figure = new_figure(max(columns * size[0], 36), max(rows * size[1], 22 if count == 1 else 0) + 2)
    grid = figure.add_gridspec(rows, columns, hspace=0.08)
    return [figure.add_subplot(grid[index]) for index in range(count)]


def figure_of(drawn: Any) -> Figure:
    """The whole figure of what a plot function returned: a figure, axes, or several axes."""
    first = np.ravel(drawn)[0]
    while first.figure is not first:
        first = first.figure
    return first


def label_axis(ax: Axes, which: str, variable: Variable) -> None:
    """Give the "x" or "y" axis the variable's label and unit, wrapped to its length, and ticks that fit."""
    axis, length = (ax.xaxis, ax.bbox.width) if which == "x" else (ax.yaxis, ax.bbox.height)
    letters = length * 72 / ax.figure.dpi / (LETTER_WIDTH * float(axis.label.get_fontsize()))
    ax.set(**{f"{which}label": labels.title(variable, max(int(letters), 12))})
    whole_ticks(axis)


def legend_above_data(ax: Axes, entries: Entries | None = None) -> None:
    """Put a legend at the top of the frame, and raise the frame's upper limit so that it covers nothing.

    Without `entries` it lists the artists that have labels.
    """
    handles, texts = ax.get_legend_handles_labels() if entries is None else _unzipped(entries)
    if not handles:
        return
    place = functools.partial(ax.legend, handles, texts, loc="upper left")
    box = _widest_that_fits(place, len(handles), 3, ax.bbox.width).get_window_extent()
    share = min((ax.bbox.y1 - box.y0) / ax.bbox.height, 0.6)
    scale = ax.yaxis.get_transform()
    low, high = scale.transform(ax.get_ylim())
    ax.set_ylim(*scale.inverted().transform([low, low + (high - low) / (1 - share)]))


def legend_above_figure(figure: Figure, entries: Entries) -> None:
    """Put one legend over all panels of a figure that has a constrained layout."""
    place = functools.partial(figure.legend, *_unzipped(entries), loc="outside upper center")
    _widest_that_fits(place, len(entries), 8, figure.bbox.width)


def legend_for_panels(axes: Sequence[Axes], entries: Entries, own_figure: bool) -> None:
    """One legend for several panels: over the figure if that was made for them, or else in the first."""
    if own_figure:
        legend_above_figure(figure_of(axes), entries)
    else:
        legend_above_data(axes[0], entries)


def _widest_that_fits(place: Callable[..., Legend], count: int, most_columns: int, width: float) -> Legend:
    """The legend of `count` entries with the fewest rows that is narrower than `width` pixels."""
    choices = {math.ceil(count / rows) for rows in range(math.ceil(count / most_columns), count + 1)}
    for columns in sorted(choices, reverse=True):
        legend = place(ncols=columns, **_LEGEND_STYLE)
        if columns == 1 or legend.get_window_extent().width < 0.97 * width:
            break
        legend.remove()
    return legend


def _unzipped(entries: Entries) -> tuple[list[Any], list[str]]:
    return [handle for handle, _ in entries], [text for _, text in entries]
