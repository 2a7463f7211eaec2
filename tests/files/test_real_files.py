"""Files that other programs wrote, against the values that those give."""

import numpy as np
import pytest

import batpy

HEP = "scikit-hep-testdata"


def test_histograms(data_folder):
    assert batpy.read_histogram(data_folder / HEP / "uproot-histograms.root", "one").values().sum() == 10000
    weighted = batpy.read_histogram(data_folder / HEP / "uproot-issue-707.root", "raw_M1_enrAll")
    assert len(weighted.axes[0]) == 203 and np.ptp(weighted.axes[0].widths) > 0
    assert weighted.values().sum() == pytest.approx(4854732.17, abs=0.01)
    assert weighted.variances().sum() == pytest.approx(3449284.62, abs=0.01)
    made = batpy.read_histogram(data_folder / "made/root_objects.root", "hw")
    assert made.values().tolist() == [5, 0.5, -1] and made.variances().tolist() == [13, 0.25, 1]


def test_histograms_in_folders(data_folder):
    path, folder = data_folder / "hepdata_lib/mlfit_lm_1000.root", "shapes_prefit/cat0_singleH"
    sums = [batpy.read_histogram(path, f"{folder}/{n}").values().sum() for n in ("TT", "QCDTT", "WJets", "ZJets")]
    total = batpy.read_histogram(path, f"{folder}/total_background").values().sum()
    assert [sum(sums), total] == pytest.approx([34.21311] * 2, abs=1e-5)


def test_efficiency(data_folder):
    total, passed = batpy.read_histogram(data_folder / HEP / "uproot-issue209.root", "TEfficiencyName")
    assert (passed.values().sum(), total.values().sum(), (total.values() == 0).sum()) == (8662, 30245, 8)


def test_graphs(data_folder):
    bare, symmetric, uneven = (batpy.read_graph(data_folder / "go-hep/graphs.root", n) for n in ("tg", "tge", "tgae"))
    assert bare.y_up is None and bare.x_up is None and np.array_equal(bare.y, 2 * bare.x)
    (slope, _), covariance = np.polyfit(symmetric.x, symmetric.y, 1, w=1 / symmetric.y_up, cov="unscaled")
    assert [slope, covariance[0, 0] ** 0.5] == pytest.approx([2, 0.2051], abs=1e-4)
    assert np.all(uneven.y_down < uneven.y_up) and np.all(uneven.x_down < uneven.x_up)
    limit = batpy.read_graph(data_folder / HEP / "uproot-issue-240.root", "Expected limit 1lbb/Graph1D_y1")
    assert len(limit) == 162 and not limit.y_up.any()


def test_trees(data_folder):
    masses = batpy.read_table(data_folder / HEP / "uproot-Zmumu.root", "events")["M"]
    assert len(masses) == 2304 and masses.mean() == pytest.approx(80.205934, abs=1e-6)
    peak = batpy.read_table(data_folder / HEP / "uproot-Zmumu.root", columns="M", cut="80 < M < 100")
    assert np.array_equal(peak["M"], masses[(masses > 80) & (masses < 100)])
    staff = batpy.read_table(data_folder / HEP / "ntpl001_staff_rntuple_v1-0-0-0.root", "Staff")
    assert len(staff) == 3354 and staff["Age"].mean() == pytest.approx(47.152952, abs=1e-6)
    assert staff["Nation"][0] == "DE"


def test_nist_files_need_no_options(data_folder):
    paths = sorted(data_folder.glob("nist/*.dat"))
    assert len(paths) == 12
    for path in paths:
        table = batpy.read_table(path)
        assert table.names == ("y", "x") and np.array_equal(table.rows(), np.loadtxt(path, skiprows=60))


@pytest.mark.parametrize(
    ("reader", "name", "message"),
    [
        (batpy.read_histogram, "hww", r"Did you mean 'hw'\?.*'ge' \(TGraphErrors\)"),
        (batpy.read_histogram, "ge", "'ge' is a TGraphErrors, not a histogram"),
        (batpy.read_graph, None, r"Name the graph.*'ga' \(TGraphAsymmErrors\)"),
        (batpy.read_table, None, r"There is no tree.*'f1' \(TF1\)"),
        (batpy.load, None, "holds no result.*hw"),
    ],
)
def test_a_wrong_name_lists_what_the_file_holds(data_folder, reader, name, message):
    with pytest.raises(batpy.DataError, match=message):
        reader(data_folder / "made/root_objects.root", name)


def test_chains_of_cpp_bat(data_folder, tmp_path):
    path = data_folder / "made/bat_line_chain.root"
    posterior = batpy.load(path)
    assert posterior["p0"].shape == (4, 2500) and posterior.run.pre_run.block.steps == 2000
    assert [posterior.marginal("p0").mean, posterior.marginal("p0").std] == pytest.approx([11.43, 3.098], abs=4e-3)
    assert (posterior.variable("p1").lower, posterior.variable("p1").upper) == (0.5, 1.5)
    posterior.save(tmp_path / "again.root", pre_run=True)
    theirs, ours = (batpy.read_table(file, "line_mcmc") for file in (path, tmp_path / "again.root"))
    assert ours.names == theirs.names and [c.dtype for c in ours] == [c.dtype for c in theirs]
    assert np.allclose(ours.rows(), theirs.rows(), rtol=1e-14)
    theirs, ours = (batpy.read_table(file, "line_parameters") for file in (path, tmp_path / "again.root"))
    assert ours.names == theirs.names and [(c.dtype, c.shape) for c in ours] == [(c.dtype, c.shape) for c in theirs]
