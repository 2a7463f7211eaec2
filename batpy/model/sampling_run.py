"""One run of the chains: the pre-run, the main run, and the verdict."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from batpy.core.arrays import Array
from batpy.core.errors import ConvergenceError
from batpy.core.named import Named
from batpy.core.priors import Flat
from batpy.core.seeding import stream
from batpy.engines.exploration.starts import chain_starts
from batpy.engines.sampling import auto
from batpy.engines.sampling.kernel import PreRun, Start
from batpy.engines.sampling.learned.pre_run import DEFAULT_CHAINS
from batpy.engines.sampling.main_run import PRE_RUN_STREAM, Goal, MainRun, Position, first_position
from batpy.engines.sampling.record import Kept, Record
from batpy.engines.sampling.walk import pre_run as walk
from batpy.evaluation.method import Mismatch
from batpy.model.problem import Problem
from batpy.model.progress import progress_bar
from batpy.model.proposals import start_points, walk_kernel
from batpy.model.sample_options import SampleOptions
from batpy.results.posterior import Posterior
from batpy.results.run import Run

_MOST_NAMED = 8
_PRIOR_LEVELS = np.linspace(0.0005, 0.9995, 200)


@dataclass(frozen=True, eq=False, repr=False)
class Draws(Named):
    """New draws for a callback: `draws["A"]` is a (chain, draw) array, and `first` counts the draws before them.

    If `first` is 0 again, the sampler has started afresh and dropped the earlier draws.
    """

    first: int = 0


def run_chains(problem: Problem, options: SampleOptions, seed: int, progress: bool | None) -> Posterior:
    """The posterior of `problem`, or a `ConvergenceError`."""
    problem.check_free()
    names = tuple(variable.name for variable in problem.sampled)
    record = Record(problem.sampled, options.online(names))
    options.listed(names), options.goal(options.chains or DEFAULT_CHAINS, len(names))  # fail before the work
    with progress_bar(problem.likelihood, problem.name, progress) as advance:
        start = _pre_run(problem, options, seed)
        if start.pre_run.failed:
            raise _pre_run_failure(problem, options, seed, start)
        goal = options.goal(start.chains, len(names))
        run = MainRun(problem.target, first_position(start, goal), goal, record, seed, problem.observe)
        try:
            advance(0.0)
            for values in run:
                advance(min(1.0, run.position.iterations / run.position.next_check))
                if options.callback is not None and values.size:
                    options.callback(Draws(names, values[:-2], record.length - values.shape[2]))
        except BaseException as error:
            if record.length and not isinstance(error, Mismatch):
                partial = _posterior(problem, options, seed, record.kept(), None, start.pre_run, run.position)
                error.posterior = _judged(partial, goal)  # type: ignore[attr-defined]
                error.add_note(f"The {record.length:,} draws a chain made so far are in this exception's .posterior.")
            raise
    posterior = _judged(
        _posterior(problem, options, seed, record.kept(), run.diagnosis, start.pre_run, run.position), goal
    )
    if not posterior.converged:
        raise ConvergenceError(_verdict(posterior, goal, options), posterior)
    return posterior


def _pre_run(problem: Problem, options: SampleOptions, seed: int) -> Start:
    target, rng = problem.target, stream(seed, PRE_RUN_STREAM)
    points = None if isinstance(options.start, str | None) else start_points(problem, options.start)
    if not options.walks:
        planned = options.ess or (options.iterations or 0) * (options.chains or DEFAULT_CHAINS) / 2
        return auto.pre_run(target, options.proposal, rng, planned, options.chains, points)
    chains = options.chains or (len(points) if points is not None and len(points) > 1 else DEFAULT_CHAINS)
    kernel = walk_kernel(problem, options.proposal, chains, options.pre_run)
    starts = chain_starts(target, rng, chains, (options.start or "random") if points is None else points)
    ahead = options.iterations or int(10 * (options.ess or 0) / chains)
    return walk.pre_run(
        target, kernel, start_points(problem, starts), options.pre_run, rng, ahead, options.keep_pre_run
    )


def _posterior(
    problem: Problem,
    options: SampleOptions,
    seed: int,
    kept: Kept,
    diagnosis: Array | None,
    pre_run: PreRun,
    position: Position,
) -> Posterior:
    run = Run(
        position.kernel.description,
        seed,
        problem.likelihood.description,
        options.recorded(),
        problem.likelihood.calls,
        position.iterations,
        position.accepted.mean(axis=0) / position.iterations if position.iterations else pre_run.efficiencies[-1],
        (),
        pre_run,
        position,
    )
    diagnosis = kept.diagnose(problem.sampled) if diagnosis is None else diagnosis
    listed = options.listed([variable.name for variable in problem.sampled])
    return Posterior(problem.name, problem.variables, kept, diagnosis, run, listed, prior_curves(problem, kept))


def prior_curves(problem: Problem, kept: Kept) -> dict[str, Array]:
    """Each free parameter's own prior as `[x, density]`, over its bulk and over the draws."""
    curves = {}
    for variable, prior, draws in zip(problem.free, problem.target.marginal_priors, kept.values, strict=False):
        if prior.proper and not problem.target.joint_prior:
            x = np.array([prior.lower, prior.upper])
            if not isinstance(prior, Flat):
                x = np.union1d(prior.ppf(_PRIOR_LEVELS), np.linspace(draws.min(), draws.max(), 100))
            curves[variable.name] = np.array([x, prior.pdf(x)])
    return curves


