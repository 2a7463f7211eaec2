"""Named columns of equal length."""

from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from batpy.core.arrays import Array, read_only
from batpy.core.errors import DataError, unknown


class Table:
    """Read-only columns: `table["x"]` by name, `table[0]` by position. `len(table)` counts rows."""

    def __init__(self, columns: Mapping[str, Any]) -> None:
        self._columns = {str(name): read_only(values) for name, values in columns.items()}
        self.names = tuple(self._columns)
        lengths = {name: len(values) if values.ndim else None for name, values in self._columns.items()}
        if None in lengths.values() or len(set(lengths.values())) > 1:
            raise DataError(f"The columns of a table must be arrays of one length, but the lengths are {lengths}.")

    def __getitem__(self, column: str | int) -> Array:
        if isinstance(column, Integral):
            if not -len(self.names) <= int(column) < len(self.names):
                raise DataError(f"There is no column {column}: the table has {len(self.names)}, counted from 0.")
            column = self.names[int(column)]
        if not isinstance(column, str) or column not in self._columns:
            raise DataError(unknown("column", column, self.names))
        return self._columns[column]

    def __len__(self) -> int:
        return len(self[0]) if self.names else 0

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[Array]:
        """The columns in order, so that `x, y, error = table` works."""
        return iter(self._columns.values())

    def keys(self) -> tuple[str, ...]:
        """The names of the columns, so that `dict(table)` works."""
        return self.names

    def rows(self) -> Array:
        """All columns side by side, as one (row, column) array."""
        return np.column_stack(list(self))

    def __repr__(self) -> str:
        return f"<Table: {len(self)} rows of {', '.join(self.names)}>"
