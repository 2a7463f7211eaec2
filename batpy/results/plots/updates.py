"""The knowledge update: the prior against the posterior."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from batpy.core.arrays import Array
from batpy.core.errors import ModelError, suggests_options
from batpy.core.formatting import percent
from batpy.plotting.canvas import (
    Entries,
    figure_of,
    label_axis,
    legend_above_data,
    legend_for_panels,
    one_axes,
    panels,
    scaled,
)
from batpy.plotting.colours import VERMILION, band_colours
from batpy.plotting.shapes import Panel, Range
from batpy.results.levels import checked_levels
from batpy.results.marginal import Marginal
from batpy.results.plots.choosing import checked_posterior, chosen, turn, varies, view_of
from batpy.results.plots.marginals import draw_bands, outline, top_of
from batpy.results.plots.pairs import PAIR_SIZE, TWO_LEVELS, draw_regions
from batpy.results.posterior import Posterior
from batpy.stats.surface import Surface, product_surface

_MOST_ZOOMED_OUT = 3.0  # views of the posterior, to each side
_FLAT_CONTRAST = 1.35
_POINTS = 600


@suggests_options
def knowledge_update(
    posterior: Posterior, *names: str, prior: Any = None, ax: Any = None, levels: Any = TWO_LEVELS, colours: Any = None
) -> Figure:
    """Draw each variable's prior and posterior, and return the figure.

    Args:
        posterior: The result of `model.sample()`.
        names: The variables; by default all whose prior is known.
        prior: The model, or the result of its `sample_prior()`. A joint `log_prior` and observables need it.
            Without it, each parameter's own prior is drawn.
        ax: Axes for each variable.
        levels: The mass of each of the posterior's smallest intervals.
        colours: A colour for their shades, a list with one for each level, or "bat".
    """
    sampled, levels = sampled_prior(checked_posterior(posterior), prior), checked_levels(levels)
    shown = chosen([posterior], names or with_priors(posterior, sampled))
    curves = [_prior_curve(posterior, sampled, name) for name in shown]
    style: dict[str, Any] = {"color": VERMILION, "linestyle": "--", "linewidth": scaled(1.5)}
    fills, axes = band_colours(len(levels), colours), panels(ax, len(shown))
    for each, name, curve in zip(axes, shown, curves, strict=True):
        marginal = posterior.marginal(name)
        view, top = _view(marginal, curve), top_of(marginal)
        draw_bands(Panel.of(each), marginal, levels, "smallest", fills, smooth=True)
        each.plot(*curve, gid="prior", **style)
        highest = np.interp(np.linspace(*view, 50)[1:-1], curve[0], curve[1], left=0, right=0).max()
        each.set(xlim=view, ylim=(0, np.clip(1.1 * highest, top, 4 * top)), yticks=[])
        label_axis(each, "x", marginal.variable)
    entries = [
        (Patch(facecolor=fill), f"posterior {percent(level)}") for level, fill in zip(levels, fills, strict=True)
    ]
    legend_for_panels(axes, [(Line2D([], [], **style), "prior"), *entries], ax is None)
    return figure_of(axes)


@suggests_options
def knowledge_update2d(
    posterior: Posterior,
    x: str,
    y: str,
    *,
    prior: Any = None,
    ax: Axes | None = None,
    levels: Any = TWO_LEVELS,
    colours: Any = None,
) -> Axes:
    """Draw the smallest regions of the prior and of the posterior of `x` and `y`, and return the axes.

    The options are those of `knowledge_update`. A flat prior has no smallest regions, so all of it is shaded.
    """
    sampled, levels = sampled_prior(checked_posterior(posterior), prior), checked_levels(levels)
    pair, marginals = posterior.marginal(x, y), [posterior.marginal(name) for name in (x, y)]
    curves = [_prior_curve(posterior, sampled, name) for name in (x, y)]
    fills, ax = band_colours(len(levels), colours), one_axes(ax, PAIR_SIZE)
    if sampled is None:
        entries = _draw_prior_regions(ax, product_surface(*curves), levels, [0.0, 0.0])
    else:
        shift = [turn(sampled.marginal(marginal.name), marginal) for marginal in marginals]
        entries = _draw_prior_regions(ax, sampled.marginal(x, y).surface, levels, shift)
    regions = zip(draw_regions(Panel.of(ax), pair, levels, fills), levels, strict=True)
    ax.set(xlim=_view(marginals[0], curves[0]), ylim=_view(marginals[1], curves[1]))
    label_axis(ax, "x", marginals[0].variable)
    label_axis(ax, "y", marginals[1].variable)
    legend_above_data(ax, [*entries, *((patch, f"posterior {percent(level)}") for (patch, _), level in regions)])
    return ax


def sampled_prior(posterior: Posterior, prior: Any) -> Posterior | None:
    """The draws of the prior that `prior` stands for: itself, those of a model, or None."""
    if hasattr(prior, "sample_prior"):
        return prior.sample_prior(seed=posterior.seed)
    if prior is not None and not isinstance(prior, Posterior):
        raise ModelError(f"prior must be the model or model.sample_prior(), but got a {type(prior).__name__}.")
    return prior


def with_priors(posterior: Posterior, sampled: Posterior | None) -> list[str]:
    """The variables whose prior is known."""
    names = (variable.name for variable in posterior.sampled)
    return [name for name in names if name in posterior.priors or (sampled is not None and varies(sampled, name))]


def _prior_curve(posterior: Posterior, sampled: Posterior | None, name: str) -> Array:
    """The prior as `[x, density]`. For a periodic variable it is laid out as the posterior is."""
    if name in posterior.priors:
        x, density = posterior.priors[name]
        x, density = (fine := np.union1d(x, np.linspace(x[0], x[-1], _POINTS))), np.interp(fine, x, density)
    elif sampled is not None:
        x, density = outline(sampled.marginal(name), smooth=True)
    else:
        raise ModelError(
            f"The posterior does not hold a prior of {name!r}: it is an observable, or its prior is joint or "
            "improper. Pass prior=model, or prior=model.sample_prior()."
        )
    marginal = posterior.marginal(name)
    if marginal.variable.periodic:
        line = np.linspace(marginal.shape.lower, marginal.shape.upper, _POINTS)
        x, density = line, np.interp(line, x, density, period=marginal.variable.upper - marginal.variable.lower)
    return np.array([x, density])


def _view(marginal: Marginal, curve: Array) -> Range:
    """The posterior's view, widened towards the prior's as far as the posterior stays legible."""
    (low, high), (x, density) = view_of(marginal), curve
    visible, reach = x[density > 0.02 * np.average(density, weights=density)], _MOST_ZOOMED_OUT * (high - low)
    return float(np.clip(visible[0], low - reach, low)), float(np.clip(visible[-1], high, high + reach))


def _draw_prior_regions(ax: Axes, surface: Surface, levels: tuple[float, ...], shift: list[float]) -> Entries:
    flat = surface.height(0.05) < _FLAT_CONTRAST * surface.height(0.8)
    heights = {f"prior {percent(level)}": surface.height(level) for level in levels}
    look = {"edgecolor": VERMILION, "facecolor": to_rgba(VERMILION, 0.1), "linewidth": scaled(1.2), "zorder": 0.9}
    entries = []
    for index, (text, height) in enumerate(({"flat prior": 0.5 * surface.height(0.5)} if flat else heights).items()):
        outlines = [each + shift for each in surface.outlines(height)]
        entries.append((Panel.of(ax).fill(outlines, linestyle=("--", ":", "-.")[index % 3], gid=text, **look), text))
    return entries
