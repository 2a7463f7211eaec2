"""Plots with one row for each variable."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from batpy.plotting.canvas import LETTER_WIDTH, one_axes

NAME_WIDTH = 26  # letters


def row_axes(ax: Axes | None, names: Sequence[str], row_height: float, width: float = 44) -> Axes:
    """Axes whose rows 0, 1, ... run downwards and bear `names`. Sizes are in units of the font size."""
    lines = [name.split("\n") for name in names]
    height = len(names) * max(row_height, 1.25 * max(map(len, lines)) + 0.3)
    longest = min(max(len(line) for each in lines for line in each), NAME_WIDTH)
    ax = one_axes(ax, (width + LETTER_WIDTH * longest, height + 10))
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", which="both", left=False, right=False)
    return ax