def _judged(posterior: Posterior, goal: Goal) -> Posterior:
    return _failing(posterior, np.flatnonzero(~(goal.shortfalls(posterior.diagnosis) <= 1)).tolist())


def _failing(posterior: Posterior, rows: list[int]) -> Posterior:
    failed = tuple(posterior.sampled[row].name for row in rows)
    return dataclasses.replace(posterior, run=dataclasses.replace(posterior.run, failed=failed))


def _verdict(posterior: Posterior, goal: Goal, options: SampleOptions) -> str:
    failed = sorted(posterior.run.failed, key=posterior.ess.__getitem__)
    figures = [
        f"{name!r} (R = {posterior.r_value[name]:.3f}, ESS {posterior.ess[name]:.0f}, "
        f"tail ESS {posterior.tail_ess[name]:.0f})"
        for name in failed[:_MOST_NAMED]
    ]
    more = f" and {len(failed) - _MOST_NAMED} more" if len(failed) > _MOST_NAMED else ""
    remedy = "Raise iterations, or ask for ess=" if goal.ess is None else "Raise max_iterations or lower ess"
    other = 'try proposal="auto"' if options.walks else "choose parameters in which the posterior is rounder"
    return (
        f"After {posterior.run.iterations:,} iterations the chains have not converged in {', '.join(figures)}{more}. "
        f"{remedy}, or {other}. The draws are in this error's .posterior."
    )


def _pre_run_failure(problem: Problem, options: SampleOptions, seed: int, start: Start) -> ConvergenceError:
    course, block = start.pre_run, start.pre_run.block
    assert block is not None
    observed = problem.observe(block.points.reshape(len(block.points), -1).T).reshape(-1, *block.points.shape[1:])
    record = Record(problem.sampled, None)
    record.add(np.concatenate([block.points, observed, block.log_likelihood[None], block.log_prior[None]]))
    posterior = _posterior(problem, options, seed, record.kept(), None, course, Position(start.kernel, start.state, 0))
    figures = [
        f"{problem.free[row].name!r} (R = {course.r_values[-1, row]:.3f}, "
        f"efficiency {course.efficiencies[-1, row]:.0%})"
        for row in course.failed[:_MOST_NAMED]
    ]
    return ConvergenceError(
        f"After {course.calls[-1]:,} iterations the pre-run has not converged in {', '.join(figures)}. Try "
        'proposal="auto", or PreRunSettings(max_iterations=...); a parameter with an infinite range may need finite '
        "limits. The pre-run's last draws are in this error's .posterior.",
        _failing(posterior, list(course.failed)),
    )
