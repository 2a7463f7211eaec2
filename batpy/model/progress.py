"""A progress bar for long runs: in terminals and notebooks, and not in logs."""

import contextlib
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from batpy.evaluation.auto import AutoEvaluator

_QUIET_SECONDS = 2.0


@contextlib.contextmanager
def progress_bar(likelihood: AutoEvaluator, name: str, wanted: bool | None) -> Iterator[Callable[[float], None]]:
    """Count likelihood calls. Yields a function that takes the share of the main run that is done."""
    if not (wanted or (wanted is None and _has_audience())):
        yield lambda share: None
        return
    with warnings.catch_warnings(action="ignore"):  # a notebook without widgets gets the text bar
        from tqdm.auto import tqdm

    bar: Any = tqdm(desc=f"{name}: pre-run", unit=" calls", unit_scale=True, delay=_QUIET_SECONDS, leave=False)
    before_main_run = 0

    def advance(share: float) -> None:
        nonlocal before_main_run
        before_main_run = before_main_run if share else likelihood.calls
        bar.desc = f"{name}: main run"
        bar.total = before_main_run + (likelihood.calls - before_main_run) / share if share else None

    silent, likelihood.watch = likelihood.watch, lambda: bar.update(likelihood.calls - bar.n)
    try:
        with bar:
            yield advance
    finally:
        likelihood.watch = silent


def _has_audience() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
