"""Running sequential chains in step, so that their likelihood calls form batches that workers can share."""

import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from batpy.core.arrays import Array

Chain = Callable[[Callable[[Array], float]], int]  # runs to its end with the function of one point that it is given


class _Abandoned(Exception):
    """Ends a chain whose value will not come."""


def in_lockstep(chains: Sequence[Chain], evaluate: Callable[[Array], Array]) -> list[int]:
    """The chains' results. Each runs in a thread, and `evaluate` gets the point of every unfinished one at once."""
    asked: list[queue.SimpleQueue[Array | None]] = [queue.SimpleQueue() for _ in chains]
    answered: list[queue.SimpleQueue[float | None]] = [queue.SimpleQueue() for _ in chains]
    turn = threading.Lock()  # the chains share the user's prior, which need not be safe in threads

    def run(index: int) -> int:
        def ask(point: Array) -> float:
            asked[index].put(point)
            turn.release()
            value = answered[index].get()
            turn.acquire()
            if value is None:
                raise _Abandoned
            return value

        try:
            with turn, np.errstate(all="ignore"):
                return chains[index](ask)
        finally:
            asked[index].put(None)

    with ThreadPoolExecutor(len(chains)) as threads:
        waiting = list(range(len(chains)))
        try:
            results = [threads.submit(run, index) for index in waiting]
            while points := {index: point for index in waiting if (point := asked[index].get()) is not None}:
                waiting = list(points)
                for index, value in zip(waiting, evaluate(np.array(list(points.values()))).tolist(), strict=True):
                    answered[index].put(value)
        finally:
            for answers in answered:
                answers.put(None)
        return [result.result() for result in results]
