"""What must hold of any recording that comes from a file, before figures are worked out from it."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from jitterlab.base.errors import InputError, shown
from jitterlab.base.limits import MAX_RANKS
from jitterlab.recordings.recording import Recording

_LARGEST = 2**62  # also of a column's sum, which analyses take in 64 bits
_NEEDED = {"histogram": ("cpu", "low_ns", "high_ns", "count"), "totals": ("cpu",)}
_NEVER_MISSING = ("cpu", "low_ns", "count")
_SUMMED = ("count", "events", "total_ns")
_FIGURES = ("cpu", "low_ns", "high_ns", "span_ns", "max_ns", *_SUMMED)


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= _LARGEST


def require_sound_facts(path: object, facts: Mapping[str, Any]) -> None:
    """Refuse stored metadata that no `Recording` has."""
    lost = facts.get("lost", {})
    sound = {
        "format": isinstance(facts.get("format", ""), str),
        "host": isinstance(facts.get("host"), str | None),
        "cpus": all(map(_is_amount, facts["cpus"])),
        "notes": all(isinstance(note, str) for note in facts["notes"]),
        "lost": isinstance(lost, dict) and all(map(_is_amount, lost.values())),
        "details": isinstance(facts.get("details", {}), dict),
    } | {key: facts.get(key) is None or _is_amount(facts[key]) for key in ("span_ns", "threshold_ns")}
    for key in sound:
        if not sound[key]:
            raise InputError(f"{path} has damaged metadata: its {key} is {shown(facts[key])}. Copy it again.")


def require_sound(path: object, recording: Recording) -> None:
    """Refuse figures that are out of range, or whose sum would wrap around."""
    if max(recording.span_ns or 0, recording.threshold_ns or 0, recording.cpus[-1]) > _LARGEST:
        raise InputError(
            f"{path} has a span, a threshold or a CPU number that is too large. Mend it, or check the unit."
        )
    if not (type(cpus := recording.details.get("node_cpus", 1)) is int and 0 < cpus <= MAX_RANKS):
        raise InputError(f"{path} gives its node {shown(cpus)} CPUs. Mend that: it takes a whole number from 1 up.")
    if recording.events is not None and recording.event_column("duration_ns").sum(dtype=float) > _LARGEST:
        raise InputError(f"The events of {path} last over 146 years in all. Check their unit.")
    for title, needed in _NEEDED.items():
        if (table := recording.tables.get(title)) is None:
            continue
        for column in _FIGURES:
            if (column in needed or column in table) and (fault := _fault(table, column)):
                raise InputError(f"{path}: the column {column} of its {title} {fault}. Mend it, or record again.")
    if (buckets := recording.histogram) is not None and (buckets["high_ns"].astype(float) < buckets["low_ns"]).any():
        raise InputError(f"{path}: a bucket of its histogram ends before it begins. Mend it, or record again.")


def _fault(table: pd.DataFrame, column: str) -> str | None:
    if column not in table:
        return "is missing"
    known = table[column].dropna()
    if column in _NEVER_MISSING and len(known) < len(table):
        return "has a gap"
    if not (all(map(_is_amount, known.tolist())) and (column not in _NEVER_MISSING or not (known % 1).any())):
        return "has a value that is negative, too large or no whole number"
    return "adds up to too much" if column in _SUMMED and sum(known.tolist()) > _LARGEST else None
