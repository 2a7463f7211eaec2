"""What a fit draws and stores."""

import numpy as np
import pytest
import uproot
from matplotlib import pyplot

import batpy
from batpy.shapes import gaussian

EVENTS = np.random.default_rng(2).normal(0, 1, 500)
PEAK = {"area": (0, 1000), "mean": (-1, 1), "sigma": (0.5, 2)}
EDGES = np.linspace(-3, 3, 13)
FITTERS = {
    "graph": lambda: batpy.BCGraphFitter(
        "pol1", (EDGES, 2 * EDGES + EVENTS[:13], 1.0, 0.1), {"p0": (-5, 5), "p1": (0, 5)}
    ),
    "histogram": lambda: batpy.BCHistogramFitter(gaussian, np.histogram(EVENTS, EDGES), PEAK),
    "efficiency": lambda: batpy.BCEfficiencyFitter(
        "e", (np.histogram(EVENTS, EDGES), np.histogram(EVENTS[:200], EDGES)), {"e": (0, 1)}
    ),
    "unbinned": lambda: batpy.BCUnbinnedFitter(gaussian, EVENTS, PEAK | {"area": 7}, range=(-3, 3)),
}


@pytest.fixture(scope="module", params=FITTERS)
def fit(request):
    return FITTERS[request.param]().fit(seed=1, ess=1000)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def drawn(ax, label):
    return next(line for line in ax.lines if line.get_label() == label).get_data()


def test_the_drawn_curve_lies_on_the_drawn_data_and_the_pulls_say_how_far(fit):
    top, bottom = fit.plot().axes
    points = fit.view.points
    distances = points.y - np.interp(points.x, *drawn(top, "best fit"))
    pulls = distances / np.where(distances > 0, points.y_down, points.y_up)
    assert np.abs(pulls).max() < 3.5
    assert bottom.lines[-1].get_ydata() == pytest.approx(pulls, abs=0.9)
    assert np.corrcoef(bottom.lines[-1].get_ydata(), pulls)[0, 1] > 0.9


def test_a_loaded_fit_has_everything_but_the_function(fit, tmp_path):
    fit.save(tmp_path / "fit.h5")
    loaded = batpy.load(tmp_path / "fit.h5")
    assert loaded.summary() == fit.summary()
    assert np.array_equal(loaded.band().pieces, fit.band().pieces)
    assert np.array_equal(loaded.best_curve(), fit.best_curve())
    with pytest.raises(batpy.ModelError, match="does not hold the function"):
        loaded.band([1.0])


def test_a_root_file_holds_the_curves_and_can_be_drawn_again(tmp_path):
    fit = FITTERS["histogram"]().fit(seed=1, ess=1000)
    fit.save(tmp_path / "fit.root")
    with uproot.open(tmp_path / "fit.root") as file:
        assert np.array_equal(file["histogram"].values(), np.histogram(EVENTS, EDGES)[0])
    curve = batpy.read_graph(tmp_path / "fit.root", "best_fit")
    assert curve.y == pytest.approx(gaussian(curve.x, *fit.mode.values.array))
    ax = pyplot.subplot()
    batpy.load(tmp_path / "fit.root").plot(ax=ax, log=True)
    assert drawn(ax, "best fit")[1] == pytest.approx(0.5 * curve.y)


def test_the_same_seed_gives_the_same_fit():
    fitter = FITTERS["histogram"]()
    first, second = (fitter.fit(seed=3, ess=500) for _ in range(2))
    assert np.array_equal(first.posterior["mean"], second.posterior["mean"])
    assert first.p_value.value == second.p_value.value == fitter.p_value(mode=first.mode, seed=3).value


def test_a_fit_without_a_seed_resumes_from_its_checkpoint(tmp_path):
    first, second = (FITTERS["graph"]().fit(ess=500, checkpoint=tmp_path / "run.h5") for _ in range(2))
    assert np.array_equal(first.posterior["p1"], second.posterior["p1"])


def test_the_smallest_band_splits_between_two_solutions():
    fit = batpy.BCGraphFitter("a^2 + a * x", ([0.0], [4.0], 0.2), {"a": (-5, 5)}).fit(seed=1, ess=2000)
    at_zero, at_one = fit.band([0, 1], levels=0.9, kind="smallest").intervals(0.9)
    assert len(at_zero) == 1
    assert np.mean(at_one, axis=1) == pytest.approx([2, 6], abs=0.1)


def test_a_band_is_refused_once_the_function_has_changed():
    power = 1
    fit = batpy.BCGraphFitter(lambda x, a: a * x**power, (EDGES, EDGES, 1.0), {"a": (0, 2)}).fit(seed=1, ess=500)
    power = 2
    with pytest.raises(batpy.ModelError, match="has changed since"):
        fit.band([1.0])


def test_two_dimensions_give_maps_and_slices(tmp_path):
    counts = np.histogram2d(*np.random.default_rng(1).random((2, 800)) ** [[0.5], [1]], (4, 3), [(0, 1), (0, 1)])
    fit = batpy.BCHistogramFitter("n * 2 * x", counts, {"n": (0, 2000)}).fit(seed=1, ess=1000)
    assert fit.band([0.25, 0.5], 0.3).median == pytest.approx([400.5, 801], rel=0.01)
    fit.save(tmp_path / "fit.root")
    data, best, _ = (ax.collections[0].get_array() for ax in batpy.load(tmp_path / "fit.root").plot().axes[:3])
    assert np.array_equal(data, counts[0].T)
    assert np.asarray(best) == pytest.approx(np.outer([1, 1, 1], [1, 3, 5, 7]) * 800 / 48, rel=1e-3)
