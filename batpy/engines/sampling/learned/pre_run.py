"""The default pre-run: from the ranges to a frozen kernel.

Climbs come first, as they are cheap and exact for smooth peaks. Tempered populations join in where the
climbs are in doubt or their Gaussians fit badly. The learned mixture then serves as an independence
proposal if its trial allows, and shapes local moves otherwise.
"""

import math

import numpy as np

from batpy.core.arrays import Array
from batpy.core.target import Target
from batpy.engines.exploration.basins import EXPLORATIONS, Survey, survey
from batpy.engines.exploration.chart import Sample, Space, joined
from batpy.engines.exploration.mixture import Mixture, blend
from batpy.engines.exploration.tempering import temper
from batpy.engines.sampling.kernel import Block, PreRun, Start
from batpy.engines.sampling.learned.bend import Bent
from batpy.engines.sampling.learned.independence import Independence, packed
from batpy.engines.sampling.learned.learning import Learner
from batpy.engines.sampling.learned.local import Local, Walkers
from batpy.engines.sampling.learned.trial import Trial
from batpy.engines.sampling.main_run import SPREAD_ERROR, SPREAD_ESS
from batpy.stats.convergence import effective_size
from batpy.stats.weights import normalised, resample

DEFAULT_CHAINS = 5
_DOUBTFUL_TIME = 12.0  # proposals for one effective draw, at the first trial
_LONGEST_TIME = 40.0
_FEW_PEAKS = 8  # more are often summits along one ridge
_CHEAP_SECONDS = 1e-5
_MOST_MARGIN = 5.0
_MOST_RELEARNINGS = 4
_LARGEST_TEMPERED_SIZE = 30
_AGREEING_R = 1.1
_AGREEING_EVIDENCES = 1.0  # standard deviation of their logarithms

Rounds = list[tuple[int, Array]]


def pre_run(
    target: Target, rng: np.random.Generator, planned_ess: float, chains: int | None, hints: Array | None
) -> Start:
    """A kernel for about `planned_ess` effective draws. Without `chains`, local moves take as many as suits them."""
    with np.errstate(all="ignore"):
        learner, trial, rounds = learn_proposal(target, rng, planned_ess, hints)
        return independence_start(learner, trial, rounds, chains) or local_start(learner, trial, rounds, chains)


def learn_proposal(
    target: Target, rng: np.random.Generator, planned_ess: float, hints: Array | None = None
) -> tuple[Learner, Trial, Rounds]:
    """Explore and learn. Returns the learner, its best trial, and the explorations' R by round."""
    found = survey(target, rng, 0.01 + 0.1 * planned_ess * target.cost, hints)
    learner = Learner(found.space, found.basins, found.broad, planned_ess, rng)
    learner.add(found.space.evaluate(found.basins.means.T), found.basins.weights)
    trial, rounds = learner.attempt(learner.first_count()), found.rounds
    if len(found.basins) == 1 and found.smooth:
        trial = learner.bend(trial, found.basins.roots[0])
    doubtful = trial.time > _DOUBTFUL_TIME * max(1.0, target.size / 4) or not trial.covers(found.strays)
    if (doubtful or not found.smooth) and target.size <= _LARGEST_TEMPERED_SIZE:
        rounds = rounds + _add_tempering(learner, found)
        if isinstance(trial.proposal, Mixture) or not trial.covers(learner.starts(1000)):
            trial = learner.attempt(2 * learner.first_count())
        if not (found.smooth and 1 < np.sum(found.basins.weights > 0.01) <= _FEW_PEAKS):
            trial = learner.bend(trial, None)
    return learner, learner.learn(trial), rounds


