import importlib.metadata
import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import batpy
from batpy.cli.main import main
from batpy.cli.new import KINDS, project_files

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def python(*arguments, folder="."):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("kind", [k if k == "model" else pytest.param(k, marks=pytest.mark.manual) for k in KINDS])
def test_an_untouched_project_prints_its_summary_and_writes_its_files(kind):
    assert main(["new", "Top-mass", "--kind", kind]) == 0
    printed = python("run.py", folder="Top-mass")
    stored = batpy.load("Top-mass/top_mass.root")
    assert stored.summary().splitlines()[:20] == printed.splitlines()[:20]
    assert Path("Top-mass/top_mass.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.manual
@pytest.mark.parametrize("kind", KINDS)
def test_a_project_from_the_script_passes_its_own_test(kind):
    python(ROOT / "scripts" / "create_project.py", "top_mass", "--kind", kind)
    assert "1 passed" in python("-m", "pytest", folder="top_mass")


@pytest.mark.parametrize(
    "name",
    [
        *"2jets class none batpy batpy-bayes numpy JSON jax run setup nul a.b a__b _a größe $x . ..".split(),
        "a b",
        "",
        "a" * 300,
    ],
)
def test_a_name_that_cannot_work_is_refused(name, capsys):
    assert main(["new", name]) == 1
    assert "cannot name a project" in capsys.readouterr().err
    assert not os.listdir()


@given(st.from_regex(r"[A-Za-z0-9_.-]{1,6}", fullmatch=True), st.sampled_from(list(KINDS)))
def test_every_accepted_name_gives_valid_files(name, kind):
    try:
        files = project_files(name, kind)
    except batpy.DataError:
        return
    (module,) = tomllib.loads(files["pyproject.toml"])["tool"]["setuptools"]["py-modules"]
    assert set(files) == {"README.md", "data.csv", "pyproject.toml", "run.py", f"{module}.py", f"test_{module}.py"}
    for file in "run.py", f"{module}.py", f"test_{module}.py":
        compile(files[file], file, "exec")


@pytest.mark.parametrize("existing", ["mine", "mine/run.py", "mine/notes.txt"])
def test_nothing_is_overwritten(existing, capsys):
    Path(existing).parent.mkdir(exist_ok=True)
    Path(existing).write_text("my work")
    assert main(["new", "mine"]) == 1
    assert "exists already" in capsys.readouterr().err
    assert [path.read_text() for path in Path().rglob("*") if path.is_file()] == ["my work"]


def test_a_path_may_lead_to_an_empty_folder_but_not_through_a_missing_one(capsys):
    Path("my work/empty").mkdir(parents=True)
    assert main(["new", "my work/empty/"]) == 0
    assert Path("my work/empty/empty.py").exists()
    assert main(["new", "missing/mine"]) == 1
    assert "missing does not exist" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ({"url": "file:///home/a%20b/batpy", "dir_info": {"editable": True}}, ["file:///home/a%20b/batpy"]),
        (
            {"url": "ssh://git@host.test/b", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            ["git+ssh://git@host.test/b@abc"],
        ),
        ({"url": "file:///a.zip", "archive_info": {}, "subdirectory": "b"}, ["file:///a.zip#subdirectory=b"]),
        (None, []),
    ],
)
def test_a_project_takes_batpy_from_where_it_came_and_never_from_an_index(origin, expected, tmp_path, monkeypatch):
    if origin:
        (tmp_path / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.setattr(importlib.metadata, "distribution", lambda _: importlib.metadata.PathDistribution(tmp_path))
    project = tomllib.loads(project_files("mine", "model")["pyproject.toml"])["project"]
    assert project["dependencies"] == [f"batpy-bayes @ {url}" for url in expected]
