"""Wall time of a run with a 5 ms likelihood on workers, and how far a cluster would scale.

    OMP_NUM_THREADS=1 python -m benchmarks.workers [--workers 2 4] [--sleep] [--dask] [--ess N]

The likelihood is the five-parameter histogram fit, made opaque, and computes for 5 ms of CPU time. It needs a free core
for each worker. With --sleep it waits instead, as for a remote service, so that any machine can stand in for a cluster.

The forecast replays the run's own batch sizes: a batch of n points on w workers takes ceil(n / w) calls, plus the
measured latency of a round trip and the measured time that this process spends on each errand.
"""

import argparse
import contextlib
import time

import numpy as np

from batpy.evaluation.auto import AutoEvaluator
from batpy.evaluation.workers.pool import Workers
from benchmarks.model import Benchmark
from benchmarks.problems import PROBLEMS

CALL_SECONDS = 0.005


class Costly(Benchmark):
    def __init__(self, seconds, sleep):
        super().__init__(PROBLEMS["histogram"])
        self.seconds, self.sleep = seconds, sleep

    def log_likelihood(self, params):
        end = time.thread_time() + self.seconds
        value = super().log_likelihood(np.frombuffer(params.tobytes()))
        if self.sleep:
            time.sleep(self.seconds)
        while not self.sleep and time.thread_time() < end:
            pass
        return value


@contextlib.contextmanager
def options_for(count, dask):
    if not dask:
        yield {"workers": count}
        return
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=count, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        yield {"executor": client}


def timed_run(model, ess, **options):
    start = time.perf_counter()
    posterior = model.sample(seed=1, ess=ess, progress=False, **options)
    return time.perf_counter() - start, posterior


def batch_sizes(ess):
    """The sizes of a run's likelihood calls, and the CPU seconds that the sampler itself takes."""
    sizes, call = [], AutoEvaluator.__call__
    AutoEvaluator.__call__ = lambda self, points: sizes.append(len(points)) or call(self, points)
    try:
        start = time.process_time()
        calls = timed_run(Costly(0.0, False), ess)[1].likelihood_calls
    finally:
        AutoEvaluator.__call__ = call
    seconds = time.process_time() - start
    return np.array(sizes + [1] * (calls - sum(sizes))), seconds


def overheads(options):
    """Seconds for a round trip, and this process's seconds for each errand."""
    with Workers(**options) as pool:
        items = [np.zeros((5, 10))] * (8 * pool.count)
        list(pool.map(len, items))
        trips, start = [], time.process_time()
        for _ in range(20):
            list(pool.map(len, items))
        each = (time.process_time() - start) / (20 * len(items))
        for _ in range(30):
            start = time.perf_counter()
            list(pool.map(len, items[:1]))
            trips.append(time.perf_counter() - start)
    return float(np.median(trips)), each


def forecast(sizes, own_seconds, trip, each, call_seconds, workers):
    errands = np.minimum(sizes, workers * np.clip(sizes * call_seconds / workers // 0.05, 1, 8))
    shared = np.where(sizes > 1, np.ceil(sizes / workers) * call_seconds + trip + each * errands, call_seconds)
    return (sizes.sum() * call_seconds + own_seconds) / (shared.sum() + own_seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workers", type=int, nargs="*", default=[2])
    parser.add_argument("--sleep", action="store_true")
    parser.add_argument("--dask", action="store_true")
    parser.add_argument("--ess", type=int, default=10_000)
    given = parser.parse_args()
    model = Costly(CALL_SECONDS, given.sleep)
    sizes, own_seconds = batch_sizes(given.ess)
    print(f"{sizes.sum():,} calls in {len(sizes)} batches, {np.sum(sizes == 1)} of them single points")
    if given.workers:
        alone, reference = timed_run(model, given.ess)
        print(f"no workers: {alone:.1f} s, {reference.run.pre_run.calls[-1]:,} calls in the pre-run", flush=True)
    for count in given.workers:
        with options_for(count, given.dask) as options:
            seconds, posterior = timed_run(model, given.ess, **options)
        same = np.array_equal(posterior["signal"], reference["signal"])
        print(f"{count} workers: {seconds:.1f} s, {alone / seconds:.2f} times as fast, same draws: {same}", flush=True)
    with options_for(2, given.dask) as options:
        trip, each = overheads(options)
    print(f"a round trip takes {1e3 * trip:.2f} ms, and an errand {1e3 * each:.2f} ms of this process")
    counts = (2, 8, 32, 128, 512)
    print("forecast for", *(f"{count:6}" for count in counts), "workers")
    for seconds in (CALL_SECONDS, 0.1, 10.0):
        print(f"{seconds:10g} s", *(f"{forecast(sizes, own_seconds, trip, each, seconds, n):6.1f}" for n in counts))


if __name__ == "__main__":
    main()
