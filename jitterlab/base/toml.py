"""Read TOML files and command-line assignments."""

import re
import tomllib
from collections.abc import Callable, Iterable
from typing import Any

from jitterlab.base import files
from jitterlab.base.errors import InputError, shown
from jitterlab.base.limits import MAX_NESTING

# tomllib takes time and memory as the square of a key's length, so a very long one is looked for first.
_DEEP_KEY = re.compile(rf"^[ \t\[]*+(?:[^.,=#\n]++\.){{{10 * MAX_NESTING}}}", re.MULTILINE)


def _loads(text: str, parse_float: Callable[[str], Any] = float) -> dict[str, Any]:
    """Parse TOML, and raise `RecursionError` if it is nested past the limit."""
    if _DEEP_KEY.search(text):
        raise RecursionError
    tables = tomllib.loads(text, parse_float=parse_float)
    level: list[Any] = [tables]
    for _ in range(MAX_NESTING + 1):
        inside = (value for holder in level for value in (holder.values() if isinstance(holder, dict) else holder))
        if not (level := [value for value in inside if isinstance(value, dict | list)]):
            return tables
    raise RecursionError


def read_toml(path: files.PathLike, parse_float: Callable[[str], Any] = float) -> dict[str, Any]:
    """Return the tables of a TOML file, in any encoding that `files.decode` knows."""
    text = files.decode(files.read_bytes(path))
    try:
        return _loads(text, parse_float)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply: the limit is {MAX_NESTING} levels. Flatten it.") from None
    except ValueError as error:
        lines = text.rstrip("\n").split("\n")
        at = re.search(r"at line (\d+)", str(error))
        number = min(int(at[1]), len(lines)) if at else len(lines)
        reason = str(error).partition(" (at ")[0]
        fix = 'Write key = value, with times and other text in quotes, as in work = "1ms".'
        raise InputError(
            f"{path}, line {number}: {shown(lines[number - 1].strip())} is not valid TOML ({reason}). "
            + (fix if at else "The file may be cut short: complete it.")
        ) from None


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Turn KEY=VALUE words into changes. A value is TOML, or else plain text, so 1ms needs no quotes."""
    changes: dict[str, Any] = {}
    for assignment in assignments:
        match = re.fullmatch(r'((?:"[^"]*"|[^="])+)=(.*)', assignment, re.DOTALL)
        if match is None:
            raise InputError(f"--set {shown(assignment)} has no value. Write KEY=VALUE, as in machine.cores=64.")
        key, text = match[1].strip(), match[2].strip()
        changes.pop(key, None)  # a repeated key takes effect in its last place
        try:
            (changes[key],) = _loads(f"value = {text}").values()  # a second line is no part of a value
        except (ValueError, RecursionError):
            changes[key] = text
    return changes
