"""What runs in a worker: it keeps the task that it was sent, and applies it to items."""

import pickle
import threading
import traceback
from typing import Any

from batpy.core.errors import BatpyError
from batpy.evaluation.workers.packing import dumps

_KEPT_TASKS = 4
_own = threading.local()  # threads get a copy each, as a likelihood may use its model for scratch space


class Failure:
    """An exception on its way back from a worker."""

    def __init__(self, error: BaseException) -> None:
        self._text = "".join(traceback.format_exception(error))
        try:
            self._error = pickle.loads(dumps(error))
        except Exception:  # its class cannot be rebuilt from its arguments
            self._error = BatpyError(f"A worker raised {type(error).__name__}: {error}")

    def exception(self) -> BaseException:
        """The exception, with the worker's traceback as its cause."""
        self._error.__cause__ = BatpyError(f"in a worker:\n{self._text}")
        return self._error


def run(key: str, packed_task: bytes | None, packed_items: bytes) -> bytes | None:
    """The pickled results or `Failure`; None if this worker does not have the task yet and was not sent it."""
    tasks: dict[str, Any] = vars(_own)
    try:
        if key not in tasks:
            if packed_task is None:
                return None
            if len(tasks) >= _KEPT_TASKS:
                del tasks[next(iter(tasks))]
            tasks[key] = pickle.loads(packed_task)
        return dumps([tasks[key](item) for item in pickle.loads(packed_items)])
    except (Exception, SystemExit) as error:
        return dumps(Failure(error))
