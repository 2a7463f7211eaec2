"""Prior, posterior and Gaussian approximation in one plot."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from batpy.core.arrays import Array
from batpy.core.priors.gaussian_mixture import Normal
from batpy.plotting.canvas import figure_of, label_axis, legend_for_panels, panels
from batpy.plotting.colours import GREEN, VERMILION, band_colours
from batpy.results.plots.choosing import chosen, view_of

if TYPE_CHECKING:
    from batpy.reconciliation.judging.reconciled import Reconciled

_MOST_WIDENING = 1.5  # of the posterior's range, to show the prior


def plot_comparison(result: "Reconciled", names: Sequence[str], ax: Any) -> Figure:
    """One panel for each of `names`, by default for all variables that vary."""
    shown = [name for name in chosen([result], names) if names or result.marginal(name).std > 0]
    axes = panels(ax, len(shown))
    entries: dict[str, Any] = {}
    for each, name in zip(axes, shown, strict=True):
        marginal = result.marginal(name)
        (x, density), (low, high) = marginal.density(), view_of(marginal)
        entries["posterior"], top = (
            each.fill_between(x, density, color=band_colours(2)[1], gid="posterior"),
            density.max(),
        )
        if name in result.priors:
            entries["prior"] = each.plot(*_closed(result.priors[name]), "--", color=VERMILION, gid="prior")[0]
            bulk = result.priors[name][0, result.priors[name][1] > 0.05 * result.priors[name][1].max()]
            reach = _MOST_WIDENING * (high - low)
            low, high = np.clip(bulk.min(), low - reach, low), np.clip(bulk.max(), high, high + reach)
        if result.gaussian is not None and name in result.gaussian.values and result.gaussian.errors[name] > 0:
            gaussian = Normal(result.gaussian.values[name], result.gaussian.errors[name])
            x = gaussian.mean + gaussian.std * np.linspace(-4, 4, 201)
            entries["Gaussian approximation"] = each.plot(x, gaussian.pdf(x), "-.", color=GREEN, gid="gaussian")[0]
            low, high, top = min(low, x[25]), max(high, x[-26]), np.clip(gaussian.pdf(gaussian.mean), top, 3 * top)
        margin = 0.03 * (high - low)
        each.set(xlim=(low - margin, high + margin), ylim=(0, 1.15 * top), yticks=[])
        label_axis(each, "x", marginal.variable)
    legend_for_panels(axes, [(artist, text) for text, artist in entries.items()], ax is None)
    return figure_of(axes)


def _closed(curve: Array) -> tuple[Array, Array]:
    """A density's curve, brought down to zero at both ends."""
    return np.pad(curve[0], 1, "edge"), np.pad(curve[1], 1)
