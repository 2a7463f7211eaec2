"""All variables at a glance."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from batpy.core.errors import check_choice, suggests_options
from batpy.core.formatting import rounded
from batpy.plotting import labels
from batpy.plotting.canvas import LETTER_WIDTH, legend_for_panels, one_axes, scaled
from batpy.plotting.colours import GREY, band_colours
from batpy.plotting.rows import NAME_WIDTH, row_axes
from batpy.plotting.shapes import Panel, Range
from batpy.plotting.ticks import typeset, whole_ticks
from batpy.results.levels import describe
from batpy.results.marginal import Marginal
from batpy.results.plots.choosing import checked_posterior, chosen, view_of
from batpy.results.plots.marginals import band_levels, marker_style, value_text
from batpy.results.posterior import Posterior

_SCALES = ("zoom", "range", "common")
_HALF_BAR = 0.17  # of a row
_MOST_NUMBERED, _MOST_NAMED = 12, 80  # variables in a correlation matrix


@suggests_options
def overview(
    posterior: Posterior,
    *names: str,
    ax: Axes | None = None,
    scale: str = "zoom",
    levels: Any = None,
    kind: str = "smallest",
    colours: Any = None,
) -> Axes:
    """Draw one row for each variable, with its bands, mode, mean and standard deviation, and return the axes.

    `scale` is "zoom" to fit each row to its posterior, "range" to show it within the parameter's range, or
    "common" for one axis that all rows share. The other options are those of `marginal`.
    """
    check_choice("scale", scale, _SCALES)
    shown = [posterior.marginal(name) for name in chosen([checked_posterior(posterior)], names)]
    levels = band_levels(levels, kind)
    fills, own_figure = band_colours(len(levels), colours), ax is None
    ax = row_axes(ax, [labels.title(each.variable, NAME_WIDTH) for each in shown], 2.7, 50)
    for row, marginal in enumerate(shown):
        low, high = (0.0, 1.0) if scale == "common" else _row_range(ax, row, marginal, scale)
        for level, fill in reversed(list(zip(levels, fills, strict=True))):
            ends = (np.array(marginal.intervals(level, kind)) - low) / (high - low)
            bars = [np.column_stack([np.repeat(pair, 2), row + _HALF_BAR * np.array([-1, 1, 1, -1])]) for pair in ends]
            Panel.of(ax).fill(bars, color=fill, linewidth=scaled(0.5), gid=describe(kind, level))
        spread = (marginal.mean + marginal.std * np.array([-1, 0, 1]) - low) / (high - low)
        ax.plot(spread, np.full(3, row), markevery=[1], gid="mean", **marker_style("mean"))
        ax.plot((marginal.mode - low) / (high - low), row - 1.6 * _HALF_BAR, gid="mode", **marker_style("mode"))
        beside: dict[str, Any] = {
            "xycoords": ax.get_yaxis_transform(),
            "xytext": (0.5, 0),
            "textcoords": "offset fontsize",
        }
        ax.annotate(value_text(marginal, "mean"), (1, row), va="center", fontsize="small", **beside)
    _finish_overview(ax, shown, scale)
    entries = [(Patch(facecolor=fill), describe(kind, level)) for level, fill in zip(levels, fills, strict=True)]
    marks = [
        (Line2D([], [], **marker_style("mean")), "mean ± sd"),
        (Line2D([], [], ls="", **marker_style("mode")), "mode"),
    ]
    legend_for_panels([ax], [*entries, *marks], own_figure)
    return ax


@suggests_options
def correlations(posterior: Posterior, *names: str, ax: Axes | None = None) -> Axes:
    """Draw the correlation matrix of `names`, by default of all variables that are not fixed, and return the axes."""
    shown = chosen([checked_posterior(posterior)], names)
    rows = [posterior.r_value.names.index(name) for name in shown]
    matrix, count = posterior.correlation[np.ix_(rows, rows)], len(shown)
    step, numbered = math.ceil(count / _MOST_NAMED), count <= _MOST_NUMBERED
    texts = [labels.symbol(posterior.variable(name), NAME_WIDTH, 2 if numbered else 1) for name in shown[::step]]
    margin = 0.85 * LETTER_WIDTH * min(max(map(len, texts)), NAME_WIDTH)
    side = max(20, 3.4 * count if numbered else 1.15 * len(texts)) + margin
    ax = one_axes(ax, (side + 9, side + 2))
    image = ax.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1, interpolation="none")
    short = numbered and margin < 3
    ax.set_xticks(range(0, count, step), texts, fontsize="small", rotation=0 if short else 90)
    ax.set_yticks(range(0, count, step), texts, fontsize="small")
    ax.tick_params(which="both", top=False, right=False, bottom=False, left=False)
    for (row, column), value in np.ndenumerate(matrix if numbered else []):
        text, colour = typeset(f"{value:z.2f}") * math.isfinite(value), "white" if abs(value) > 0.6 else "black"
        ax.text(column, row, text, ha="center", va="center", fontsize="small", color=colour)
    bar = ax.inset_axes((1 + 0.8 / side, 0, 1.4 / side, 1))
    ax.figure.colorbar(image, cax=bar, label="correlation", ticks=[-1, -0.5, 0, 0.5, 1])
    return ax


def _row_range(ax: Axes, row: int, marginal: Marginal, scale: str) -> Range:
    """The values at the two ends of a row, which are written there."""
    low, high = view_of(marginal)
    if scale == "range":
        shape = marginal.shape
        low, high = (
            shape.lower if -np.inf < shape.lower <= low else low,
            shape.upper if high <= shape.upper < np.inf else high,
        )
    ax.plot([0, 1], [row, row], color=GREY, linewidth=scaled(0.5), marker="|", zorder=0.5)
    for x, text, side in zip((0, 1), rounded([low, high], high - low), ("left", "right"), strict=True):
        ax.text(x, row + 1.25 * _HALF_BAR, typeset(text), ha=side, va="top", fontsize="x-small", color=GREY)
    return low, high


def _finish_overview(ax: Axes, shown: list[Marginal], scale: str) -> None:
    if scale == "common":
        views = np.array([view_of(marginal) for marginal in shown])
        ax.set(xlim=(views.min(), views.max()), xlabel="value")
        whole_ticks(ax.xaxis)
    else:
        ax.set(xlim=(-0.02, 1.02), xticks=[])
