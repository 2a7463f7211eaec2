"""Every case of cases.json, with every quantity that it lists."""

import math
import re

import numpy as np
import pytest

import batpy
from batpy.core import formula
from tests.reconciliation.cases import CASES, assert_matches, build

SOLVABLE = [name for name, case in CASES.items() if "posterior" in case["expected"]]


def having(quantity):
    return [name for name, case in CASES.items() if quantity in case["expected"]]


@pytest.fixture(scope="module")
def results():
    return {name: build(name).sample(seed=1) for name in SOLVABLE}


@pytest.mark.parametrize("name", SOLVABLE)
def test_posterior(results, name):
    for variable, expected in CASES[name]["expected"]["posterior"].items():
        assert_matches(results[name].marginal(variable), expected)


@pytest.mark.parametrize("name", SOLVABLE)
def test_every_draw_keeps_the_constraints(results, name):
    draws = dict(results[name])
    for text in CASES[name]["constraints"]:
        relation = formula.parse_relation(text)
        if set(formula.names_in(relation)) <= draws.keys():
            left, right = (formula.evaluate(side, draws) for side in relation.sides)
            assert (
                np.allclose(left, right, rtol=1e-10, atol=0) if relation.operators == ("=",) else (left >= right).all()
            )


@pytest.mark.parametrize("name", having("probability"))
def test_probabilities(results, name):
    for text, expected in CASES[name]["expected"]["probability"].items():
        variable, limit = text.split(" < ")
        error = math.sqrt(expected * (1 - expected) / results[name].marginal(variable).shape.ess)
        assert (results[name][variable] < float(limit)).mean() == pytest.approx(expected, abs=4.5 * error)


@pytest.mark.parametrize("name", having("evidence"))
def test_evidence(name):
    evidence = build(name).integrate(seed=1)
    assert evidence.log_error <= 0.01
    assert evidence.log_value == pytest.approx(
        math.log(CASES[name]["expected"]["evidence"]), abs=4.5 * evidence.log_error
    )


@pytest.mark.parametrize("name", having("distance_to_prior"))
def test_distances(name):
    result = build(name).sample(seed=1, ess=100_000)
    for variable, expected in CASES[name]["expected"]["distance_to_prior"].items():
        assert result.discrepancy(variable).ks == pytest.approx(expected["ks"], abs=0.007)
        assert result.discrepancy(variable).hellinger == pytest.approx(expected["hellinger"], abs=0.005)


@pytest.mark.parametrize("name", having("chi2"))
def test_classical_fit_and_tests(results, name):
    expected, result = CASES[name]["expected"], results[name]
    assert result.status == expected["status"]
    for tests in (result.gross_errors, build(name).gross_errors()):
        assert (tests.chi2, tests.dof) == pytest.approx((expected["chi2"], expected["dof"]), abs=1e-7)
        assert (tests.p_value and tests.p_value.value) == pytest.approx(expected["p_value"])
        assert dict(tests.z) == pytest.approx(expected["measurement_test"], abs=1e-7)
    for variable, moments in expected["posterior"].items():
        assert result.gaussian.values[variable] == pytest.approx(moments["mean"], abs=1e-6 * moments["sd"])
        assert result.gaussian.errors[variable] == pytest.approx(moments["sd"], rel=1e-6)


def test_the_talks_gaussian_table_is_the_approximation_of_its_exact_problem(results):
    expected, gaussian = CASES["talk_gaussian"]["expected"], results["talk_exact"].gaussian
    assert gaussian.values["x1"] == pytest.approx(expected["posterior"]["x1"]["mean"], rel=1e-6)
    assert gaussian.errors["x1"] == pytest.approx(expected["posterior"]["x1"]["sd"], rel=1e-6)
    for variable, distances in expected["distance_to_prior"].items():
        assert vars(gaussian.discrepancy(variable)) == pytest.approx(distances, abs=1e-5)


