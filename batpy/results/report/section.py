"""What a report is made of."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from batpy.core.table import Table


@dataclass(frozen=True)
class Section:
    """One titled part of a report: a table, then text in a fixed-width font, then figures.

    Each of `figures` is called without arguments when its turn comes, and returns a new figure or its axes. The
    report closes it afterwards, so only one is in memory at a time.
    """

    title: str
    text: str = ""
    table: Table | None = None
    figures: Sequence[Callable[[], Any]] = ()


def drawn(section: Section) -> Iterator[Any]:
    """The section's figures, made one at a time."""
    from matplotlib import pyplot

    from batpy.plotting.canvas import figure_of

    for draw in section.figures:
        figure = figure_of(draw())
        pyplot.close(figure)  # pyplot forgets it, and it can still be saved
        yield figure
