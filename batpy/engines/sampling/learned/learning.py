"""Learning the mixture: try it on fresh draws, refit it to all draws so far, and repeat while that pays."""

import math

import numpy as np

from batpy.core.arrays import Array
from batpy.engines.exploration.basins import Summits
from batpy.engines.exploration.chart import Sample, Space, joined
from batpy.engines.exploration.mixture import Mixture, blend
from batpy.engines.sampling.learned.bend import Bent
from batpy.engines.sampling.learned.bend_fitting import fit_bend
from batpy.engines.sampling.learned.fitting import Training, fit, grown
from batpy.engines.sampling.learned.independence import Proposal
from batpy.engines.sampling.learned.local import Walkers
from batpy.engines.sampling.learned.trial import Trial, try_out
from batpy.stats.weights import effective_number, log_sum, normalised, resample

_BROAD_SHARE = 0.01
_EVEN_SHARE = 0.04  # spread evenly over the components, so that a light one is still tried
_BEST_TIME = 1.25
_MOST_ROUNDS = 30
_MOST_BENDS = 10
_MOST_HUNTS = 4
_HUNTING_POWER = 2.5
_HUNTED_SHARE = 0.08
_HUNTED_WEIGHT = math.log(150.0)
_GOOD_BENT_TIME = 5.0
_MOST_COMPONENTS = 64
_SURPRISING_WEIGHT = math.log(15.0)


