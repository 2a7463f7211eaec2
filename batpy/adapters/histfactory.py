"""The expected counts of a HistFactory model and their derivatives, for many points at once.

pyhf evaluates every modifier for every sample in every bin, and has gradients only after its global backend is
changed. Here each modifier touches only its own cells, a cell being one bin of one sample. The formulas are pyhf's
defaults (Cranmer et al., CERN-OPEN-2012-016). Arrays have the points along their last axis.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse

from batpy.core.arrays import Array

_TINY = 1e-30  # stands for a factor of 0 where a product is divided by it
_SMALLEST_DENSE_SHARE = 0.1
_POWERS = np.arange(1, 7)

Entry = tuple[int, int, float]
"""A row, a column and a value of a matrix."""


class Normalisations:
    """Factors `low` at -1 and `high` at +1: exponential beyond, and between them the polynomial that joins smoothly.

    Each row of `table` holds the position of the parameter, `low` and `high`.
    """

    def __init__(self, table: Sequence[tuple[int, float, float]]) -> None:
        positions, low, high = np.reshape(table, (-1, 3)).T[..., None]
        self.positions = positions[:, 0].astype(int)
        self._down, self._up = -np.log(low), np.log(high)
        derivatives = [np.ones(6), _POWERS, _POWERS * (_POWERS - 1)]
        conditions = [row * end ** (_POWERS - order) for end in (-1.0, 1.0) for order, row in enumerate(derivatives)]
        ends = [(low, self._down), (high, self._up)]
        wanted = np.hstack([value * slope**order - (order == 0) for value, slope in ends for order in range(3)])
        self._polynomial = np.vstack([np.ones(len(low)), np.linalg.solve(conditions, wanted.T)])[..., None]
        self._derivative = self._polynomial[1:] * _POWERS[:, None, None]

    def factors(self, columns: Array) -> Array:
        alpha = columns[self.positions]
        inner = np.clip(alpha, -1, 1)
        return _horner(inner, self._polynomial) * np.exp((alpha - inner) * np.where(alpha > 0, self._up, self._down))

    def log_slopes(self, columns: Array) -> Array:
        inner = np.clip(columns[self.positions], -1, 1)
        return _horner(inner, self._derivative) / _horner(inner, self._polynomial)


class Rates:
    """The expected counts of pyhf's `model`, as a function of `columns[parameter, point]`."""

    def __init__(self, model: Any) -> None:
        parts, size = _Parts(model), model.config.npars
        cells = len(parts.nominal)
        self._nominal, self._sample_of = np.array(parts.nominal, float)[:, None], np.array(parts.sample_of)
        self._into_bins = _Linear.adding(parts.bin_of, model.config.nmaindata)
        self._into_samples = _Linear.adding(parts.sample_of, parts.samples)
        self._shifted = np.unique([column % size for _, column, _ in parts.shifts]).astype(int)
        features = {column: index for index, column in enumerate([*self._shifted, *(size + self._shifted)])}
        self._shifts = _Linear([(cell, features[k], x) for cell, k, x in parts.shifts], cells, len(features))
        self._normalisations, self._normalised = Normalisations(parts.normalisations), np.array(parts.normalised, int)
        self._normalised_samples, self._normalised_starts = np.unique(self._normalised, return_index=True)
        self._into_owners = _Linear.adding(self._normalisations.positions, size)
        self._factor_cells = _Linear([(k, c, 1.0) for c, own in enumerate(parts.factors) for k in own], size, cells)
        # Row k holds each cell's k-th free factor, and the position after the parameters stands for none.
        self._layers = np.full((max(map(len, parts.factors)), cells), size)
        for cell, positions in enumerate(parts.factors):
            self._layers[: len(positions), cell] = positions
        self.size = cells + len(parts.normalisations)
        """The number of values in the largest temporary arrays, for each point."""
        self.seconds_per_point = 8e-9 * self.size + 5e-10 * len(parts.shifts)

    def __call__(self, columns: Array) -> Array:
        """`[bin, point]`."""
        return self._into_bins.forward(self._contents(columns) * self._scales(columns))

    def pull_back(self, columns: Array, slopes_at: Callable[[Array], Array]) -> Array:
        """The gradient `[parameter, point]` of a function whose derivatives by the counts are `slopes_at(counts)`."""
        columns = np.where(columns == 0, _TINY, columns)
        contents, scales = self._contents(columns), self._scales(columns)
        by_contents = self._into_bins.backward(slopes_at(self._into_bins.forward(contents * scales))) * scales
        by_logs = by_contents * contents
        by_normalisations = self._into_samples.forward(by_logs)[self._normalised]
        gradient = self._factor_cells.forward(by_logs) / columns
        gradient += self._into_owners.forward(by_normalisations * self._normalisations.log_slopes(columns))
        odd, even = np.split(self._shifts.backward(by_contents), 2)
        inner = np.clip(columns[self._shifted], -1, 1)
        gradient[self._shifted] += odd + even * inner * (30 - 40 * inner**2 + 18 * inner**4) / 8
        return gradient

    def _contents(self, columns: Array) -> Array:
        """Each cell after the shape modifiers, which are linear in alpha and in a smoothed |alpha|."""
        alpha = columns[self._shifted]
        square = alpha * alpha
        smoothed = np.where(square > 1, np.abs(alpha), square * (15 + square * (3 * square - 10)) / 8)
        return self._nominal + self._shifts.forward(np.concatenate([alpha, smoothed]))

    def _scales(self, columns: Array) -> Array:
        """The product of each cell's factors."""
        padded = np.concatenate([columns, np.ones((1, columns.shape[1]))])
        scales = padded[self._layers].prod(axis=0)
        if len(self._normalised):
            factors = self._normalisations.factors(columns)
            products = np.ones((self._sample_of[-1] + 1, columns.shape[1]))
            products[self._normalised_samples] = np.multiply.reduceat(factors, self._normalised_starts)
            scales *= products[self._sample_of]
        return scales


