"""The programs to place: their names, their references, and the commands that start them."""

import os
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from jitterlab.base import files
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.workloads.profile import Profile, as_profile, built_in_profiles
from jitterlab.workloads.trace import Trace

MOST_PROGRAMS = 64
_ENDINGS = {".gz", ".xz", ".bz2", ".zst", ".toml", ".parquet", ".trace", ".din", ".xdin", ".lackey", ".txt"}


class Program(NamedTuple):
    """One program, with the file that describes it if there is one."""

    name: str
    references: Profile | Trace
    file: Path | None
    command: list[str]
    has_command: bool  # or else its name stands in


def _stem(path: Path) -> str:
    while path.suffix.lower() in _ENDINGS:
        path = path.with_suffix("")
    return path.name


def _read(given: object, format: str | None) -> tuple[str, Profile | Trace, Path | None]:
    if isinstance(given, Trace):
        return _stem(given.file), given, given.file
    if isinstance(given, Profile | dict):
        return "program", as_profile(given), None
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{shown(given)} is not a program. Give a trace, a profile, or a built-in profile's name.")
    path = Path(given)
    if not path.is_file() and given in built_in_profiles():
        return given, as_profile(given), None
    if not os.path.exists(path):
        hint = suggest(given, built_in_profiles(), "profiles")
        raise InputError(f"{given}: no such file or built-in profile. {hint}")
    files.require_file(path)
    if ".toml" in (suffix.lower() for suffix in path.suffixes[-2:]):
        return _stem(path), as_profile(path), path
    return _stem(path), Trace.of({"file": path, "format": format}), path


def _words(name: str, command: object) -> list[str]:
    try:
        words = shlex.split(command) if isinstance(command, str) else [os.fspath(word) for word in command]  # type: ignore[attr-defined]
    except (ValueError, TypeError) as error:
        raise InputError(f"The command of {shown(name)} cannot be split into words: {error}. Mend it.") from None
    if not words:
        raise InputError(f"The command of {shown(name)} is empty. Give one, or leave it out.")
    return words


def programs_of(given: object, commands: Mapping[str, object], format: str | None) -> list[Program]:
    """Return the programs of a list, or of a mapping from their names. A name that repeats gets a number."""
    if isinstance(given, str | Profile | Trace) or not isinstance(given, Iterable):
        given = [given]
    named = list(given.items()) if isinstance(given, Mapping) else [(None, each) for each in given]
    if not 0 < len(named) <= MOST_PROGRAMS:
        raise InputError(f"{len(named):,} programs cannot be placed. Give from 1 to {MOST_PROGRAMS}.")
    programs: dict[str, Program] = {}
    for own_name, each in named:
        stem, references, file = _read(each, format)
        name = stem = stem if own_name is None else str(own_name)
        for copy in range(2, len(named) + 2):
            name = f"{stem}#{copy}" if name in programs else name
        command = commands.get(name, commands.get(stem, [stem]))
        programs[name] = Program(name, references, file, _words(name, command), name in commands or stem in commands)
    for name in commands.keys() - programs.keys():
        raise InputError(f"There is a command for {shown(name)}, but no such program. {suggest(name, programs)}")
    return list(programs.values())


def parse_commands(assignments: Iterable[str]) -> dict[str, str]:
    """Read each NAME=COMMAND."""
    for text in assignments:
        if "=" not in text:
            raise InputError(f"--command {shown(text)} names no program. Write NAME=COMMAND, as in 'gzip=gzip -9 log'.")
    return dict(text.split("=", 1) for text in assignments)
