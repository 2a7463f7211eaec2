"""The manual must build, and keep up with the files and the names that there are."""

import functools
import re
import subprocess
import sys
from pathlib import Path

import pytest

import batpy

ROOT = Path(__file__).parents[2]


def linked_from(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", (ROOT / page).read_text("utf-8"))
    return {((ROOT / page).parent / target).resolve() for target in targets}


@pytest.mark.parametrize("page", ["README.md", "CONTRIBUTING.md", "CHANGELOG.md", "tutorials/README.md"])
def test_the_links_of_pages_outside_the_built_manual_lead_somewhere(page):
    assert not [target for target in linked_from(page) if not target.exists()]


@pytest.mark.parametrize(
    ("page", "files"),
    [("README.md", "docs/*.md"), ("docs/index.md", "examples/*.py"), ("tutorials/README.md", "tutorials/*.py")],
)
def test_every_page_example_and_tutorial_is_listed(page, files):
    assert not {path.resolve() for path in ROOT.glob(files)} - linked_from(page)


def test_the_reference_has_every_public_name():
    text = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/api/*.md"))
    assert not set(batpy.__all__) - set(re.findall(r"^::: batpy\.(\w+)$", text, re.MULTILINE))


def test_the_calls_that_replace_those_of_bat_exist():
    owners = {"batpy": batpy, "model": batpy.BCModel, "posterior": batpy.Posterior, "marginal": batpy.Marginal}
    calls = re.findall(rf"`({'|'.join(owners)})\.([\w.]+)", (ROOT / "docs/coming-from-bat.md").read_text("utf-8"))
    assert calls
    for owner, name in calls:
        functools.reduce(getattr, name.split("."), owners[owner])


@pytest.mark.manual
def test_the_manual_builds_without_warnings(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert "effective sample size" in (tmp_path / "api" / "models.html").read_text("utf-8")  # from sample's docstring
