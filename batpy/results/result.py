"""What all results offer."""

import dataclasses
import functools
import importlib.metadata
import os
from abc import ABC, abstractmethod
from typing import Any

from batpy.core.arrays import Frozen
from batpy.core.table import Table


@functools.cache
def version() -> str:
    """The version of batpy, as results record it."""
    return importlib.metadata.version("batpy-bayes")


class Result(Frozen, ABC):
    """Base of all results.

    Subclasses are frozen dataclasses of numbers, strings, arrays, tuples, dicts and other such dataclasses, so
    that one codec stores them all. A field with `metadata={"stored": False}` holds code, and is not stored.
    """

    @abstractmethod
    def summary(self) -> str:
        """The result as text."""

    @abstractmethod
    def to_table(self) -> Table:
        """The main numbers, unrounded, as columns. NaN marks what was not computed."""

    def save(self, path: str | os.PathLike[str], **options: Any) -> None:
        """Write the result in the format that the suffix names. `batpy.load` reads it back."""
        from batpy.results.files import save

        save(self, path, **options)

    def __str__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from batpy.results.notebook import as_html

        return as_html(self)

    def __getstate__(self) -> dict[str, Any]:
        """The fields without the caches, for copies and for other processes."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}  # type: ignore[arg-type]
