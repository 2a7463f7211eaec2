"""The fast way through a large text table: pandas' parser, held strictly, so that any oddity makes it give up."""

import io
import itertools
import re
import warnings
from collections.abc import Sequence

import numpy as np

from batpy.core.arrays import Array
from batpy.io.cells import COMMENT, WHITESPACE, TextFile

_COMMENT_LINE = re.compile(rb"\n" + COMMENT.encode() + rb"[^\n]*")
_FORTRAN = re.compile(rb"[0-9.][dD][-+]?[0-9]")


def read_in_bulk(text: TextFile, line: int, numeric: Sequence[bool], decimal: str) -> list[Array]:
    """The columns from `line` on, as floats where `numeric` and else as strings; none if a row is irregular."""
    lines = io.TextIOWrapper(io.BytesIO(text.data), "utf-8", newline="")
    start = sum(len(above.encode()) for above in itertools.islice(lines, line - 1))
    data = text.data
    if any(data.find(mark, start) >= 0 for mark in (b"#", b"%", b"!", b"/", b"`")):
        body = (b"\n" + data[start:]).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        data, start = _COMMENT_LINE.sub(b"", body), 0
    if all(numeric) and _FORTRAN.search(data, start, start + 4096):
        data = data.translate(bytes.maketrans(b"dD", b"ee"))
    if data.find(b'"', start) >= 0 and text.delimiter == WHITESPACE:
        return []
    stream = io.BytesIO(data)
    stream.seek(start)
    columns = _parsed(stream, text.delimiter, numeric, decimal)
    if columns and not numeric[-1] and not all(columns[-1]):  # pandas also pads a short row with empty cells
        delimiters = data.count(text.delimiter.encode(), start)
        countable = text.delimiter != WHITESPACE and data.find(b'"', start) < 0
        return columns if countable and delimiters == len(columns[0]) * (len(columns) - 1) else []
    return columns


def _parsed(stream: io.BytesIO, delimiter: str, numeric: Sequence[bool], decimal: str) -> list[Array]:
    import pandas

    exact = tuple(map(int, pandas.__version__.split(".")[:2])) >= (3, 1)  # earlier ones round unless told not to
    try:
        with warnings.catch_warnings(action="error"):
            frame = pandas.read_csv(
                stream,
                sep=r"\s+" if delimiter == WHITESPACE else delimiter,
                header=None,
                dtype={position: object for position, number in enumerate(numeric) if not number},
                decimal=decimal,
                na_filter=False,
                skipinitialspace=delimiter != "\t",
                **({} if exact else {"float_precision": "round_trip"}),
            )
    except (ValueError, OverflowError, Warning):
        return []
    columns = [frame[position].to_numpy() for position in frame]
    if [column.dtype.kind in "iuf" for column in columns] != list(numeric):
        return []
    return [c.astype(float, copy=False) if c.dtype != object else _stripped(c) for c in columns]


def _stripped(cells: Array) -> Array:
    return np.array([cell.strip() for cell in cells.tolist()], object)