def test_outlier_probabilities(results):
    expected = CASES["contaminated"]["expected"]
    robust = build("exchanger_gross_error").allow_outliers().sample(seed=1)
    assert dict(robust.outlier_probability) == pytest.approx(expected["outlier_probability"], abs=0.02)
    assert {name: each[1] for name, each in results["contaminated"].components.items()} == pytest.approx(
        expected["outlier_probability"], abs=0.02
    )
    assert_matches(robust.marginal("f2"), expected["posterior"]["f2"])
    assert not results["exchanger_gross_error"].outlier_probability


def test_disjoint_supports_name_the_variables_and_the_gap():
    with pytest.raises(batpy.ModelError, match=r"'x1', 'x2', 'x3' are disjoint, with a gap of 5\.") as caught:
        build("disjoint_supports").sample(seed=1)
    assert caught.value.gap == pytest.approx(CASES["disjoint_supports"]["expected"]["smallest_gap"])


def test_contradictory_equations_are_all_named():
    with pytest.raises(batpy.ModelError, match="contradictory") as caught:
        build("contradictory_equation").sample(seed=1)
    assert all(text in str(caught.value) for text in CASES["contradictory_equation"]["constraints"])


def test_redundant_equation_is_dropped_and_named(results):
    assert results["redundant_equation"].dropped == ("f1 = f6",)
    assert "f1 = f6" in results["redundant_equation"].summary()


def test_unobservable_variables_get_no_value(results):
    result = results["unobservable"]
    assert "f2" not in result
    with pytest.raises(batpy.ModelError, match="unobservable"):
        result.marginal("f2")
    assert re.search(r"^f2 +unobservable$", result.summary(), re.MULTILINE)


@pytest.mark.parametrize("name", SOLVABLE)
def test_order_does_not_matter(name):
    result = build(name, order=-1).sample(seed=2, ess=2000)
    for variable, expected in CASES[name]["expected"]["posterior"].items():
        assert_matches(result.marginal(variable), expected)


@pytest.mark.parametrize("name", [name for name in SOLVABLE if name not in ("ellipse", "talk_copula")])
def test_proposals_from_the_prior(name):
    result = build(name).sample(seed=1, ess=2000, proposal="prior")
    assert 0 < result.acceptance_rate <= 1 and "priors" in result.run.method
    for variable, expected in CASES[name]["expected"]["posterior"].items():
        assert_matches(result.marginal(variable), expected)


def test_acceptance_rate_of_proposals_from_the_prior():
    rng, model = np.random.default_rng(1), build("talk_exact")
    result = model.sample(seed=1, proposal="prior")
    dependent = [model.prior_of(name) for name in ("x1", "x2", "x3")]
    free = dependent.pop(1)  # the narrowest

    def weight(x):
        return dependent[0].pdf(x) * dependent[1].pdf(x)

    current = result["x1"].ravel()
    expected = np.minimum(1, weight(free.draw(rng, len(current))) / weight(current)).mean()
    assert result.acceptance_rate == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize(("unit", "key"), [(1.0, "hausdorff_tonnes"), (1e3, "hausdorff_kilotonnes")])
def test_only_the_surface_measure_depends_on_the_unit(unit, key):
    from scipy import stats

    for measure, expected in (("slab", "expected"), ("surface", "other_measures")):
        model = batpy.BCReconciliation(measure=measure)
        model.add_measurement("X", stats.lognorm(0.3, scale=100 / unit))
        model.add_measurement("a", stats.beta(4, 6))
        model.add_measurement("Z", stats.triang(0.625, 30 / unit, 40 / unit))
        model.add_constraint("Z = a*X")
        model.add_derived("x", f"{unit} * X")
        model.add_derived("z", f"{unit} * Z")
        result = model.sample(seed=1)
        for variable, moments in CASES["transfer_coefficient"][expected][
            key if measure == "surface" else "posterior"
        ].items():
            assert_matches(result.marginal(variable), moments)
