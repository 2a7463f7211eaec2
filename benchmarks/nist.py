"""NIST's certified non-linear regressions (Statistical Reference Datasets), as models."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

import batpy


def _waves(x, period, cosine, sine):
    return cosine * np.cos(2 * np.pi * x / period) + sine * np.sin(2 * np.pi * x / period)


def _bell(x, height, centre, width):
    return height * np.exp(-(((x - centre) / width) ** 2))


def _cubics(x, b):
    return (b[0] + b[1] * x + b[2] * x**2 + b[3] * x**3) / (1 + b[4] * x + b[5] * x**2 + b[6] * x**3)


CURVES = {
    "BoxBOD": lambda x, b: b[0] * (1 - np.exp(-b[1] * x)),
    "Chwirut2": lambda x, b: np.exp(-b[0] * x) / (b[1] + b[2] * x),
    "DanWood": lambda x, b: b[0] * x ** b[1],
    "ENSO": lambda x, b: b[0] + _waves(x, 12, b[1], b[2]) + _waves(x, *b[3:6]) + _waves(x, *b[6:9]),
    "Eckerle4": lambda x, b: b[0] / b[1] * np.exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1": lambda x, b: b[0] * np.exp(-b[1] * x) + _bell(x, *b[2:5]) + _bell(x, *b[5:8]),
    "Hahn1": _cubics,
    "Kirby2": lambda x, b: (b[0] + b[1] * x + b[2] * x**2) / (1 + b[3] * x + b[4] * x**2),
    "MGH09": lambda x, b: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda x, b: b[0] * np.exp(b[1] / (x + b[2])),
    "Misra1a": lambda x, b: b[0] * (1 - np.exp(-b[1] * x)),
    "Thurber": _cubics,
}


class Certified(NamedTuple):
    start: np.ndarray
    values: np.ndarray
    errors: np.ndarray
    residual_sum: float


class Regression(batpy.BCModel):
    """One of the files, with ranges from a quarter of NIST's second start values to four times them.

    A range is mirrored at 0 where the start has the wrong sign. The errors of the data are the certified residual
    standard deviation, or 1 with `unit_errors`.
    """

    def __init__(self, path: Path, unit_errors: bool = False) -> None:
        super().__init__(path.stem)
        text = path.read_text()
        rows = np.array([line.split() for line in re.findall(r"^\s+b\d+ =(.*)", text, re.MULTILINE)], float)
        residual_sum = float(re.findall(r"Residual Sum of Squares:(.*)", text)[0])
        self.certified = Certified(rows[:, 1], rows[:, 2], rows[:, 3], residual_sum)
        self.y, self.x = np.loadtxt(path, skiprows=60).T
        self.curve = CURVES[path.stem]
        self.variance = 1.0 if unit_errors else residual_sum / (len(self.x) - len(rows))
        for number, (start, value) in enumerate(rows[:, 1:3], 1):
            self.add_parameter(f"b{number}", *sorted([4 * start, start / 4 if start * value > 0 else -4 * start]))

    def log_likelihood(self, params):
        return -0.5 * np.sum((self.y - self.curve(self.x, params)) ** 2) / self.variance

    def excess(self, mode: batpy.Mode) -> float:
        """The relative excess of the residual sum at `mode` over the certified one."""
        return -2 * mode.log_likelihood * self.variance / self.certified.residual_sum - 1
