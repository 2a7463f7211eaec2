"""Curves, the areas under them, and regions, drawn into a panel."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.transforms import BboxBase, Transform

from batpy.core.arrays import Array

Range = tuple[float, float]


class Panel(NamedTuple):
    """Where shapes go: whole axes, or one of many cells in them. `transform` takes data to the screen."""

    ax: Axes
    transform: Transform
    clip: BboxBase

    @classmethod
    def of(cls, ax: Axes) -> "Panel":
        return cls(ax, ax.transData, ax.bbox)

    def fill(self, outlines: Iterable[Array], **style: Any) -> PathPatch:
        """Draw polygons `[vertex, (x, y)]` as one shape. Those that run against the others are holes."""
        closed = (Path(np.vstack([outline, outline[:1]]), closed=True) for outline in outlines)
        return self._add(Path.make_compound_path(*closed), {"linewidth": 0} | style)

    def line(self, x: Array, y: Array, **style: Any) -> PathPatch:
        """Draw a curve."""
        return self._add(Path(np.column_stack([x, y])), {"fill": False, "zorder": 2, "joinstyle": "round"} | style)

    def fill_under(self, x: Array, y: Array, intervals: Sequence[Range], **style: Any) -> PathPatch:
        """Fill the area under a curve inside of `intervals`."""
        return self.fill((_area_under(x, y, low, high) for low, high in intervals), **style)

    def _add(self, path: Path, style: dict[str, Any]) -> PathPatch:
        patch = PathPatch(path, transform=self.transform, **style)
        self.ax.add_artist(patch)  # add_patch would visit the vertices one by one
        patch.set_clip_box(self.clip)
        patch.set_in_layout(False)
        return patch


def steps(edges: Array, heights: Array) -> tuple[Array, Array]:
    """A histogram's outline as a curve."""
    return np.repeat(edges, 2), np.concatenate([[0.0], np.repeat(heights, 2), [0.0]])


def _area_under(x: Array, y: Array, low: float, high: float) -> Array:
    inside = (x > low) & (x < high)
    at_low, at_high = np.interp([np.nextafter(low, high), np.nextafter(high, low)], x, y, left=0.0, right=0.0)
    return np.column_stack([np.r_[low, low, x[inside], high, high], np.r_[0.0, at_low, y[inside], at_high, 0.0]])
