"""A template fit with 10 channels, 500 bins, 5 processes and 200 systematics.

`build()` gives it as a `BCTemplateFitter`, and `problem()` gives the same posterior as a plain formula for other
samplers. `python -m benchmarks.large_templates` times the likelihood, its gradient and a whole fit.
"""

import argparse
import functools
import time
from dataclasses import dataclass

import numpy as np
from scipy import special

import batpy
from batpy.core.histogram import Axis
from benchmarks.problems import Problem

CHANNELS, BINS, RATES, SHAPES = 10, 50, 100, 100
YIELDS = {"signal": 400.0, "top": 30_000.0, "w_jets": 20_000.0, "z_jets": 10_000.0, "diboson": 4000.0}
THETA_LIMIT = 8.0


@dataclass(frozen=True)
class Inputs:
    """`nominal[process, channel, bin]` sums to 1 for each process. `up` and `down` are relative changes at +1 and
    -1, as `[systematic, process, channel, bin]`."""

    nominal: np.ndarray
    up: np.ndarray
    down: np.ndarray
    counts: np.ndarray


@functools.cache
def inputs() -> Inputs:
    rng, x = np.random.RandomState(9), (np.arange(BINS) + 0.5) / BINS
    nominal = np.empty((len(YIELDS), CHANNELS, BINS))
    for channel in range(CHANNELS):
        nominal[0, channel] = np.exp(-0.5 * ((x - 0.6) / rng.uniform(0.04, 0.1)) ** 2) + 1e-3
        for process in range(1, len(YIELDS)):
            nominal[process, channel] = x ** rng.uniform(0, 1.5) * np.exp(-rng.uniform(1, 6) * x)
    nominal *= rng.uniform(0.2, 1, (len(YIELDS), CHANNELS, 1)) / nominal.sum(axis=2, keepdims=True)
    nominal /= nominal.sum(axis=(1, 2), keepdims=True)
    up = np.zeros((RATES + SHAPES, *nominal.shape))
    for index, change in enumerate(up):
        processes = rng.choice(len(YIELDS), rng.randint(1, 4), replace=False)
        channels = rng.choice(CHANNELS, rng.choice([1, 3, CHANNELS]), replace=False)
        for process in processes:
            wave = np.cos(rng.uniform(1, 9) * x + rng.uniform(0, 6)) if index >= RATES else rng.choice([-1, 1])
            change[process, channels] = rng.uniform(0.005, 0.04) * wave
    down = -up * np.where(rng.uniform(size=len(up)) < 0.5, 1.0, rng.uniform(0.7, 1.3, len(up)))[:, None, None, None]
    theta = rng.normal(size=len(up))
    factors = 1 + np.tensordot(np.maximum(theta, 0), up, 1) + np.tensordot(np.maximum(-theta, 0), down, 1)
    return Inputs(nominal, up, down, rng.poisson(np.tensordot(list(YIELDS.values()), nominal * factors, 1)))


def ranges() -> dict[str, tuple[float, float]]:
    return {process: (0.0, 5 * value) for process, value in YIELDS.items()}


def build(entries: float | None = None) -> "batpy.BCTemplateFitter":
    """The fitter. With `entries`, each template has that many simulated events behind it; by default they are exact."""
    given, channels = inputs(), [f"channel{index}" for index in range(CHANNELS)]
    axis = Axis(np.linspace(0, 1, BINS + 1))

    def histogram(contents):
        return batpy.Histogram(contents, (axis,), None if entries is None else contents / entries)

    templates = {p: dict(zip(channels, map(histogram, given.nominal[k]), strict=True)) for k, p in enumerate(YIELDS)}
    data = {name: (counts, axis.edges) for name, counts in zip(channels, given.counts, strict=True)}
    fitter = batpy.BCTemplateFitter(data, templates, ranges(), name="large templates")
    for index, (up, down) in enumerate(zip(given.up, given.down, strict=True)):
        for row, process in enumerate(YIELDS):
            touched = np.flatnonzero(up[row].any(axis=1))
            if len(touched) and index < RATES:
                rise, fall = up[row, touched[0], 0], -down[row, touched[0], 0]
                where = [channels[k] for k in touched]
                fitter.add_rate_systematic(f"theta{index}", rise, fall, processes=process, channels=where)
            elif len(touched):
                varied = [{channels[k]: given.nominal[row, k] * (1 + by[row, k]) for k in touched} for by in (up, down)]
                fitter.add_shape_systematic(f"theta{index}", process, *varied)
    return fitter


def problem() -> Problem:
    """`build()`'s posterior with flat priors: the systematics' unit Gaussians are part of this likelihood.

    Like the fitter, it multiplies only the rows that touch each process, and keeps rates apart from shapes.
    """
    given, size = inputs(), len(YIELDS)
    changes = np.concatenate([given.up - given.down, given.up + given.down]) / 2  # by theta and by |theta|
    is_rate = np.tile(np.arange(RATES + SHAPES) < RATES, 2)
    data = {"nominal": given.nominal, "counts": given.counts * 1.0, "rates": changes[..., 0] * is_rate[:, None, None]}
    rows = [np.flatnonzero(changes[:, k].any(axis=(1, 2)) & ~is_rate) for k in range(size)]
    data |= {f"shapes{k}": changes[rows[k], k].reshape(len(rows[k]), -1) for k in range(size)}
    constant = special.gammaln(given.counts + 1.0).sum()

    def log_likelihood(p, d, xp=np):
        features = xp.concatenate([p[size:], xp.abs(p[size:])])
        shapes = xp.stack([features[rows[k]] @ d[f"shapes{k}"] for k in range(size)]).reshape(d["nominal"].shape)
        factors = xp.maximum(1 + xp.tensordot(features, d["rates"], 1)[..., None] + shapes, 0)
        mu = xp.tensordot(p[:size], d["nominal"] * factors, 1)
        return xp.sum(d["counts"] * xp.log(mu) - mu) - constant - 0.5 * xp.sum(p[size:] ** 2)

    thetas = {f"theta{index}": (-THETA_LIMIT, THETA_LIMIT) for index in range(RATES + SHAPES)}
    return Problem(ranges() | thetas, log_likelihood, data)


def microseconds_a_point(function, points) -> float:
    calls, start = 0, time.process_time()
    while time.process_time() - start < 0.5:
        function(points)
        calls += len(points)
    return 1e6 * (time.process_time() - start) / calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true", help="also fit to 1,000 effective draws")
    fit = parser.parse_args().fit
    thetas = 0.3 * np.random.default_rng(1).normal(size=(32, RATES + SHAPES))
    points = np.column_stack([np.tile(list(YIELDS.values()), (len(thetas), 1)), thetas])
    for label, entries in (("exact templates", None), ("300,000 entries a process", 3e5)):
        start = time.process_time()
        fitter = build(entries)
        print(f"{label}: built in {time.process_time() - start:.2f} s")
        for what, hook in (("value", fitter.log_likelihood_batch), ("gradient", fitter.log_likelihood_gradient_batch)):
            alone, batched = (microseconds_a_point(hook, points[:count]) for count in (1, len(points)))
            print(f"  {what}: {alone:.0f} us alone, {batched:.0f} us a point in batches of {len(points)}")
        if fit:
            start = time.process_time()
            result = fitter.fit(seed=1, ess=1000)
            print(f"  fit: {time.process_time() - start:.1f} s, {result.posterior.marginal('signal')!r}")


if __name__ == "__main__":
    main()
