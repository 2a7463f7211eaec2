"""What a command checks of its output files, before the work takes its time."""

from pathlib import Path

from batpy.core.errors import DataError
from batpy.io.access import PathLike, as_path


def check_output(path: Path, source: PathLike, overwrite: bool) -> None:
    """Refuse a file that has no folder, is the input `source`, or exists and is not to be overwritten."""
    if not path.parent.is_dir():
        raise DataError(f"There is no folder {path.parent} to write {path.name} in.")
    if path.exists() and path.samefile(as_path(source)):
        raise DataError(f"{path} is the file with the data. Choose another --output.")
    if path.exists() and not overwrite:
        raise DataError(f"{path} exists. Choose another --output, or replace it with --overwrite.")
