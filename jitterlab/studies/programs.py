"""The full recordings that a study runs in place of its clones."""

import os
from collections.abc import Sequence
from pathlib import Path

from jitterlab.base import files
from jitterlab.base.errors import InputError


def recordings_in(folder: files.PathLike, names: Sequence[str]) -> dict[str, Path]:
    """Return the files that are named after one of a study's programs."""
    found = {name: path for name in names if (path := Path(folder, f"{name}.parquet").absolute()).is_file()}
    if not found:
        problem = "holds none of the programs' recordings" if os.path.isdir(folder) else "is no folder"
        raise InputError(f"programs: {folder} {problem}. Name each file NAME.parquet, after: {', '.join(names)}.")
    return found
