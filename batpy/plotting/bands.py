"""Bands around a curve, which may split into several strands."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from batpy.core.arrays import Array


def fill_strands(ax: Axes, x: Array, intervals: Array, **style: Any) -> PathPatch:
    """Fill `intervals[x, piece, (low, high)]`, in which NaN pads the pieces that an x lacks."""
    order = np.argsort(x, kind="stable")
    outlines = [np.vstack([outline, outline[:1]]) for outline in _outlines(x[order], intervals[order])]
    path = Path.make_compound_path(*(Path(outline, closed=True) for outline in outlines))
    patch = PathPatch(path, linewidth=0, **style)
    ax.add_artist(patch)  # add_patch would visit the vertices one by one
    ax.update_datalim(path.vertices)
    ax.autoscale_view()
    return patch


def _outlines(x: Array, intervals: Array) -> Iterator[Array]:
    counts = np.isfinite(intervals[:, :, 0]).sum(axis=1)
    changes = np.flatnonzero(np.diff(counts)) + 1
    for run in np.split(np.arange(len(x)), changes):
        for piece in range(counts[run[0]]):
            yield _strip(x[run], intervals[run, piece])
    for right in changes:
        left = right - 1
        yield from _joints(x[left : right + 1], intervals[left, : counts[left]], intervals[right, : counts[right]])


def _joints(x: Array, left: Array, right: Array) -> Iterator[Array]:
    """Where the number of strands changes, those that touch or continue each other are joined, and the rest taper."""
    gaps = np.maximum(left[:, None, 0], right[:, 0]) - np.minimum(left[:, None, 1], right[:, 1])
    linked = (gaps <= 0) | ((gaps == gaps.min(axis=0)) & (gaps == gaps.min(axis=1, keepdims=True)))
    for first, second in np.argwhere(linked):
        yield _strip(x, np.array([left[first], right[second]]))
    for piece in left[~linked.any(axis=1)]:
        yield _strip(np.array([x[0], x.mean()]), np.array([piece, np.full(2, piece.mean())]))
    for piece in right[~linked.any(axis=0)]:
        yield _strip(np.array([x.mean(), x[1]]), np.array([np.full(2, piece.mean()), piece]))


def _strip(x: Array, ends: Array) -> Array:
    return np.column_stack([np.append(x, x[::-1]), np.append(ends[:, 0], ends[::-1, 1])])
