"""The speed of plots and reports, in CPU seconds: `python -m benchmarks.plots`. It needs the package `corner`."""

import functools
import io
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import corner
import matplotlib
import numpy as np
from matplotlib import pyplot

import batpy
from tests.drawn import posterior_of
from tests.models import benchmark

REPORTS = (("histogram", 1e4, "pdf"), ("gauss50", 1e4, "pdf"), ("gauss50", 1e4, "html"), ("gauss50", 4e5, "pdf"))


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    pyplot.close("all")
    return time.process_time() - start


def saved(draw: Callable[..., pyplot.Figure], *arguments: object, **options: object) -> None:
    draw(*arguments, **options).savefig(io.BytesIO(), format="png", dpi=100)


def corner_plots(title: str, draws: np.ndarray) -> None:
    """The best of three, each from a fresh posterior, so that all smoothing and intervals count."""
    ours, theirs, bare = [], [], []
    for _ in range(3):
        posterior = posterior_of({f"x{row}": values for row, values in enumerate(draws)})
        ours.append(seconds(functools.partial(saved, batpy.plots.corner, posterior)))
        theirs.append(seconds(functools.partial(saved, corner.corner, draws.T)))
        bare.append(seconds(functools.partial(saved, corner.corner, draws.T, plot_datapoints=False)))
    best = min(ours)
    print(
        f"corner plot, {title}: batpy {best:.2f} s; corner {min(theirs):.2f} s ({min(theirs) / best:.1f}x), "
        f"without its points {min(bare):.2f} s ({min(bare) / best:.1f}x)"
    )


def main() -> None:
    matplotlib.use("Agg")
    z = np.random.default_rng(1).normal(size=(6, 1_000_000))
    corner_plots("6 x 1,000,000 independent draws", z)
    corner_plots("6 x 1,000,000 correlated draws", z.cumsum(axis=0))
    with tempfile.TemporaryDirectory() as folder:
        for problem, ess, suffix in REPORTS:
            posterior, path = benchmark(problem).sample(seed=1, ess=ess), Path(folder) / f"report.{suffix}"
            took, size = seconds(functools.partial(posterior.report, path)), posterior.chains * posterior.draws
            megabytes = path.stat().st_size / 1e6
            print(f"{suffix} of {len(posterior.names)} x {size:,} draws: {took:.1f} s, {megabytes:.1f} MB")


if __name__ == "__main__":
    main()
