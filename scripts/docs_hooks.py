"""MkDocs hooks that make a page of every example and tutorial, so that links to them work in the built manual too."""

import re
from pathlib import Path

import jupytext
from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[1]
SCRIPT_LINK = re.compile(r"\]\(\.\./((?:examples|tutorials)/\w+)\.py\)")


def example_page(path):
    return f"# {path.name}\n\n```python\n{path.read_text('utf-8')}```\n"


def tutorial_page(path):
    cells = jupytext.read(path).cells
    return "\n\n".join(f"```python\n{cell.source}\n```" if cell.cell_type == "code" else cell.source for cell in cells)


PAGES = {"tutorials": tutorial_page, "examples": example_page}


def scripts(folder):
    """The scripts in `folder`, by the names of their pages."""
    return {f"{folder}/{path.stem}.md": path for path in sorted((ROOT / folder).glob("*.py"))}


def on_config(config):
    config.nav += [{folder.title(): list(scripts(folder))} for folder in PAGES]


def on_files(files, config):
    for folder, page in PAGES.items():
        for name, path in scripts(folder).items():
            files.append(File.generated(config, name, content=page(path)))


def on_page_markdown(markdown, **_):
    return SCRIPT_LINK.sub(r"](\1.md)", markdown)