class _Linear:
    """A matrix, sparse where that is faster."""

    def __init__(self, entries: Sequence[Entry], rows: int, columns: int) -> None:
        row, column, value = np.reshape(entries, (-1, 3)).T
        matrix = sparse.csr_array((value, (row.astype(int), column.astype(int))), shape=(rows, columns))
        matrix.eliminate_zeros()
        dense = rows * columns < 1000 or matrix.nnz >= _SMALLEST_DENSE_SHARE * rows * columns
        self._matrix = matrix.toarray() if dense else matrix
        self._transposed = self._matrix.T if dense else matrix.T.tocsr()

    @classmethod
    def adding(cls, targets: Sequence[int] | Array, rows: int) -> Self:
        """The matrix that adds the k-th value to the row `targets[k]`."""
        return cls([(row, index, 1.0) for index, row in enumerate(targets)], rows, len(targets))

    def forward(self, values: Array) -> Array:
        return self._matrix @ values

    def backward(self, values: Array) -> Array:
        return self._transposed @ values


class _Parts:
    """The samples and modifiers of pyhf's `model` as flat lists, with its order of bins and parameters."""

    def __init__(self, model: Any) -> None:
        self._config, self.samples = model.config, 0
        self.nominal: list[float] = []
        self.bin_of: list[int] = []
        self.sample_of: list[int] = []
        self.factors: list[list[int]] = []
        self.shifts: list[Entry] = []
        self.normalisations: list[tuple[int, float, float]] = []
        self.normalised: list[int] = []
        self._bins_taken: Counter[str] = Counter()
        channels = {channel["name"]: channel["samples"] for channel in model.spec["channels"]}
        for name in model.config.channels:
            bins = model.config.channel_slices[name]
            for sample in channels[name]:
                self._add_sample(sample, range(bins.start, bins.stop))
            modifiers = [modifier for sample in channels[name] for modifier in sample["modifiers"]]
            for shared in {each["name"] for each in modifiers if each["type"] in ("staterror", "shapesys")}:
                self._bins_taken[shared] += bins.stop - bins.start

    def _add_sample(self, sample: Any, bins: range) -> None:
        cells = range(len(self.nominal), len(self.nominal) + len(bins))
        self.nominal += sample["data"]
        self.bin_of += bins
        self.sample_of += [self.samples] * len(bins)
        self.factors += [[] for _ in bins]
        # Of two modifiers with the same name and type, pyhf keeps the last.
        for modifier in {(each["name"], each["type"]): each for each in sample["modifiers"]}.values():
            self._add_modifier(modifier, sample, cells)
        self.samples += 1

    def _add_modifier(self, modifier: Any, sample: Any, cells: range) -> None:
        name, kind, data = modifier["name"], modifier["type"], modifier["data"]
        position = self._config.par_slice(name).start
        if kind == "normsys":
            self.normalisations.append((position, data["lo"], data["hi"]))
            self.normalised.append(self.samples)
        elif kind == "histosys":
            for cell, nominal, low, high in zip(cells, sample["data"], data["lo_data"], data["hi_data"], strict=True):
                self.shifts.append((cell, position, 0.5 * (high - low)))
                self.shifts.append((cell, self._config.npars + position, 0.5 * (high + low) - nominal))
        else:
            for index, cell in enumerate(cells):
                offset = 0 if kind in ("normfactor", "lumi") else self._bins_taken[name] + index
                self.factors[cell].append(position + offset)


def _horner(x: Array, coefficients: Array) -> Array:
    value = coefficients[-1] * x
    for coefficient in coefficients[-2:0:-1]:
        value += coefficient
        value *= x
    return value + coefficients[0]
