"""Profiles and slices."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from batpy.core.arrays import Array
from batpy.core.variables import Variable
from batpy.plotting import canvas, colours


def draw_scan(
    ax: Axes | None,
    variables: Sequence[Variable],
    x: Array,
    y: Array | None,
    delta: Array,
    thresholds: dict[str, float],
    title: str,
) -> Axes:
    """Draw `delta` as a curve with a line at each of the rising `thresholds`, or in two dimensions as regions."""
    ax, highest = canvas.one_axes(ax), max(thresholds.values())
    canvas.label_axis(ax, "x", variables[0])
    if y is None:
        ax.plot(x, np.where(delta < 2.5 * highest, delta, np.nan), color=colours.BLUE)
        for number, (label, threshold) in enumerate(thresholds.items(), 1):
            ax.axhline(threshold, label=label, linewidth=1, **colours.line_style(number))
        ax.set(xlim=(x[0], x[-1]), ylim=(0, 2.5 * highest), ylabel=rf"$-2\,\Delta \ln$ {title}")
        canvas.legend_above_data(ax)
        return ax
    fills = colours.band_colours(len(thresholds))
    ax.contourf(x, y, np.minimum(delta, 100 * highest).T, [-1.0, *thresholds.values()], colors=fills)
    canvas.label_axis(ax, "y", variables[1])
    canvas.legend_above_data(
        ax, [(Patch(color=c), f"{text}, {title}") for c, text in zip(fills, thresholds, strict=True)]
    )
    return ax
