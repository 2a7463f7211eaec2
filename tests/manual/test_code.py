"""All code that the manual shows must run, each piece in a process of its own and in an empty folder."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
EXAMPLES, TUTORIALS = (sorted((ROOT / folder).glob("*.py")) for folder in ("examples", "tutorials"))
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if BLOCK.search(page.read_text("utf-8"))
]


def run(script, folder):
    """What the script prints. A warning would puzzle a newcomer, so it fails too."""
    done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, encoding="utf-8", timeout=600)
    assert done.returncode == 0, done.stderr
    assert "Warning:" not in done.stderr
    return done.stdout


def run_page(page, folder):
    """Run the page's blocks in order. Each stays on its line, so that a traceback points into the page."""
    text, code = page.read_text("utf-8"), ""
    for block in BLOCK.finditer(text):
        code += "\n" * (text.count("\n", 0, block.start(1)) - code.count("\n")) + block[1]
    script = folder / f"{page.stem}-page.py"
    script.write_text(code, "utf-8")
    return run(script, folder)


def test_the_readme_model_gives_the_limit_that_it_states(tmp_path):
    assert float(run_page(ROOT / "README.md", tmp_path)) == pytest.approx(7.69, abs=0.4)


@pytest.mark.manual
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path):
    run_page(page, tmp_path)


@pytest.mark.manual
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.stem)
def test_example_prints_or_writes_something(example, tmp_path):
    assert run(example, tmp_path) or any(tmp_path.iterdir())


@pytest.mark.manual
@pytest.mark.parametrize("tutorial", TUTORIALS, ids=lambda tutorial: tutorial.stem)
def test_tutorial_opens_as_a_notebook_and_its_solutions_pass_their_checks(tutorial, tmp_path):
    import jupytext

    cells = jupytext.read(tutorial).cells
    text = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    assert text.count("## Exercise") == text.count("### Solution") > 0
    assert run(tutorial, tmp_path)
