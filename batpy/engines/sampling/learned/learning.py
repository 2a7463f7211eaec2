"""Learning the mixture: try it on fresh draws, refit it to all draws so far, and repeat while that pays."""

import math
from typing import NamedTuple

import numpy as np

from batpy.core.arrays import Array
from batpy.engines.exploration.basins import Summits
from batpy.engines.exploration.chart import Sample, Space, joined
from batpy.engines.exploration.mixture import Mixture, blend
from batpy.engines.sampling.learned.fitting import Training, fit, grown
from batpy.engines.sampling.learned.independence import propose
from batpy.engines.sampling.learned.local import Walkers
from batpy.stats.weights import effective_number, independence_time, log_sum, normalised, resample

_BROAD_SHARE = 0.01
_EVEN_SHARE = 0.04  # spread evenly over the components, so that a light one is still tried
_BEST_TIME = 1.25
_MOST_ROUNDS = 30
_MOST_COMPONENTS = 48
_SURPRISING_WEIGHT = math.log(15.0)


class Trial(NamedTuple):
    """How a proposal did on fresh draws. `time` is the expected number of proposals for one effective draw."""

    proposal: Mixture
    sample: Sample
    log_weights: Array
    time: float

    @property
    def effective_draws(self) -> float:
        return len(self.log_weights) / self.time


