"""What must hold of a program's `details`, before its calls are checked against them."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

from jitterlab.base.errors import InputError, shown

_SHAPES = {
    "communicators": "a list of lists of ranks",
    "grids": "a list of tables with a comm, dims that multiply to its size, and as many periods",
    "nodes": "a number from 0 up for each rank",
    "program": "a name",
}


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple | range)


def _is_numbers(value: Any, lowest: int = 0) -> bool:
    if not _is_list(value) or not all(issubclass(kind, Integral) for kind in set(map(type, value))):
        return False
    return bool(lowest <= min(value, default=lowest) and max(value, default=0) < 2**31)


def _is_grid(grid: Any, members: list[list[int]]) -> bool:
    if not isinstance(grid, Mapping) or not _is_numbers([grid.get("comm")]) or grid["comm"] >= len(members):
        return False
    dims, periods = grid.get("dims"), grid.get("periods")
    if not (dims is not None and _is_numbers(dims, 1) and periods is not None and _is_list(periods)):
        return False
    fits = len(periods) == len(dims) and math.prod(dims) == len(members[grid["comm"]])
    return fits and all(isinstance(period, Integral) for period in periods)


def require_sound_details(details: Mapping[str, Any], name: str) -> None:
    """Refuse details of the wrong shape. Those that are missing are for others to ask for."""
    members = details.get("communicators") or [[]]
    checks: dict[str, Callable[[Any], bool]] = {
        "communicators": lambda value: _is_list(value) and all(map(_is_numbers, value)),
        "grids": lambda value: _is_list(value) and all(_is_grid(grid, members) for grid in value),
        "nodes": lambda value: _is_numbers(value) and len(value) == len(members[0]),
        "program": lambda value: isinstance(value, str),
    }
    for key, is_sound in checks.items():
        if details.get(key) is not None and not is_sound(details[key]):
            raise InputError(
                f"{name}: its details give {key} as {shown(details[key])}, which is not {_SHAPES[key]}. "
                "Mend that, or record again."
            )
