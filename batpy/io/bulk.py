"""The fast way through a large text table: pandas' parser, held strictly, so that any oddity makes it give up."""

import io
import itertools
import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from batpy.core.arrays import Array
from batpy.io.cells import COMMENT, WHITESPACE, TextFile
from batpy.io.numerals import LARGEST_EXACT, any_number

_MOST_TEXT_BYTES = 100
_COMMENT_SIGNS = (b"#", b"%", b"!", b"/", b"`")
_COMMENT_LINE = re.compile(rb"\n" + COMMENT.encode() + rb"[^\n]*")
_FORTRAN = re.compile(rb"[0-9.][dD][-+]?[0-9]")


def read_in_bulk(text: TextFile, line: int, longest: Sequence[int | None], decimal: str) -> dict[int, Array]:
    """The columns from `line` on, by position. Those that need a closer look are left out, or all if a row does.

    `longest` has the length of the longest text in the first rows of each column, and None for those of numbers.
    """
    sizes = {position: min(2 * n + 8, _MOST_TEXT_BYTES) for position, n in enumerate(longest) if n is not None}
    data, start = _body(text, line, not sizes)
    quoted = data.find(b'"', start) >= 0
    frame = (
        None
        if quoted and text.delimiter == WHITESPACE
        else _parsed(data, start, text.delimiter, len(longest), sizes, decimal)
    )
    if frame is None or frame.shape[1] != len(longest):
        return {}
    numbers = {
        position: _numbers(frame[position].to_numpy()) for position in frame if frame[position].dtype.kind in "iuf"
    }
    texts = {position: _trimmed(np.asarray(frame[position], f"S{size}")) for position, size in sizes.items()}
    # pandas keeps rows of bare delimiters, cuts long texts, is lenient with quotes, and reads remarks as text.
    if not numbers or any(cells.itemsize == sizes[position] for position, cells in texts.items()):
        return {}
    unchecked = (
        [data[start:].replace(b"\n", b"").replace(b"\r", b"")] if len(numbers) + len(texts) < len(longest) else []
    )
    if any(sign in cells for cells in (*unchecked, *map(bytes, texts.values())) for sign in b'\r\n"#!'):
        return {}
    last = len(longest) - 1
    if last not in numbers and (last not in texts or (texts[last] == b"").any()):  # it also pads short rows
        full = data.count(text.delimiter.encode(), start) == len(frame) * last
        if quoted or text.delimiter == WHITESPACE or not full:
            return {}
    decoded = {position: _decoded(cells) for position, cells in texts.items()}
    return numbers | {position: cells for position, cells in decoded.items() if not any_number(cells)}


def _body(text: TextFile, line: int, only_numbers: bool) -> tuple[bytes, int]:
    """Bytes that hold the rows, without comment lines and Fortran's exponents, and where in them the rows begin."""
    data, lines = text.data, io.TextIOWrapper(io.BytesIO(text.data), "utf-8", newline="")
    start = sum(len(above.encode()) for above in itertools.islice(lines, line - 1))
    if any(data.find(sign, start) >= 0 for sign in _COMMENT_SIGNS):
        body = data[start:].replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        data, start = _COMMENT_LINE.sub(b"", body), 0
    if only_numbers and _FORTRAN.search(data, start, start + 4096):
        data = data.translate(bytes.maketrans(b"dD", b"ee"))
    return data, start


def _parsed(data: bytes, start: int, delimiter: str, columns: int, sizes: dict[int, int], decimal: str) -> Any:
    import pandas

    exact = tuple(map(int, pandas.__version__.split(".")[:2])) >= (3, 1)  # earlier ones round unless told not to
    stream = io.BytesIO(data)
    stream.seek(start)
    try:
        with warnings.catch_warnings(action="ignore", category=pandas.errors.DtypeWarning):
            return pandas.read_csv(
                stream,
                sep=r"\s+" if delimiter == WHITESPACE else delimiter,
                header=None,
                dtype={position: f"S{size}" for position, size in sizes.items()},
                decimal=decimal,
                keep_default_na=False,
                na_values={position: ["nan", "NaN", "-nan"] for position in range(columns) if position not in sizes},
                skipinitialspace=delimiter != "\t" and b'"' in data and b' "' in data,  # which is slow
                **({} if exact else {"float_precision": "round_trip"}),
            )
    except (ValueError, OverflowError):
        return None


def _numbers(values: Array) -> Array:
    too_long = values.dtype.kind != "f" and max(-int(values.min()), int(values.max())) >= LARGEST_EXACT
    return values if too_long else values.astype(float, copy=False)


def _trimmed(cells: Array) -> Array:
    return cells.astype(f"S{max(1, np.strings.str_len(cells).max())}")


def _decoded(cells: Array) -> Array:
    codes = cells.view(np.uint8)
    if codes.max() >= 128:
        return np.strings.strip(np.strings.decode(cells, "utf-8"))
    text = codes.astype(np.uint32).view(f"U{cells.itemsize}")
    return np.strings.strip(text) if ((codes > 0) & (codes <= ord(" "))).any() else text
