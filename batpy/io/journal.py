"""A file of notes that are worth keeping over a crash, but can be made again."""

import json
import zlib
from pathlib import Path
from typing import Any

from batpy.io.access import writing


class Journal:
    """A line of JSON for each entry. `entries` are those that were whole when it was opened."""

    def __init__(self, path: Path) -> None:
        self._path = path
        lines = [line.partition(b" ") for line in path.read_bytes().splitlines()] if path.exists() else []
        self.entries: list[dict[str, Any]] = [
            json.loads(text) for mark, _, text in lines if mark == _checksum(text) and text
        ]

    def add(self, entry: dict[str, Any]) -> None:
        text = json.dumps(entry).encode()
        with writing(self._path), self._path.open("ab") as file:
            file.write(b"\n" + _checksum(text) + b" " + text)  # the line end first, as the last line may be torn

    def clear(self) -> None:
        self.entries = []
        self._path.unlink(missing_ok=True)


def _checksum(text: bytes) -> bytes:
    return b"%08x" % zlib.crc32(text)
