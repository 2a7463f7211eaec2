"""The places where errands run: processes of our own, any executor, or a Dask cluster."""

import logging
import os
import sys
import time
from concurrent.futures import BrokenExecutor, CancelledError, Executor
from typing import Any

from batpy.core.errors import ModelError
from batpy.evaluation.workers import errand

_POLL_SECONDS = 1.0
_PATIENCE = "2 minutes"  # with a cluster that has no workers


class Lost(Exception):
    """A worker or the connection to it was lost. The message says how."""


class AnyExecutor:
    """A `concurrent.futures` executor. It cannot address a worker, so a worker that lacks the task asks for it."""

    latency = 1e-3  # rough seconds for an errand that does nothing

    def __init__(self, executor: Any, count: int | None) -> None:
        self._executor = executor
        stated = getattr(executor, "num_workers", None) or getattr(executor, "_max_workers", None)
        self._count = count or stated or os.cpu_count() or 1

    @property
    def count(self) -> int:
        """The number of errands that can run at once."""
        return self._count

    def submit(self, key: str, task: bytes, attach: bool, items: bytes) -> Any:
        """Start an errand. `attach` is set where the worker may not have `task`."""
        try:
            return self._executor.submit(errand.run, key, task if attach else None, items)
        except BrokenExecutor as error:
            raise Lost(str(error)) from error

    def result(self, future: Any) -> bytes | None:
        """Wait for an errand."""
        try:
            return future.result()
        except (BrokenExecutor, CancelledError) as error:
            raise Lost(str(error) or "the executor cancelled the work") from error

    def cancel(self, futures: list[Any]) -> None:
        for future in futures:
            future.cancel()

    def recover(self) -> bool:
        """Get ready for another try after a loss, and return whether that is possible."""
        return False

    def close(self) -> None:
        """The executor is the user's, and stays open."""


class OwnProcesses(AnyExecutor):
    """Fresh interpreters from loky, which need no `__main__` guard and inherit no locks from a fork."""

    def __init__(self, count: int) -> None:
        from loky import ProcessPoolExecutor

        super().__init__(ProcessPoolExecutor(count), count)

    def cancel(self, futures: list[Any]) -> None:
        """Closing ends the processes, whatever they are running."""

    def recover(self) -> bool:
        self.close()
        self._executor = type(self._executor)(self.count)
        return True

    def close(self) -> None:
        self._executor.shutdown(kill_workers=True)


class DaskCluster(AnyExecutor):
    """A Dask client. The task is scattered once, and the workers fetch it from each other."""

    latency = 1e-2

    def __init__(self, client: Any, count: int | None) -> None:
        self._client, self._stated = client, count
        self._scattered: dict[str, Any] = {}
        self._threads, self._asked = 0, -_POLL_SECONDS

    @property
    def count(self) -> int:
        return self._stated or max(self._threads_now(), 1)

    def submit(self, key: str, task: bytes, attach: bool, items: bytes) -> Any:
        if key not in self._scattered:
            self._await_workers()
            self._scattered[key] = self._client.scatter(task, hash=False)
        try:
            return self._client.submit(errand.run, key, self._scattered[key], items, pure=False)
        except CancelledError as error:
            raise Lost("the worker that held the model is gone") from error

    def result(self, future: Any) -> bytes | None:
        from distributed import KilledWorker

        while True:
            try:
                return future.result(timeout=_POLL_SECONDS)
            except (KilledWorker, CancelledError) as error:
                raise Lost(str(error)) from error
            except TimeoutError:
                self._await_workers()

    def cancel(self, futures: list[Any]) -> None:
        """Dask drops the work once nothing refers to its futures."""

    def recover(self) -> bool:
        self._scattered, self._asked = {}, -_POLL_SECONDS
        return self._client.status == "running"

    def close(self) -> None:
        self._scattered = {}

    def _threads_now(self) -> int:
        if time.monotonic() > self._asked + _POLL_SECONDS:
            self._threads, self._asked = sum(self._client.nthreads().values()), time.monotonic()
        return self._threads

    def _await_workers(self) -> None:
        import dask

        if self._threads_now():
            return
        patience = dask.config.get("distributed.scheduler.no-workers-timeout", None) or _PATIENCE
        logging.getLogger("batpy").warning("The Dask cluster has no workers. Waiting for one for %s.", patience)
        try:
            self._client.wait_for_workers(1, timeout=patience)
        except TimeoutError:
            raise ModelError(
                f"The Dask cluster has had no workers for {patience}. Start some, or allow a longer wait "
                'with dask.config.set({"distributed.scheduler.no-workers-timeout": "1 hour"}).'
            ) from None


def backend_for(count: int | None, executor: Any) -> AnyExecutor:
    """The backend for the options `workers` and `executor`, one of which is given."""
    if executor is None:
        return OwnProcesses(count or 1)
    if (client := _dask_client(executor)) is not None:
        return DaskCluster(client, count)
    return AnyExecutor(executor, count)


def check_executor(executor: Any) -> None:
    """Refuse anything that is neither None, an executor nor a Dask client."""
    if not (executor is None or isinstance(executor, Executor) or _dask_client(executor) is not None):
        raise ModelError(
            f"executor must be a concurrent.futures.Executor or a Dask Client, but got {executor!r}. "
            "For processes on this machine, use workers=."
        )


def _dask_client(executor: Any) -> Any:
    distributed = sys.modules.get("distributed")
    client = getattr(executor, "_client", executor)  # that of client.get_executor()
    return client if distributed is not None and isinstance(client, distributed.Client) else None
