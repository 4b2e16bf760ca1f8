"""Real programs from Debian: their curves of reuse, or a user's full recordings of them."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from jitterlab.base.toml import read_toml

FOLDER = Path(__file__).parent / "programs"


@cache
def recorded_programs() -> dict[str, dict[str, Any]]:
    """Return what was recorded of each program."""
    return read_toml(FOLDER / "programs.toml")


def counterparts() -> list[str]:
    """Return the eight that take the places of the paper's."""
    return [name for name, program in recorded_programs().items() if "kind_of" in program]


def real_programs(recordings: Mapping[str, Path] | None = None) -> dict[str, dict[str, Any]]:
    """Return each program as the keys of a task: its full recording if there is one, and else the package's curves."""
    paths = {name: FOLDER / f"{name}.npz" for name in recorded_programs()} | dict(recordings or {})
    timing = read_toml(FOLDER / "timing.toml")
    return {name: {"trace": {"file": path, **timing[name]}} for name, path in paths.items()}
