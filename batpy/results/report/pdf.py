"""Sections as the pages of a PDF."""

import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from batpy.io.table_writers import format_table
from batpy.plotting.labels import plain
from batpy.results.report.section import Section, drawn

_WIDTH, _HEIGHT, _MARGIN = 8.27, 11.69, 0.5  # inches, for A4
_LETTERS_A_LINE, _MOST_LETTERS_A_LINE, _LETTERS_IN_A_TITLE = 116, 180, 80
_LETTER_WIDTH, _LINE_HEIGHT = 0.602, 1.25  # of the fixed-width font, in units of its size


def write_pdf(title: str, sections: Sequence[Section], path: Path) -> None:
    """Pages are at least as wide as A4, and as high as their text or their figure needs."""
    with PdfPages(path, metadata={"Title": title, "CreationDate": None}) as pages:
        for section in sections:
            heading = plain(f"{title}: {section.title}", _LETTERS_IN_A_TITLE, 2)
            for page in _text_pages(section):
                _add_page(pages, page, heading)
            for figure in drawn(section):
                _add_page(pages, figure, heading)


def _text_pages(section: Section) -> Iterator[Figure]:
    """A wide table makes the type smaller, since broken rows could not be read."""
    table = "" if section.table is None else format_table(section.table)
    letters = min(max(_LETTERS_A_LINE, *map(len, table.split("\n"))), _MOST_LETTERS_A_LINE)
    lines = [
        plain(part)
        for line in "\n\n".join(filter(None, [table, section.text])).splitlines()
        for part in textwrap.wrap(line, letters, subsequent_indent="    ") or [""]
    ]
    size = (_WIDTH - 2 * _MARGIN) / (_LETTER_WIDTH * letters)
    count = int((_HEIGHT - 2.5 * _MARGIN) / (_LINE_HEIGHT * size))
    for start in range(0, len(lines), count):
        shown = lines[start : start + count]
        page = Figure(figsize=(_WIDTH - 2 * _MARGIN, len(shown) * _LINE_HEIGHT * size))
        for row, line in enumerate(shown):
            page.text(0, 1 - (row + 0.8) / len(shown), line, family="monospace", fontsize=72 * size)
        yield page


def _add_page(pages: PdfPages, figure: Figure, heading: str) -> None:
    # The layout and the figure's legends would otherwise follow the page's wider margins.
    if (engine := figure.get_layout_engine()) is not None:
        engine.execute(figure)
        figure.set_layout_engine(None)
    for legend in figure.legends:
        anchor = legend.get_bbox_to_anchor().transformed(figure.transFigure.inverted())
        legend.set_bbox_to_anchor(anchor, figure.transFigure)
    width, height = figure.get_size_inches()
    side = max(_MARGIN, (_WIDTH - width) / 2)
    corner = (_MARGIN - side) / width, 1 + 0.4 * _MARGIN / height
    figure.text(*corner, heading, fontsize=10, fontweight="bold", va="bottom")
    pages.savefig(figure, bbox_inches=Bbox.from_extents(-side, -_MARGIN, width + side, height + 1.5 * _MARGIN), dpi=150)
