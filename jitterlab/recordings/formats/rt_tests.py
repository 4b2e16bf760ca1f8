"""The JSON envelope that cyclictest and oslat share."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from email.utils import parsedate_to_datetime
from typing import Any

from jitterlab.base.errors import InputError, shown
from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.recordings.formats.format import InputFile
from jitterlab.recordings.formats.text import plain


def is_json(file: InputFile) -> bool:
    return plain(file.start).lstrip().startswith("{")


def is_json_of(file: InputFile, program: str, own_key: str) -> bool:
    """Tell the two programs apart by a key that only one writes, or else by the command line."""
    own = re.search(rf'"{own_key}"\s*:|"cmdline:?"\s*:\s*"[^" ]*{program}', file.start)
    return is_json(file) and bool(own) and bool(re.search(r'"(rt_test_version:?|num_threads)"', file.start))


def field(report: Mapping[str, Any], key: str) -> str:
    """Return a text of the envelope. Two of its keys have a colon in their names."""
    return str(report.get(f"{key}:", report.get(key, "")))


def option(command: str, letter: str, name: str) -> int | None:
    """Return the number that a command line gives to an option."""
    given = re.findall(rf"(?:\s-[a-zA-Z]*?{letter}\s*|\s--{name}[=\s]+)(\d+)(?!\S)", command)
    return int(given[-1]) if given else None


def version(text: str) -> tuple[int, int] | None:
    """Read rt-tests' way of writing versions: 2.4 is "2.40", and 2.10 is "2.10"."""
    match = re.fullmatch(r"(\d+)\.(\d+)", text.strip())
    if match is None:
        return None
    major, minor = int(match[1]), int(match[2])
    return major, minor // 10 if minor % 10 == 0 and (major, minor) != (2, 10) else minor


def whole(value: Any, factor: int = 1) -> int:
    """Return a number of the report times `factor`."""
    if isinstance(value, bool) or not 0 <= (scaled := float(value) * factor) <= MAX_TIME_NS:
        raise ValueError(f"{shown(value)} is not a number in range")
    return value * factor if isinstance(value, int) else round(scaled)


def threads(report: Mapping[str, Any]) -> list[Any]:
    found = [thread for _, thread in sorted(report["thread"].items(), key=lambda item: int(item[0]))]
    if not found:
        raise ValueError("it has no threads")
    return found


def wall_time_ns(report: Mapping[str, Any]) -> int | None:
    """Return the time from start to end, which the report gives to the second."""
    try:
        began, ended = (parsedate_to_datetime(report[key]) for key in ("start_time", "end_time"))
        return max(round((ended - began).total_seconds()) * 10**9, 0) or None
    except (KeyError, TypeError, ValueError):
        return None


def machine(report: Mapping[str, Any]) -> dict[str, Any]:
    """Return the recording's host and details."""
    system = report.get("sysinfo", {})
    details = {
        "kernel": system.get("release"),
        "command": field(report, "cmdline"),
        "version": ".".join(map(str, version(field(report, "rt_test_version")) or ())),
    }
    host = system.get("nodename")
    return {"host": str(host) if host else None, "details": {key: value for key, value in details.items() if value}}


@contextmanager
def checked(file: InputFile, program: str) -> Iterator[None]:
    """Turn a missing key or a wrong value in the report into a message."""
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        problem = f"the key {error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{file.path} is not a whole report of {program} ({problem}). Record again.") from None
