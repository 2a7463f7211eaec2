"""A file of draws that only ever grows, so that a crash cannot harm what it held before."""

import dataclasses
import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from batpy.core.arrays import Array
from batpy.core.errors import DataError
from batpy.io.access import writing
from batpy.io.hdf5 import PIECE_VALUES, Pieces

_FLOAT = np.dtype("<f8")


@dataclass(frozen=True)
class Span:
    """The `draws` steps that begin at byte `offset`, each of `rows` x `chains` floats, and their CRC-32."""

    offset: int = 0
    rows: int = 0
    chains: int = 0
    draws: int = 0
    checksum: int = 0

    @property
    def end(self) -> int:
        return self.offset + _FLOAT.itemsize * self.rows * self.chains * self.draws


def append(path: Path, span: Span, values: Array) -> Span:
    """Write `values[row, chain, draw]` at the end of `span`, and return the longer span."""
    steps = np.ascontiguousarray(values.transpose(2, 0, 1), _FLOAT)
    with writing(path), path.open("r+b" if span.end else "wb") as file:
        file.seek(span.end)
        file.write(steps.data)
    rows, chains, draws = values.shape
    checksum = zlib.crc32(steps.data, span.checksum)
    return dataclasses.replace(span, rows=rows, chains=chains, draws=span.draws + draws, checksum=checksum)


def sync(path: Path) -> None:
    """Wait until all that was appended is on the disk."""
    with writing(path), path.open("r+b") as file:
        os.fsync(file.fileno())


def read(path: Path, span: Span) -> Pieces:
    """The draws of `span` as `[row, chain, draw]`. At the last piece, a wrong checksum raises an error."""
    if not path.is_file() or path.stat().st_size < span.end:
        raise DataError(
            f"{path} holds the draws of an unfinished run, but is missing or cut short. Copy it along with the "
            "checkpoint, or delete the checkpoint to start afresh."
        )
    return Pieces((span.rows, span.chains, span.draws), _pieces(path, span))


def _pieces(path: Path, span: Span) -> Iterator[Array]:
    step, checksum = max(1, PIECE_VALUES // (span.rows * span.chains)), 0
    with path.open("rb") as file:
        file.seek(span.offset)
        for start in range(0, span.draws, step):
            data = file.read(_FLOAT.itemsize * span.rows * span.chains * min(step, span.draws - start))
            checksum = zlib.crc32(data, checksum)
            if start + step >= span.draws and checksum != span.checksum:
                raise DataError(f"The draws in {path} are damaged. Delete it and the checkpoint to start afresh.")
            yield np.frombuffer(data, _FLOAT).reshape(-1, span.rows, span.chains).transpose(1, 2, 0).copy()
