from pathlib import Path

import numpy as np
import pytest
import uproot

import batpy
from batpy.cli.main import main
from batpy.shapes import turn_on

X = np.arange(1.0, 9.0)
Y = 3 + 2 * X + np.random.default_rng(1).normal(0, 0.5, 8)
SLOPE, INTERCEPT = np.polyfit(X, Y, 1)
EVENTS = np.random.default_rng(1).normal(5, 1, 1000)
EDGES = np.linspace(0, 10, 21)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(header, *columns):
    np.savetxt("data.csv", np.column_stack(columns), delimiter=",", header=header, comments="")
    return "data.csv"


def fitted(*words):
    assert main(["fit", *map(str, words), "--seed", "1", "--ess", "500", "--report", "none", "-o", "out"]) == 0
    return batpy.load("out.root")


@pytest.mark.slow
def test_a_formula_on_three_columns_writes_the_report_and_the_root_file(capsys):
    file = write("time,voltage,dv", X, Y, 0.5 + 0 * X)
    assert main(["fit", file, "-f", "a + b*x", "-p", "a=-20:20", "b=2+-100", "--ess", "500", "--report", "html"]) == 0
    assert dict(batpy.load("data_fit.root").mode.values) == pytest.approx({"a": INTERCEPT, "b": SLOPE}, abs=1e-3)
    assert "x=time y=voltage error=dv" in capsys.readouterr().out
    assert "Goodness of fit" in Path("data_fit.html").read_text()


def test_roles_from_the_header_and_ranges_from_the_data():
    fit = fitted(write("up,Y,down,x", 0.5 + 0 * X, Y, 0.5 + 0 * X, X), "-f", "pol1")
    assert fit.mode.values.array == pytest.approx([INTERCEPT, SLOPE], abs=1e-3)


@pytest.mark.parametrize("form", ["events", "bins", "root"])
def test_a_histogram_in_each_form(form):
    counts = np.histogram(EVENTS, EDGES)[0]
    if form == "events":
        words = write("run,mass", 0 * EVENTS, EVENTS), "--columns", "event=mass", "--bins", 20, "--range", 0, 10
    elif form == "bins":
        words = [write("low,high,count", EDGES[:-1], EDGES[1:], counts)]
    else:
        with uproot.recreate("data.root") as file:
            file["mass"] = counts, EDGES
        words = ["data.root"]
    fit = fitted(*words, "-f", "gaussian")
    assert np.array_equal(fit.data.values(), counts)
    assert fit.mode.values.array == pytest.approx([1000, EVENTS.mean(), EVENTS.std()], rel=0.01)


def test_an_efficiency_from_two_histograms():
    total = np.full(20, 400)
    with uproot.recreate("data.root") as file:
        file["all"], file["fired"] = (total, EDGES), (np.rint(total * turn_on(EDGES[1:] - 0.25, 0.9, 4, 1.5)), EDGES)
    fit = fitted("data.root", "all", "--passed", "fired", "-f", "turn_on")
    assert fit.mode.values.array == pytest.approx([0.9, 4, 1.5], rel=0.02)


def test_a_default_limit_that_cuts_the_posterior_is_named(capsys):
    fitted(write("mass", EVENTS), "--range", 5.5, 9, "--bins", 10, "-f", "gaussian")
    assert "mean reaches 5.5, the end of its default range" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("header", "words", "message"),
    [
        ("t,v,dv", ["-f", "a*x+b", "-p", "a=0:1"], "Give 'b' a range"),
        ("t,v,dv", ["-f", "pol1", "-p", "p2=0:1"], "no parameter in the formula called 'p2'"),
        ("t,v,dv", ["-f", "pol1", "-p", "p0=0,1"], "Cannot read -p p0=0,1"),
        ("t,v,dv", ["-f", "open('out', 'w')"], "no function 'open'"),
        ("t,v,dv", ["-f", "pol1", "--bins", "5"], "--bins has no use"),
        ("t,v,dv", ["-f", "pol1", "--columns", "x=t", "y=v"], "do not make up a data set"),
        ("dv,voltage,time", ["-f", "pol1"], "Cannot tell what the columns"),
        ("y,x,dy", ["-f", "pol1"], "Cannot tell what the columns"),
        ("t,v,dv", ["-f", "pol1", "-o", "missing/out"], "no folder missing"),
    ],
)
def test_mistakes_are_explained_and_write_nothing(header, words, message, capsys):
    assert main(["fit", write(header, X, Y, 0.5 + 0 * X), *words]) == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["data.csv"]


def test_bins_without_roles_are_not_taken_for_a_graph(capsys):
    assert main(["fit", write("from,to,s", EDGES[:-1], EDGES[1:], 1 + EDGES[1:]), "-f", "pol0"]) == 1
    assert "Cannot tell what the columns" in capsys.readouterr().err


def test_neither_the_data_nor_an_earlier_result_is_overwritten(capsys):
    with uproot.recreate("data.root") as file:
        file["mass"] = np.histogram(EVENTS, EDGES)
    before = Path("data.root").read_bytes()
    Path("data_fit.pdf").write_text("kept")
    assert main(["fit", "data.root", "-f", "gaussian", "-o", "data.root", "--overwrite"]) == 1
    assert main(["fit", "data.root", "-f", "gaussian"]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert (Path("data.root").read_bytes(), Path("data_fit.pdf").read_text()) == (before, "kept")