class Learner:
    """Improves `mixture` for a run of `planned_ess`. `broad` is added to every proposal and never fitted."""

    def __init__(
        self, space: Space, mixture: Mixture, broad: Mixture, planned_ess: float, rng: np.random.Generator
    ) -> None:
        self.space, self.mixture, self.broad, self.planned_ess, self.rng = (space, mixture, broad, planned_ess, rng)
        self.trials: list[tuple[int, float]] = []  # likelihood calls so far, and the acceptance to expect
        self.length = 0.5
        self._landmarks = space.evaluate(mixture.means.T)  # a proposal of one piece must reach all these peaks
        self._pool: list[tuple[Sample, Array]] = []
        self._numbers = (space.size + 1) * (space.size + 2) // 2  # that describe one component

    def add(self, sample: Sample, weights: Array) -> None:
        """Remember points. Their weights should add up to their effective number."""
        kept = np.flatnonzero(weights > 1e-5 * weights.max())
        self._pool.append((sample.take(kept), weights[kept]))

    def covering(self) -> Mixture:
        """The mixture as it is proposed from: with the broad component, and no component too light to be tried."""
        mixture = self.mixture
        weights = (1 - _EVEN_SHARE) * mixture.weights + _EVEN_SHARE / len(mixture)
        return blend([(1 - _BROAD_SHARE, Mixture(weights, mixture.means, mixture.roots)), (_BROAD_SHARE, self.broad)])

    def attempt(self, count: int, proposal: Proposal | None = None) -> Trial:
        """Try a proposal, by default the mixture, on `count` fresh draws, and remember them."""
        trial = try_out(self.space, proposal or self.covering(), self.rng, count)
        _, sample, log_weights, time = trial
        if math.isfinite(time):
            # A single huge weight must not wipe out what the other points say.
            weights = normalised(log_weights)
            for _ in range(3):
                weights = np.minimum(weights, weights.sum() / math.sqrt(count))
            self.add(sample, weights * effective_number(weights) / weights.sum())
        self.trials.append((self.space.target.log_likelihood.calls, 2 / (1 + time)))
        return trial

    def first_count(self) -> int:
        cheap = 1500 + 10 * self._numbers
        return int(max(min(cheap, 0.02 / self.space.cost), min(cheap, 300 + 0.1 * self.planned_ess)))

    def bend(self, best: Trial, root: Array | None) -> Trial:
        """Try bent Gaussians while that pays, and return the best trial. `root` is as for `fit_bend`."""
        latest, idle = best, 0
        for _ in range(_MOST_BENDS):
            count, fitting = (self._next_count(latest, 1), 1e-3 * self.space.size * (1 + self.space.size / 20))
            if latest.time > _GOOD_BENT_TIME:  # draws are what it lacks, so spend as much on them as on the fit
                count = max(count, int(fitting / (self.space.cost + 5e-8 * self.space.size)))
            if best.effective_draws > 100 and not self._pays(best, count, fitting, idle):
                break
            self._spread_if_thin(latest)
            training = self.training().flattened(self.rng, 3000 + 200 * self.space.size)
            latest = self.attempt(count, fit_bend(root, training.y, training.weights))
            # The earlier points lack the tails that their proposals did not reach.
            fading = 0.3 if latest.effective_draws > 3 else 1.0
            self._pool = [(sample, fading * weights) for sample, weights in self._pool[:-1]] + self._pool[-1:]
            best, improved = self._better(best, latest) if latest.covers(self._landmarks) else (best, False)
            idle = 0 if improved else idle + 1
            if idle >= 2:
                break
        return best

    def _next_count(self, latest: Trial, components: int) -> int:
        wanted = min(latest.time, 12) * max(200, 4 * self._numbers * components**0.7)
        return int(np.clip(wanted, self.first_count(), 60_000))

    def _spread_if_thin(self, latest: Trial) -> None:
        size = self.space.size
        if latest.effective_draws < 30 + 2 * size and sum(weights.sum() for _, weights in self._pool) < 100 + 10 * size:
            self.walk(self.starts(int(np.clip(8 * size, 200, 800))), 10 + 2 * size)

    def _better(self, best: Trial, latest: Trial) -> tuple[Trial, bool]:
        """The better of two trials, each also judged on the other's draws, and whether the latest is clearly so."""
        old = best.rechecked(latest)
        new = latest.rechecked(best) if best.effective_draws > 0.2 * latest.effective_draws else latest
        return (new if self._seconds(new) < 1.2 * self._seconds(old) else old), new.time < 0.85 * old.time

    def _hunt(self, trial: Trial) -> bool:
        """Send walkers from the heaviest draws to where the mixture falls shortest. True if that is by much.

        Draws from the mixture cannot show what it does not reach, such as the far end of a ridge.
        """
        size = self.space.size
        count, moves = int(np.clip(3e-4 / self.space.cost, 30, 200)), 10 + 4 * size
        if not isinstance(trial.proposal, Mixture) or count * moves * self.space.cost > 0.3 * self._seconds(trial):
            return False
        masses = normalised(trial.log_weights)
        alive = np.flatnonzero(masses > 0)
        sample, masses = trial.sample.take(alive), masses[alive]
        starts = sample.take(np.argsort(-masses * _outlying(sample, masses))[:count])
        walkers, visited = (Walkers(self.space, trial.proposal, starts, self.length, _HUNTING_POWER), [])
        for move in range(moves):
            walkers.move(self.rng, tune=True)
            if (moves - 1 - move) % (moves // 8) == 0 and 2 * move >= moves:
                visited.append(walkers.sample)
        sample, share = (joined(visited), _HUNTED_SHARE * sum(weights.sum() for _, weights in self._pool))
        self.add(sample, np.full(len(sample.log_density), share / len(sample.log_density)))
        return bool(walkers.log_weights.max() > trial.log_evidence + _HUNTED_WEIGHT)

    def learn(self, best: Trial) -> Trial:
        """Go on from a first trial, and return the best one."""
        latest, idle, hunts = best, 0, _MOST_HUNTS
        for _ in range(_MOST_ROUNDS):
            count = self._next_count(latest, len(self.mixture))
            fitting = 2e-3 + 40 * self._training_size(2 * len(self.mixture)) * self.mixture.cost
            surprised = self._add_missed_peaks(latest)
            bent_well = isinstance(best.proposal, Bent) and best.time < _GOOD_BENT_TIME
            ragged = hunts > 0 and best.time > _BEST_TIME + 0.3 and self._hunt(best)
            hunts -= ragged
            if (
                not (surprised or ragged)
                and best.effective_draws > 100
                and (bent_well or not self._pays(best, count, fitting, idle))
            ):
                break
            self._spread_if_thin(latest)
            self.refit(grow=len(self.trials) > 1 or self.space.size < 4)
            latest = self.attempt(count)
            best, improved = (latest, True) if surprised or ragged else self._better(best, latest)
            idle = 0 if improved else idle + 1
            if idle >= 4:
                break
        return best

    def _seconds(self, trial: Trial) -> float:
        """The estimated time of the main run with this proposal."""
        return self.planned_ess * trial.time * (self.space.cost + trial.proposal.cost)

    def _pays(self, best: Trial, count: int, fitting: float, idle: int) -> bool:
        """Whether another round, with `fitting` seconds of fitting and `count` draws, is likely to be worth it."""
        saving = 0.5 ** (1 + idle) * self._seconds(best) * (1 - _BEST_TIME / best.time)
        # Heavy weights mean tails that are covered badly, which costs accuracy before it costs time.
        heaviest = math.exp(best.log_weights.max() - log_sum(best.log_weights))
        if idle < 2 and heaviest > min(0.004, 40 / len(best.log_weights)) + 4 / count:
            saving = 2 * self._seconds(best)
        return saving > count * (self.space.cost + best.proposal.cost) + fitting

    def _training_size(self, components: int) -> int:
        return max(1500, self._numbers * max(3 * min(components, _MOST_COMPONENTS), 20))

    def training(self, stressing_tails: bool = False) -> Training:
        """All remembered points. Those far out weigh most on a standard deviation or a limit, and can be stressed."""
        sample, weights = (joined([sample for sample, _ in self._pool]), np.concatenate([w for _, w in self._pool]))
        stress = _outlying(sample, weights) if stressing_tails else np.ones(1)
        stress = stress * weights.sum() / np.sum(stress * weights)
        return Training(sample.y, sample.log_density + np.log(stress), weights * stress)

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

    def refit(self, grow: bool) -> None:
        training = self.training(stressing_tails=len(self.mixture) > 1)
        affordable = min(_MOST_COMPONENTS, training.weights.sum() / (10 + 1.5 * self._numbers))
        extra = int(min(len(self.mixture) + 1, 12, affordable - len(self.mixture))) if grow else 0
        training = training.flattened(self.rng, self._training_size(len(self.mixture) + max(extra, 0)))
        mixture = grown(self.mixture, training, self.rng, extra) if extra > 0 else self.mixture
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


def _outlying(sample: Sample, weights: Array) -> Array:
    """A factor for each point that is 1 in the bulk, and grows with its distance from the mean of any parameter."""
    offsets = np.abs(sample.points - (sample.points @ weights)[:, None] / weights.sum())
    pulls = offsets / (offsets @ weights / weights.sum() + 1e-300)[:, None]
    return np.clip(pulls.max(axis=0) / 3, 1.0, 3.0) ** 2
