"""The ranking of nuisance parameters by their impact."""

import numpy as np
from matplotlib.axes import Axes

from batpy.core.errors import suggests_options, whole_number
from batpy.plotting import labels
from batpy.plotting.canvas import ink, legend_for_panels, scaled
from batpy.plotting.colours import GREY, ORANGE, SKY
from batpy.plotting.rows import NAME_WIDTH, row_axes
from batpy.plotting.ticks import whole_ticks
from batpy.results.impacts import Impacts
from batpy.results.plots.choosing import check_type

_LABEL_WIDTH = 45  # letters


@suggests_options
def ranking(impacts: Impacts, *, ax: Axes | None = None, count: int = 20) -> Axes:
    """Draw the `count` largest of `posterior.impacts(name)` as bars, and return the axes.

    Nuisances with priors that are not flat also get their pulls, on a second axis at the top.
    """
    check_type(impacts, Impacts, "posterior.impacts(name)")
    shown, own_figure = slice(whole_number("count", count)), ax is None
    ax = row_axes(ax, [labels.symbol(nuisance, NAME_WIDTH) for nuisance in impacts.nuisances[shown]], 2.0, 38)
    up, down, pulls = impacts.up[shown], impacts.down[shown], impacts.pull[shown]
    rows = np.arange(len(up))
    entries: list = [
        (ax.barh(rows - 0.19, up, 0.38, color=SKY, gid="up"), "nuisance up by 1 sd"),
        (ax.barh(rows + 0.19, down, 0.38, color=ORANGE, gid="down"), "down by 1 sd"),
    ]
    ax.axvline(0, color=GREY, linewidth=scaled(0.5))
    reach = 1.1 * np.abs([up, down]).max() or 1.0
    ax.set(xlim=(-reach, reach), xlabel=f"impact on {labels.title(impacts.variable, _LABEL_WIDTH)}")
    whole_ticks(ax.xaxis)
    if np.isfinite(pulls).any():
        top, widths = ax.twiny(), impacts.constraint[shown]
        points = top.errorbar(
            pulls, rows, xerr=widths, fmt="o", color=ink(), markersize=scaled(4), elinewidth=scaled(1), gid="pull"
        )
        reach = max(2.2, 1.1 * np.nanmax(np.abs(pulls) + widths))
        top.set(xlim=(-reach, reach), xlabel="pull [prior widths]")
        for x in (-1, 1):
            top.axvline(x, color=GREY, linewidth=scaled(0.5), linestyle="--")
        entries.append((points, "pull"))
    legend_for_panels([ax], entries, own_figure)
    return ax