def _add_tempering(learner: Learner, found: Survey) -> Rounds:
    """Run tempered populations, larger ones while they disagree, and fit the mixture to all their walkers too."""
    space, rng, rounds = learner.space, learner.rng, []
    walkers = int(np.clip(2e-4 / space.cost, 40 + 4 * space.size, 160 + 8 * space.size))
    for effort in (1, 2):
        populations = temper(space, found.broad, rng, EXPLORATIONS, effort * walkers, effort * (3 + space.size // 2))
        if populations is None:
            continue
        shares = 0.7 * normalised(populations.log_evidences) + 0.3 / EXPLORATIONS
        if populations.log_evidences.max() > found.log_evidence - 10:
            learner.add(populations.walkers, 0.5 * EXPLORATIONS * shares.repeat(effort * walkers))
        rounds.append((space.target.log_likelihood.calls, populations.r_values()))
        if rounds[-1][1].max() < _AGREEING_R and populations.log_evidences.std() < _AGREEING_EVIDENCES:
            break
    cloud = learner.training()
    mean = cloud.y @ cloud.weights / cloud.weights.sum()
    widths = np.sqrt((cloud.y - mean[:, None]) ** 2 @ cloud.weights / cloud.weights.sum())
    if np.all(widths > 0):
        basins = learner.mixture.take(np.argsort(-learner.mixture.weights)[: 160 if found.smooth else 32])
        learner.mixture = blend([(0.5, basins), (0.5, Mixture(np.ones(1), mean[None], np.diag(widths)[None]))])
    for _ in range(2):
        learner.refit(grow=True)
    return rounds


def relearn(space: Space, kernel: Independence, block: Block, rng: np.random.Generator) -> Start:
    """A new kernel, after `block` has met a place that the mixture covers far too thinly."""
    with np.errstate(all="ignore"):
        components = np.arange(len(kernel.covering))
        mixture, broad = (kernel.covering.take(components[:-1]), kernel.covering.take(components[-1:]))
        learner = Learner(space, mixture, broad, kernel.planned_ess, rng)
        visited = space.evaluate(space.coordinates(block.points.reshape(space.size, -1)))
        log_weights = visited.log_density - kernel.proposal.log_density(visited.y)
        heaviest = visited.take(np.full(100, log_weights.argmax()))
        learner.attempt(len(log_weights) * kernel.stride, kernel.proposal)
        learner.walk(heaviest, 6 + space.size)
        learner.refit(grow=True)
        learner.add_peaks(heaviest.y[:, :1], float(np.median(log_weights)))
        trial = learner.attempt(2 * learner.first_count())
        if isinstance(kernel.proposal, Bent):
            trial = learner.bend(trial._replace(time=max(trial.time, _LONGEST_TIME)), kernel.proposal.root)
        trial = learner.learn(trial)
        chains = None if block.points.shape[1] == DEFAULT_CHAINS else block.points.shape[1]
        start = independence_start(learner, trial, [], chains, kernel.relearned + 1)
        return start or local_start(learner, trial, [], chains)


def independence_start(
    learner: Learner, trial: Trial, rounds: Rounds, chains: int | None, relearned: int = 0
) -> Start | None:
    """The start of an independence sampler, or None if the trial shows that it would not serve."""
    space, rng = learner.space, learner.rng
    if trial.time < _LONGEST_TIME and trial.effective_draws > 50 and relearned <= _MOST_RELEARNINGS:
        chains = chains or DEFAULT_CHAINS
        stride = max(1, int(trial.time / 2.5))
        proposals = np.clip(0.08 * learner.planned_ess * trial.time, 200, min(20_000, 2000 + 100_000 / space.size))
        proposals = max(proposals, min(4000, 1e-3 / space.cost))
        steps = math.ceil(proposals / (chains * stride))
        kernel = Independence(
            space.chart, trial.proposal, learner.covering(), steps, stride, trial.time, learner.planned_ess, relearned
        )
        starts = trial.sample.take(rng.permutation(resample(rng, normalised(trial.log_weights), chains)))
        starts = starts._replace(log_density=starts.log_density - trial.proposal.log_density(starts.y))
        margin = _margin(learner, trial)
        return Start(kernel, packed(starts), chains, margin * max(1.0, trial.time / stride), _course(learner, rounds))
    return None


def _margin(learner: Learner, trial: Trial) -> float:
    """How much longer than the ESS alone calls for the run should be before it is first checked."""
    if learner.space.cost > _CHEAP_SECONDS:
        return 1.0
    # A run that has not met its long tails yet cannot know that it needs them, but the trial has sought them out.
    masses = normalised(trial.log_weights)
    points = trial.sample.points[~learner.space.target.periodic][:, masses > 0]
    masses = masses[masses > 0]
    squares = ((points - (points @ masses)[:, None]) / np.ptp(points, axis=1, keepdims=True)) ** 2
    kurtosis = np.nanmax(squares**2 @ masses / (squares @ masses) ** 2, initial=1.0)
    for_spread = min((kurtosis - 1) / (2 * SPREAD_ERROR) ** 2, _MOST_MARGIN) * min(SPREAD_ESS / learner.planned_ess, 1)
    # And a second check costs more than a few spare draws.
    return max(for_spread, 1 + (1 + math.log(learner.space.size)) * 2.5 / math.sqrt(learner.planned_ess))


def local_start(learner: Learner, trial: Trial, rounds: Rounds, chains: int | None) -> Start:
    """Burn in many walkers, refitting the mixture to them, until they have run for many autocorrelation times."""
    space, rng = learner.space, learner.rng
    count = max(chains or 0, int(np.clip(3e-4 / space.cost, 16, min(128, max(16, learner.planned_ess / 60)))))
    # Every peak gets a walker, so that one whose weight the jumps cannot find out shows in R.
    peaks = space.evaluate(learner.mixture.means[np.argsort(-learner.mixture.weights)[: count // 2]].T)
    peaks = peaks.take(np.flatnonzero(peaks.log_density > -np.inf))
    sample: Sample = joined([peaks, learner.starts(count - len(peaks.log_density))])
    moves = 40 + 10 * space.size
    for _ in range(5):
        sample = learner.walk(sample, moves)
        learner.refit(grow=True)
        walkers = Walkers(space, blend([(0.99, learner.mixture), (0.01, learner.broad)]), sample, learner.length)
        trace, stride = [], max(1, moves // 100)
        for move in range(moves):
            walkers.move(rng, tune=move < moves // 4)
            if move % stride == 0:
                trace.append(walkers.sample.y)
        sample, lines = walkers.sample, np.stack(trace, axis=-1)
        time = stride * lines[0].size / min(effective_size(line) for line in lines)
        if moves > 6 * time:
            break
        moves *= 2
    stride = int(np.clip(time / 3, 1, 500))
    kernel = Local(space.chart, walkers.mixture, walkers.length, max(4, 200 // stride), stride)
    chains = chains or count
    return Start(
        kernel, packed(sample.take(np.arange(chains))), chains, min(time / stride, 6.0), _course(learner, rounds)
    )


def _course(learner: Learner, rounds: Rounds) -> PreRun:
    unmeasured = np.full(learner.space.size, np.nan)
    rows = [(calls, r_values, unmeasured) for calls, r_values in rounds]
    rows += [(calls, unmeasured, np.full(learner.space.size, acceptance)) for calls, acceptance in learner.trials]
    calls, r_values, efficiencies = map(np.array, zip(*sorted(rows, key=lambda row: row[0]), strict=True))
    return PreRun(calls, r_values, efficiencies, unit="likelihood calls")
