"""Run the examples that save pictures, and write docs/gallery/ and docs/gallery.md from them."""

import ast
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
GALLERY = ROOT / "docs" / "gallery"
FIRST = ("plots", "multi_band", "diagnostics")
COLOURS = 160


def pictures_of(example: Path, folder: Path) -> list[Path]:
    """Run an example in `folder`, and return its pictures in the order in which it names them."""
    environment = os.environ | {"MPLBACKEND": "Agg"}
    subprocess.run([sys.executable, example], cwd=folder, env=environment, stdout=subprocess.DEVNULL, check=True)
    source = example.read_text("utf-8")
    return sorted(folder.glob("*.png"), key=lambda picture: source.find(f'"{picture.name}"'))


def section(example: Path) -> Iterator[str]:
    """The example's part of the page. Its pictures go into the gallery, with a small palette."""
    description = (ast.get_docstring(ast.parse(example.read_text("utf-8"))) or "").split("\n\n")[0]
    yield f"## [{example.name}](../examples/{example.name})\n\n{description}\n"
    with tempfile.TemporaryDirectory() as folder:
        for picture in pictures_of(example, Path(folder)):
            with Image.open(picture) as image:
                small = image.convert("RGB").quantize(COLOURS, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
            small.save(GALLERY / picture.name, optimize=True)
            yield f"![{picture.stem.replace('_', ' ')}](gallery/{picture.name})"
    yield ""


def main() -> None:
    GALLERY.mkdir(parents=True, exist_ok=True)
    others = sorted(path for path in (ROOT / "examples").glob("*.py") if path.stem not in FIRST)
    examples = [ROOT / "examples" / f"{name}.py" for name in FIRST] + others
    lines = ["# Gallery\n", "`python scripts/make_gallery.py` makes this page from the examples.\n"]
    lines += [line for example in examples if ".png" in example.read_text("utf-8") for line in section(example)]
    page = "\n".join(lines)
    GALLERY.with_suffix(".md").write_text(page, "utf-8")
    for picture in GALLERY.glob("*.png"):
        if f"(gallery/{picture.name})" not in page:
            picture.unlink()


if __name__ == "__main__":
    main()
