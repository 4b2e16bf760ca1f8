"""Real programs from Debian: their clones, or a user's full recordings of them."""

from functools import cache
from pathlib import Path
from typing import Any

from jitterlab.base import files
from jitterlab.base.errors import InputError
from jitterlab.base.toml import read_toml

FOLDER = Path(__file__).parent / "programs"


@cache
def recorded_programs() -> dict[str, dict[str, Any]]:
    """Return what was recorded of each program."""
    return read_toml(FOLDER / "programs.toml")


def counterparts() -> list[str]:
    """Return the eight that take the places of the paper's."""
    return [name for name, program in recorded_programs().items() if "kind_of" in program]


def real_programs(recordings: files.PathLike | None = None) -> dict[str, dict[str, Any]]:
    """Return each program as the keys of a task: its clone, or NAME.parquet in a folder of recordings."""
    folder, timing = FOLDER if recordings is None else Path(recordings), read_toml(FOLDER / "timing.toml")
    paths = {name: folder / f"{name}.parquet" for name in recorded_programs()}
    if missing := [path.name for path in paths.values() if not path.is_file()]:
        raise InputError(
            f"programs: {folder} lacks {', '.join(missing)}. Record them with examples/cache_scheduling/record.py."
        )
    return {name: {"trace": {"file": path, **timing[name]}} for name, path in paths.items()}
