"""The picture of a fit: data, best fit and band, over a panel of residuals."""

import dataclasses
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox, TransformedBbox

from batpy.core.arrays import Array
from batpy.core.errors import suggests_options
from batpy.core.graph import Graph
from batpy.core.variables import Variable
from batpy.fitters.curves.result import CurveFit
from batpy.plotting.canvas import figure_of, label_axis, legend_above_data, new_figure, panels
from batpy.plotting.colours import GREY, VERMILION
from batpy.results.band import Band
from batpy.results.levels import SIGMA_LEVELS

_MOST_LARGE_MARKERS = 150


@suggests_options
def plot_fit(
    fit: CurveFit,
    *,
    ax: Any = None,
    levels: Any = SIGMA_LEVELS,
    kind: str = "central",
    colours: Any = None,
    x_label: str | None = None,
    y_label: str | None = None,
    log: bool = False,
) -> Figure:
    """Draw a fit, and return the figure.

    Args:
        fit: From a fitter's `fit`.
        ax: One Axes to draw the fit without residuals, or two. A 2-D fit takes three: data, best fit, residuals.
        levels: Those of the band.
        kind: "central", or "smallest" for the band that splits where the fit has several solutions.
        colours: Those of the band, as in `batpy.plots.band`.
        x_label: By default the histogram's own, or "x".
        y_label: By default what the heights are.
        log: Whether the heights are on a logarithmic scale.
    """
    view = fit.view
    x_title = Variable("x", label=view.x_label if x_label is None else x_label)
    y_title = Variable("y", label=view.y_label if y_label is None else y_label)
    if view.points is None:
        return _draw_maps(fit, panels(ax, 3, (26, 22)), x_title, y_title, log)
    top, *below = _stacked_axes() if ax is None else panels(ax, min(np.size(ax), 2))
    curves = _draw_curves(top, fit, fit.band(levels=levels, kind=kind), colours)
    _draw_points(top, view.points)
    _set_heights(top, view.points, view.expected, log)
    # A narrow peak may leave the frame, and must not run through the legend on its way.
    frame = TransformedBbox(Bbox([[0, top.get_ylim()[0]], [1, top.get_ylim()[1]]]), top.get_yaxis_transform())
    for artist in curves:
        artist.set_clip_box(frame)
    for residual_axes in below:
        _draw_residuals(residual_axes, view.points.x, view.residuals)
    top.set_xlabel("")
    figure = figure_of(top)
    label_axis(top, "y", y_title)
    label_axis([top, *below][-1], "x", x_title)
    figure.draw_without_rendering()  # the legend measures the frame
    legend_above_data(top)
    return figure


def _stacked_axes() -> list[Axes]:
    return list(new_figure(46, 38).subplots(2, sharex=True, height_ratios=(3.5, 1)))


def _scaled(band: Band, scale: float) -> Band:
    return dataclasses.replace(
        band, **{name: scale * getattr(band, name) for name in ("pieces", "median", "mean", "std")}
    )


def _draw_curves(ax: Axes, fit: CurveFit, band: Band, colours: Any) -> list[Artist]:
    view, before = fit.view, set(ax.get_children())
    assert view.points is not None
    _scaled(band, view.scale).plot(ax=ax, colours=colours, median=False, legend=False)
    x, curve = fit.best_curve() * [[1], [view.scale]]
    ax.plot(x, curve, color=VERMILION, linewidth=1.3, label="best fit")
    if view.averaged:
        _draw_averages(ax, view.points, view.expected, np.interp(view.points.x, x, curve))
    return [artist for artist in ax.get_children() if artist not in before]


def _marker_style(ax: Axes, count: int) -> dict[str, Any]:
    few = count <= _MOST_LARGE_MARKERS
    return {"marker": "o", "linestyle": "", "markersize": 3.5 if few else 1.2, "color": ax.xaxis.label.get_color()}


def _draw_points(ax: Axes, points: Graph) -> None:
    x_errors = None if points.x_up is None else np.array([points.x_down, points.x_up])
    few = len(points) <= _MOST_LARGE_MARKERS
    ax.errorbar(
        points.x, points.y, np.array([points.y_down, points.y_up]), x_errors, label="data",
        elinewidth=1.0 if few else 0.3, zorder=2.5 if few else 0.5, **_marker_style(ax, len(points)),
    )  # fmt: skip


def _draw_averages(ax: Axes, points: Graph, expected: Array, at_centres: Array) -> None:
    """Where the curve is far from straight within a bin, the data scatter around its average and not around it."""
    if (np.abs(expected - at_centres) > 0.25 * np.sum(np.array([points.y_down, points.y_up]), axis=0)).any():
        ends = points.x - points.x_down, points.x + points.x_up
        ax.hlines(expected, *ends, color=VERMILION, linewidth=2.5, alpha=0.6, label="its bin averages")


def _set_heights(ax: Axes, points: Graph, expected: Array, log: bool) -> None:
    """Keeps the data readable where the curve has a narrow peak or a pole, or falls far below them."""
    heights = np.concatenate([points.y - points.y_down, points.y + points.y_up, expected])
    low, high = ax.get_ylim()
    if log:
        ax.set_yscale("log")
        shown = np.concatenate([points.y, points.y + points.y_up])
        shown = shown[shown > 0]
        if len(shown):
            ax.set_ylim(0.3 * shown.min(), min(2 * high, 10 * shown.max()))
    else:
        room = 0.6 * np.ptp(heights)
        bottom = heights.min() - room if heights.min() < 0 else max(heights.min() - room, -0.04 * heights.max())
        ax.set_ylim(max(low, bottom), min(high, heights.max() + room))


def _draw_residuals(ax: Axes, x: Array, residuals: Array) -> None:
    for width in (1, 2):
        ax.axhspan(-width, width, color=GREY, alpha=0.15, linewidth=0)
    ax.axhline(0, color=VERMILION, linewidth=1)
    ax.plot(x, residuals, **_marker_style(ax, len(x)))
    ax.set_ylim(-_reach(residuals), _reach(residuals))
    ax.set_ylabel("Pull")


def _reach(residuals: Array) -> float:
    return 1.15 * float(np.abs(residuals[np.isfinite(residuals)]).max(initial=3.0))


def _draw_maps(fit: CurveFit, axes: list[Axes], x_title: Variable, y_title: Variable, log: bool) -> Figure:
    view, figure = fit.view, figure_of(axes)
    assert view.histogram is not None
    contents, reach = view.histogram.contents, _reach(view.residuals)
    least = 0.3 * contents[contents > 0].min(initial=np.inf) if log and contents.any() else 0.0
    heights = {"vmin": least, "vmax": max(contents.max(), view.expected.max()), "norm": "log" if least else None}
    pulls = {"vmin": -reach, "vmax": reach, "cmap": "RdBu_r"}
    maps = (
        ("Data", contents, heights),
        ("Best fit", view.expected, heights),
        ("Pull", view.residuals, pulls),
    )
    for ax, (title, values, style) in zip(axes, maps, strict=True):
        figure.colorbar(ax.pcolormesh(*view.histogram.edges, values.T, rasterized=True, **style), ax=ax)
        ax.set_title(title)
        label_axis(ax, "x", x_title)
        label_axis(ax, "y", y_title)
    return figure
