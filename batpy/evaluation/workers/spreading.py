"""Sharing out the points of one call among the workers.

Only here does the clock decide anything, and only where a point is run. That cannot change its value.
"""

import functools
import math
import time
from collections.abc import Callable, Iterator

import numpy as np

from batpy.core.arrays import Array
from batpy.evaluation.workers.pool import Workers

Run = Callable[[str, Array], Array]  # the name of a method and columns[parameter, point] -> [..., point]

_WORTH_SENDING = 3.0  # times the workers' latency
_ERRAND_SECONDS = 0.05
_MOST_ERRANDS_PER_WORKER = 8
_WATCHED_SECONDS = 0.2


class Spreader:
    """Calls `run` here or on `workers`, whichever is faster."""

    def __init__(self, run: Run, workers: Workers) -> None:
        self._run, self._task, self._workers = run, functools.partial(_timed, run), workers
        self._seconds_per_point: dict[str, float] = {}

    def __call__(self, method: str, columns: Array, together: int | None) -> Iterator[Array]:
        """The results for consecutive parts of `columns`.

        A method whose last digits depend on the batch gets pieces of up to `together` points, however many
        workers there are. With None, each point stands alone.
        """
        count = columns.shape[1]
        if together is not None and count <= together and not self._workers.remote:
            yield self._run(method, np.ascontiguousarray(columns))
            return
        if method not in self._seconds_per_point and together is None and count > 1:
            yield from self(method, columns[:, :1], None)
            columns, count = columns[:, 1:], count - 1
        seconds = count * self._seconds_per_point.get(method, 0.0)
        send = self._workers.remote and count > (together or 1) and seconds > _WORTH_SENDING * self._workers.latency
        errands = self._errands(seconds) if send else math.ceil(seconds / _WATCHED_SECONDS)
        pieces = min(max(errands, 1), count) if together is None else math.ceil(count / together)
        items = [(method, columns[:, count * k // pieces : count * (k + 1) // pieces]) for k in range(pieces)]
        seconds = 0.0
        for values, spent in self._workers.map(self._task, items) if send else map(self._task, items):
            seconds += spent
            yield values
        self._seconds_per_point[method] = seconds / count

    def _errands(self, seconds: float) -> int:
        workers = self._workers.count
        return workers * int(np.clip(seconds / workers / _ERRAND_SECONDS, 1, _MOST_ERRANDS_PER_WORKER))


def _timed(run: Run, item: tuple[str, Array]) -> tuple[Array, float]:
    start = time.perf_counter()
    with np.errstate(all="ignore"):
        values = run(item[0], np.ascontiguousarray(item[1]))  # a worker's copy has this layout too
    return values, time.perf_counter() - start
