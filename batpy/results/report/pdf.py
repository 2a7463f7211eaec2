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
_LINES_A_PAGE, _LETTERS_A_LINE, _LETTERS_IN_A_TITLE = 84, 116, 80


def write_pdf(title: str, sections: Sequence[Section], path: Path) -> None:
    """Text goes on A4 pages, and each figure on a page of its own height."""
    with PdfPages(path, metadata={"Title": title, "CreationDate": None}) as pages:
        for section in sections:
            heading = plain(f"{title}: {section.title}", _LETTERS_IN_A_TITLE, 2)
            for page in _text_pages(section):
                _add_page(pages, page, heading)
            for figure in drawn(section):
                _add_page(pages, figure, heading)


def _text_pages(section: Section) -> Iterator[Figure]:
    table = "" if section.table is None else format_table(section.table)
    lines = [
        plain(part)
        for line in "\n\n".join(filter(None, [table, section.text])).splitlines()
        for part in textwrap.wrap(line, _LETTERS_A_LINE, subsequent_indent="    ") or [""]
    ]
    for start in range(0, len(lines), _LINES_A_PAGE):
        page = Figure(figsize=(_WIDTH - 2 * _MARGIN, _HEIGHT - 2.5 * _MARGIN))
        text = "\n".join(lines[start : start + _LINES_A_PAGE])
        page.text(0, 1, text, family="monospace", fontsize=7.4, va="top", linespacing=1.15)
        yield page


def _add_page(pages: PdfPages, figure: Figure, heading: str) -> None:
    width, height = figure.get_size_inches()
    side = max(_MARGIN, (_WIDTH - width) / 2)
    corner = (_MARGIN - side) / width, 1 + 0.4 * _MARGIN / height
    figure.text(*corner, heading, fontsize=10, fontweight="bold", va="bottom", in_layout=False)
    pages.savefig(figure, bbox_inches=Bbox.from_extents(-side, -_MARGIN, width + side, height + 1.5 * _MARGIN), dpi=150)