class Learner:
    """Improves `mixture` for a run of `planned_ess`. `broad` is added to every proposal and never fitted."""

    def __init__(
        self, space: Space, mixture: Mixture, broad: Mixture, planned_ess: float, rng: np.random.Generator
    ) -> None:
        self.space, self.mixture, self.broad, self.planned_ess, self.rng = space, mixture, broad, planned_ess, rng
        self.trials: list[tuple[int, float]] = []  # likelihood calls so far, and the acceptance to expect
        self.length = 0.5
        self._pool: list[tuple[Sample, Array]] = []
        self._numbers = (space.size + 1) * (space.size + 2) // 2  # that describe one component

    def add(self, sample: Sample, weights: Array) -> None:
        """Remember points. Their weights should add up to their effective number."""
        kept = np.flatnonzero(weights > 1e-5 * weights.max())
        self._pool.append((sample.take(kept), weights[kept]))

    def attempt(self, count: int) -> Trial:
        """Try the mixture on `count` fresh draws, and remember them."""
        mixture = self.mixture
        weights = (1 - _EVEN_SHARE) * mixture.weights + _EVEN_SHARE / len(mixture)
        proposal = blend(
            [(1 - _BROAD_SHARE, Mixture(weights, mixture.means, mixture.roots)), (_BROAD_SHARE, self.broad)]
        )
        sample, log_weights = propose(self.space, proposal, self.rng, count)
        time = independence_time(log_weights)
        if math.isfinite(time):
            # A single huge weight must not wipe out what the other points say.
            weights = normalised(log_weights)
            for _ in range(3):
                weights = np.minimum(weights, weights.sum() / math.sqrt(count))
            self.add(sample, weights * effective_number(weights) / weights.sum())
        self.trials.append((self.space.target.log_likelihood.calls, 2 / (1 + time)))
        return Trial(proposal, sample, log_weights, time)

    def first_count(self) -> int:
        cheap = 1500 + 10 * self._numbers
        return int(max(min(cheap, 0.02 / self.space.cost), min(cheap, 300 + 0.1 * self.planned_ess)))

    def learn(self, best: Trial) -> Trial:
        """Go on from a first trial, and return the best one."""
        latest, idle = best, 0
        for _ in range(_MOST_ROUNDS):
            count = int(
                np.clip(
                    min(latest.time, 12) * max(200, 4 * self._numbers * len(self.mixture) ** 0.7),
                    self.first_count(),
                    60_000,
                )
            )
            surprised = self._add_missed_peaks(latest)
            if not surprised and best.effective_draws > 100 and not self._pays(best, count, idle):
                break
            if latest.effective_draws < 30 + 2 * self.space.size:
                self.walk(self.starts(int(np.clip(8 * self.space.size, 200, 800))), 10 + 2 * self.space.size)
            self.refit(grow=len(self.trials) > 1 or self.space.size < 4)
            latest = self.attempt(count)
            idle = 0 if latest.time < 0.88 * best.time or surprised else idle + 1
            # A small trial can look good because it met no heavy weight, so the newer one gets some credit.
            if surprised or self._seconds(latest) < 1.3 * self._seconds(best):
                best = latest
            if idle >= 4:
                break
        return best

    def _seconds(self, trial: Trial) -> float:
        """The estimated time of the main run with this proposal."""
        return self.planned_ess * trial.time * (self.space.cost + trial.proposal.cost)

    def _pays(self, best: Trial, count: int, idle: int) -> bool:
        saving = 0.5 ** (1 + idle) * self._seconds(best) * (1 - _BEST_TIME / best.time)
        fitting = 2e-3 + 20 * min(count, 6000) * best.proposal.cost
        # Heavy weights mean tails that are covered badly, which costs accuracy before it costs time.
        ragged = best.log_weights.max() - log_sum(best.log_weights) > math.log(
            min(0.004, 40 / len(best.log_weights)) + 4 / count
        )
        return saving > count * (self.space.cost + best.proposal.cost) + fitting or (ragged and idle < 2)

    def training(self) -> Training:
        sample, weights = joined([sample for sample, _ in self._pool]), np.concatenate([w for _, w in self._pool])
        return Training(sample.y, sample.log_density, weights)

    def starts(self, count: int) -> Sample:
        """Remembered points, drawn by their weights."""
        weights = np.concatenate([weights for _, weights in self._pool])
        return joined([sample for sample, _ in self._pool]).take(
            self.rng.permutation(resample(self.rng, weights, count))
        )

    def walk(self, starts: Sample, moves: int) -> Sample:
        """Let walkers spread by local moves, remember where they went, and return where they ended."""
        walkers, visited = Walkers(self.space, self.mixture, starts, self.length), []
        for move in range(moves):
            walkers.move(self.rng, tune=True)
            if (moves - 1 - move) % max(1, moves // 8) == 0 and 2 * move >= moves:
                visited.append(walkers.sample)
        self.length, sample = walkers.length, joined(visited)
        self._pool = [(old, 0.5 * weights) for old, weights in self._pool[-12:]]
        self.add(sample, np.full(len(sample.log_density), 0.4))
        return walkers.sample

    def refit(self, grow: bool, passes: int = 1) -> None:
        training = self.training()
        affordable = min(_MOST_COMPONENTS, training.weights.sum() / (10 + 1.5 * self._numbers))
        extra = int(min(len(self.mixture) + 1, affordable - len(self.mixture))) if grow else 0
        training = training.thinned(
            self.rng, max(1500, int(3 * self._numbers * (len(self.mixture) + max(extra, 0))), 20 * self._numbers)
        )
        mixture = grown(self.mixture, training, self.rng, extra) if extra > 0 else self.mixture
        for _ in range(passes):
            mixture = fit(mixture, training, 2 if len(mixture) == 1 else 7)
        self.mixture = mixture.take(np.flatnonzero(mixture.weights > 1e-6))

    def _add_missed_peaks(self, trial: Trial) -> bool:
        """Climb from points that weigh much because the posterior is high there, and add any new peak."""
        if not math.isfinite(trial.time):
            return False
        log_mean = log_sum(trial.log_weights) - math.log(len(trial.log_weights))
        heavy = np.argsort(-trial.log_weights)[:8]
        heavy = heavy[trial.log_weights[heavy] > log_mean + _SURPRISING_WEIGHT]
        if not len(heavy):
            return False
        nearest = self.mixture.distances(trial.sample.y[:, heavy]).argmin(axis=0)
        expected = log_mean + (np.log(self.mixture.weights) - self.mixture.log_volumes)[nearest]
        heavy = heavy[trial.sample.log_density[heavy] > expected + 1]
        return len(heavy) > 0 and self.add_peaks(trial.sample.y[:, heavy], log_mean)

    def add_peaks(self, starts: Array, log_evidence: float) -> bool:
        """Climb from `starts`, and add the peaks that the mixture falls far short of. Returns whether it found any."""
        summits = Summits(self.space, np.diag(self.broad.roots[0]))
        summits.add_climbs(starts, np.zeros(starts.shape[1], int))
        peaks = summits.mixture(summits.weighty())
        masses = np.array(summits.log_masses)[summits.weighty()] - log_evidence
        short = masses - peaks.log_volumes - self.mixture.log_density(peaks.means.T) > _SURPRISING_WEIGHT
        missed = np.flatnonzero(short & (masses > -9))
        if len(missed):
            share = float(np.clip(np.exp(min(log_sum(masses[missed]), 0.0)), 0.05, 0.5))
            self.mixture = blend([(1 - share, self.mixture), (share, peaks.take(missed))])
            self._pool = [(sample, 0.1 * weights) for sample, weights in self._pool]
            self.attempt(self.first_count())
        return len(missed) > 0
