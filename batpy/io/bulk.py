"""The fast way through a large text table: pandas' parser, held strictly, so that any oddity makes it give up."""

import io
import itertools
import re
import warnings
from collections.abc import Sequence
from typing import Any

from batpy.core.arrays import Array
from batpy.core.table import text_column
from batpy.io.cells import COMMENT, WHITESPACE, TextFile
from batpy.io.numerals import LARGEST_EXACT, any_number

_COMMENT_SIGNS = (b"#", b"%", b"!", b"/", b"`")
_COMMENT_LINE = re.compile(rb"\n" + COMMENT.encode() + rb"[^\n]*")
_FORTRAN = re.compile(rb"[0-9.][dD][-+]?[0-9]")


def read_in_bulk(text: TextFile, line: int, numeric: Sequence[bool], decimal: str) -> dict[int, Array]:
    """The columns from `line` on, by position. Those that need a closer look are left out, or all if a row does."""
    data, start = _body(text, line, all(numeric))
    quoted = data.find(b'"', start) >= 0
    frame = None if quoted and text.delimiter == WHITESPACE else _parsed(data, start, text.delimiter, numeric, decimal)
    if frame is None or frame.shape[1] != len(numeric):
        return {}
    parsed = [dtype.kind in "iuf" for dtype in frame.dtypes]
    others = {position: frame[position].factorize() for position, number in enumerate(parsed) if not number}
    words = {position: list(map(str, distinct.tolist())) for position, (_, distinct) in others.items()}
    # pandas keeps rows of bare delimiters, is lenient with quotes, reads remarks as text, and pads short rows.
    if not any(parsed) or any(re.search('[\r\n"#!]', "".join(each)) for each in words.values()):
        return {}
    if "" in words.get(len(numeric) - 1, ()):
        full = data.count(text.delimiter.encode(), start) == len(frame) * (len(numeric) - 1)
        if quoted or text.delimiter == WHITESPACE or not full:
            return {}
    columns = {position: _numbers(frame[position].to_numpy()) for position, number in enumerate(parsed) if number}
    for position, (codes, _) in others.items():
        if not numeric[position] and not any_number(stripped := [word.strip() for word in words[position]]):
            columns[position] = text_column(stripped)[codes]
    return columns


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


def _parsed(data: bytes, start: int, delimiter: str, numeric: Sequence[bool], decimal: str) -> Any:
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
                dtype={position: object for position, number in enumerate(numeric) if not number},
                decimal=decimal,
                keep_default_na=False,
                na_values={position: ["nan", "NaN", "-nan"] for position, number in enumerate(numeric) if number},
                skipinitialspace=delimiter != "\t",
                **({} if exact else {"float_precision": "round_trip"}),
            )
    except (ValueError, OverflowError):
        return None


def _numbers(values: Array) -> Array:
    too_long = values.dtype.kind != "f" and max(-int(values.min()), int(values.max())) >= LARGEST_EXACT
    return values if too_long else values.astype(float, copy=False)
