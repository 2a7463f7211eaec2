"""The template likelihood against its definition, and its gradient against differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

import batpy
from batpy.core.histogram import make_histogram
from benchmarks import large_templates


def weighted(contents, variances):
    return make_histogram(contents, [np.arange(len(contents) + 1)], variances)


def maximised_directly(count, means, entries):
    """The joint likelihood of a count and the templates' entries at the best true means, less the entries' own best."""
    means, entries = np.array(means), np.array(entries, float)
    sampled = np.isfinite(entries)

    def loss(logs):
        total = means[~sampled].sum() + means[sampled] @ np.exp(logs)
        return entries[sampled] @ (np.expm1(logs) - logs) - stats.poisson.logpmf(count, total)

    return -optimize.minimize(loss, np.zeros(sampled.sum()), tol=1e-9).fun


def one_bin(count, entries):
    templates = {f"p{k}": [0.5] if np.isinf(a) else weighted([2.0], [4.0 / a]) for k, a in enumerate(entries)}
    return batpy.BCTemplateFitter([count], templates)


def test_prediction_follows_bats_formula_across_channels():
    data = {"ee": [12, 30, 9], "mumu": [20, 4]}
    signal = {"ee": np.array([0.5, 3.5, 1.0]), "mumu": np.array([2.5, 0.5])}
    background = {"ee": np.array([2.5, 2.0, 1.5]), "mumu": np.array([1.5, 0.5])}
    fitter = batpy.BCTemplateFitter(
        data,
        {"signal": signal, "background": background},
        {"sigma": (0, 10), "lumi": (0, 100)},
        yields={"signal": lambda sigma, lumi: sigma * lumi},
        efficiencies={"signal": {"ee": 0.4, "mumu": 0.2}},
    )
    fitter.add_rate_systematic("scale", 0.1, 0.05, processes="background")
    up, down = np.array([1.2, 1.0, 0.9]), np.array([0.9, 1.0, 1.3])
    fitter.add_shape_systematic("scale", "signal", {"ee": signal["ee"] * up}, {"ee": signal["ee"] * down})
    assert [v.name for v in fitter.variables] == ["sigma", "lumi", "background", "scale", "signal"]
    for theta, rate, shape in ((0.7, 0.1, up - 1), (-1.5, 0.05, 1 - down)):
        ee = 60 * 0.4 * signal["ee"] / 5 * (1 + theta * shape) + 40 * background["ee"] / 8 * (1 + theta * rate)
        mumu = 60 * 0.2 * signal["mumu"] / 3 + 40 * background["mumu"] / 8 * (1 + theta * rate)
        expected = stats.poisson.logpmf(data["ee"], ee).sum() + stats.poisson.logpmf(data["mumu"], mumu).sum()
        assert fitter.log_likelihood(np.array([3.0, 20.0, 40.0, theta])) == pytest.approx(expected, rel=1e-12)


def test_a_systematic_cannot_turn_a_process_negative():
    fitter = batpy.BCTemplateFitter([4], {"signal": [0.5], "background": [0.5]})
    fitter.add_rate_systematic("rate", 0.5, processes="signal")
    assert fitter.log_likelihood(np.array([10.0, 3.0, -4.0])) == pytest.approx(stats.poisson.logpmf(4, 3))


def test_a_mean_of_zero_allows_only_no_events():
    for template in ([0.5, 0.5], [5, 5]):
        assert batpy.BCTemplateFitter([0, 0], {"s": template}).log_likelihood(np.zeros(1)) == 0
        assert batpy.BCTemplateFitter([0, 1], {"s": template}).log_likelihood(np.zeros(1)) == -np.inf


@given(
    st.integers(0, 300),
    st.lists(st.tuples(st.floats(0.1, 200), st.sampled_from([1, 3.5, 40, 1e4, np.inf])), max_size=3),
)
def test_template_statistics_against_a_direct_maximisation(count, processes):
    means, entries = zip((20.0, 2), *processes, strict=True)
    found = one_bin(count, entries).log_likelihood(np.array(means))
    assert found == pytest.approx(maximised_directly(count, means, entries), abs=1e-6)


def test_an_empty_template_bin_may_hold_one_entry():
    fitter = batpy.BCTemplateFitter([90, 2], {"signal": [0.99, 0.01], "background": [9, 0]})
    first = maximised_directly(90, [9.9, 81.0], [np.inf, 9])
    second = 3 / 4 * stats.poisson.pmf(2, 0.1) + 1 / 4 * np.exp(maximised_directly(2, [0.1, 9.0], [np.inf, 1]))
    assert fitter.log_likelihood(np.array([10.0, 81.0])) == pytest.approx(first + np.log(second), abs=1e-6)


def test_a_toy_brings_its_own_templates():
    entries, shape = np.array([3, 1, 40, 0]), [0.6, 0.2, 0.2, 0.0]
    fitter = batpy.BCTemplateFitter([3, 1, 9, 0], {"signal": shape, "background": entries})
    params, rng = np.array([5.0, 22.0]), np.random.default_rng(1)
    toys = [fitter.simulate(params, rng) for _ in range(1000)]
    counts = np.array([toy.values() for toy in toys])
    samples = np.array([entries * toy.redrawn.get("background", 1) for toy in toys]).round()
    for drawn, means in ((counts, [4.5, 1.5, 21, 0]), (samples, entries)):
        assert np.all(np.abs(drawn.mean(axis=0) - means) <= 4.5 * np.sqrt(np.divide(means, 1000)))
        np.testing.assert_allclose(drawn.var(axis=0), means, rtol=0.25)
    for toy, sample in zip(toys[:10], samples, strict=False):
        anew = batpy.BCTemplateFitter(toy, {"signal": shape, "background": sample})
        expected = anew.log_likelihood(params * [1, sample.sum() / 44])
        assert fitter.with_data(toys[-1]).with_data(toy).log_likelihood(params) == pytest.approx(expected)


def test_a_negative_yield_is_allowed_while_the_sum_is_positive():
    fitter = batpy.BCTemplateFitter([20], {"signal": [7], "background": [50]}, {"signal": (-50, 50)})
    values = fitter.log_likelihood_batch(np.array([[-1e-9, 25.0], [1e-9, 25.0], [-5.0, 25.0], [-26.0, 25.0]]))
    assert values[0] == pytest.approx(values[1], abs=1e-6)
    assert values[2] == pytest.approx(stats.poisson.logpmf(20, 20))
    assert values[3] == -np.inf


def random_fitter(rng, bins, statistics, data_weight):
    sizes = {"a": bins, "b": 3}
    templates = {
        process: {channel: rng.poisson(mean, size) + (process == "fixed") for channel, size in sizes.items()}
        for process, mean in (("signal", 30), ("rare", 1.5), ("fixed", 4))
    }
    templates["rare"]["a"][0] += 1
    counts = {channel: rng.poisson(6, size) for channel, size in sizes.items()}
    data = {channel: weighted(data_weight * n, data_weight**2 * n) for channel, n in counts.items()}
    yields, parameters = {"signal": "20 * mu * sqrt(k)", "fixed": lambda k: 15 / k}, {"mu": (0, 5), "k": (0.1, 4)}
    fitter = batpy.BCTemplateFitter(data, templates, parameters, yields=yields, template_statistics=statistics)
    fitter.add_rate_systematic("rate", 0.1, 0.2, processes=["signal", "rare"], channels="a")
    for name, process in (("shape", "signal"), ("shape", "fixed"), ("rate", "fixed")):
        up, down = ({c: h * rng.uniform(0.5, 1.5, len(h)) for c, h in templates[process].items()} for _ in range(2))
        fitter.add_shape_systematic(name, process, up, down)
    return fitter


@given(st.integers(0, 10**6), st.integers(1, 8), st.sampled_from([True, False, "rare"]), st.sampled_from([1.0, 0.3]))
def test_gradient_and_batches_agree_with_single_points(seed, bins, statistics, data_weight):
    rng = np.random.default_rng(seed)
    fitter = random_fitter(rng, bins, statistics, data_weight)
    if seed % 2:
        fitter = fitter.with_data(fitter.simulate(np.array([1.0, 1, 5, 0, 0]), rng))
    points = np.column_stack([rng.uniform(0.5, 2, (150, 2)), rng.uniform(1, 30, 150), rng.normal(size=(150, 2))])
    points[0, -2:] = np.clip(points[0, -2:], -0.9, 0.9)
    point, steps = points[0], 1e-6 * np.eye(5)
    assert fitter.log_likelihood_batch(points)[0] == pytest.approx(fitter.log_likelihood(point), rel=1e-10)
    differences = (fitter.log_likelihood_batch(point + steps) - fitter.log_likelihood_batch(point - steps)) / 2e-6
    np.testing.assert_allclose(fitter.log_likelihood_gradient_batch(points)[0], differences, rtol=1e-4, atol=1e-5)


def test_the_large_model_matches_its_plain_formula():
    fitter, problem = large_templates.build(), large_templates.problem()
    thetas = np.random.default_rng(1).normal(size=200)
    point = np.append(list(large_templates.YIELDS.values()), thetas)
    assert (len(fitter.channels), len(fitter.systematics)) == (10, 200)
    expected = problem.log_likelihood(point, problem.data) + 0.5 * thetas @ thetas
    assert fitter.log_likelihood(point) == pytest.approx(expected, rel=1e-11)
    direction = np.append(100 * np.ones(5), thetas[::-1])
    ahead, behind = (problem.log_likelihood(point + sign * 1e-6 * direction, problem.data) for sign in (1, -1))
    slope = fitter.log_likelihood_gradient(point) @ direction - thetas @ direction[5:]
    assert slope == pytest.approx((ahead - behind) / 2e-6, rel=1e-5)


def test_asimov_data_need_not_be_whole():
    fitter = batpy.BCTemplateFitter([1, 1], {"s": [0.25, 0.75]}).asimov({"s": 3.0})
    n = np.array([0.75, 2.25])
    assert fitter.log_likelihood(np.array([3.0])) == pytest.approx((n * np.log(n) - n - special.gammaln(n + 1)).sum())
