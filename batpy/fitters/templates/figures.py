"""Stack plots of a template fit."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from batpy.core.arrays import Array
from batpy.core.errors import suggests_options
from batpy.fitters.counts import count_scales, poisson_errors
from batpy.fitters.templates.inputs import ONLY_CHANNEL, chosen
from batpy.fitters.templates.result import ChannelFit, TemplateFit
from batpy.plotting import labels
from batpy.plotting.canvas import Entries, figure_of, legend_for_panels, new_figure, panels
from batpy.plotting.colours import GREY, PALETTE, colour
from batpy.results.band import Band
from batpy.results.levels import ONE_SIGMA, describe

_HATCHES = ("////", "....", "xx")


@suggests_options
def plot_stacks(
    fit: TemplateFit,
    *,
    channels: Any = None,
    levels: Any = ONE_SIGMA,
    log: bool = False,
    x_label: str = "",
    y_label: str = "events per bin",
    ax: Any = None,
) -> Figure:
    """One panel for each channel. On the user's own axes, the pulls are left out."""
    names = chosen("channel", channels, fit.channels)
    frames = _frames(len(names)) if ax is None else [(each, None) for each in panels(ax, len(names))]
    # The largest process goes at the bottom, and on a logarithmic axis at the top, so that all stay visible.
    sizes = sum(each.stack.sum(axis=1) for each in fit.channels.values())
    order = np.argsort(sizes if log else -sizes, kind="stable")
    for name, (top, bottom) in zip(names, frames, strict=True):
        channel = fit.channels[name]
        entries = [
            _draw_data(top, channel),
            *_draw_stack(top, channel, fit.processes, order)[::-1],
            *_draw_band(top, channel.edges, fit.band(levels=levels, channel=name)),
        ]
        _label(top, bottom or top, name, channel, log, (x_label, y_label))
        if bottom is not None:
            _draw_pulls(bottom, channel)
    legend_for_panels([top for top, _ in frames], entries, own_figure=ax is None)
    return figure_of(frames[0][0])


def _frames(count: int) -> list[tuple[Axes, Axes | None]]:
    columns = count if count <= 2 else math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    figure = new_figure(max(30 * columns, 44), max(26 * rows, 34) + 2)
    grid = figure.add_gridspec(2 * rows, columns, height_ratios=[3, 1] * rows)
    frames: list[tuple[Axes, Axes | None]] = []
    for row, column in (divmod(index, columns) for index in range(count)):
        top = figure.add_subplot(grid[2 * row, column])
        top.tick_params(labelbottom=False)
        frames.append((top, figure.add_subplot(grid[2 * row + 1, column], sharex=top)))
    return frames


def _draw_stack(ax: Axes, channel: ChannelFit, processes: tuple[str, ...], order: Array) -> Entries:
    tops, entries = channel.stack[order].cumsum(axis=0), []
    for index, top in zip(order, tops, strict=True):
        style: dict[str, Any] = {
            "facecolor": colour(index),
            "alpha": 0.75 * 0.6 ** (index // len(PALETTE)),
            "linewidth": 0,
        }
        patch = ax.stairs(top, channel.edges, baseline=top - channel.stack[index], fill=True, **style)
        entries.append((patch, labels.plain(processes[index], 30)))
    return entries


def _draw_band(ax: Axes, edges: Array, band: Band) -> Entries:
    entries = []
    for index, level in enumerate(band.levels):
        low, high = band.limits(level)
        style: dict[str, Any] = {
            "facecolor": "none",
            "edgecolor": "0.25",
            "linewidth": 0,
            "hatch": _HATCHES[index % len(_HATCHES)],
        }
        entries.append((ax.stairs(high, edges, baseline=low, fill=True, **style), describe(band.kind, level)))
    return entries


def _draw_data(ax: Axes, channel: ChannelFit) -> tuple[Any, str]:
    values, scales = channel.data.values().ravel(), count_scales(channel.data).ravel()
    errors = np.array(poisson_errors(values * scales)) / scales
    centres = 0.5 * (channel.edges[:-1] + channel.edges[1:])
    return ax.errorbar(centres, values, errors, fmt="o", color=ax.xaxis.label.get_color(), markersize=3), "data"


def _draw_pulls(ax: Axes, channel: ChannelFit) -> None:
    pulls = channel.pulls
    reach = 1.1 * max(3.0, float(np.abs(pulls[np.isfinite(pulls)]).max(initial=0)))
    ax.stairs(np.clip(pulls, -reach, reach), channel.edges, fill=True, color=GREY)
    ax.axhline(0, color=ax.xaxis.label.get_color(), linewidth=0.8)
    ax.set(ylim=(-reach, reach), ylabel="pull")


def _label(top: Axes, bottom: Axes, name: str, channel: ChannelFit, log: bool, texts: tuple[str, str]) -> None:
    axes, (x_label, y_label) = channel.data.axes, texts
    bottom.set_xlabel(labels.label(x_label or ((axes[0].label or "x") if len(axes) == 1 else "bin")))
    top.set(xlim=channel.edges[[0, -1]], ylabel=labels.label(y_label))
    if log:
        total = channel.stack.sum(axis=0)
        top.set_yscale("log")
        top.set_ylim(bottom=0.01 * float(np.quantile(total[total > 0], 0.2)))
    else:
        top.set_ylim(bottom=min(0.0, float(channel.stack.cumsum(axis=0).min())))
    if name != ONLY_CHANNEL:
        top.set_title(labels.plain(name, 40), fontsize="medium")
