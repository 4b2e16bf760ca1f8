"""`fit` of a recording of instructions: make its clone, and say how near that is."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from jitterlab.analysis.instructions.report import describe_recording, thread_count
from jitterlab.base import files
from jitterlab.base.errors import InputError
from jitterlab.base.units import counted, format_percent, format_size
from jitterlab.display.charts import Axis, Chart, Curves, Series
from jitterlab.display.result import Layout, Result
from jitterlab.predict.clones import measuring
from jitterlab.predict.clones.fitting import Fitted, fit_clone
from jitterlab.predict.clones.measuring import COLD_LINES, FAR_DONOR, NEAR_DONOR, SIDE, UPGRADES
from jitterlab.predict.clones.selection import NEGLIGIBLE, beyond
from jitterlab.predict.clones.systems.report import clone_system
from jitterlab.recordings.recording import Recording, digests
from jitterlab.workloads.instructions.stacks import PAGE_SHIFT

_NOTABLE_ERROR, _NOTABLE_PKI, _NOTABLE_SHARE = 0.2, 0.05, 0.8
_SIZES = {"data": range(2, 15), "code": range(2, 7)}  # as powers of two of a page


def clone_program(recording: Recording, output: files.PathLike | None, seed: int) -> Result:
    """Write the clone to `output`."""
    if recording.is_clone:
        raise InputError(
            f"{recording.name} is a clone already. To simulate it: jitterlab run --program {recording.path or 'FILE'}"
        )
    if output is None or Path(output).suffix.lower() == ".toml":
        raise InputError(
            f"{recording.name} holds a program's instructions, which `fit` reduces to a clone. Name that file, as in: "
            "-o clone.parquet"
        )
    if recording.instructions is None or not any(recording.instructions.by_thread.values()):
        raise InputError(f"{recording.name} has no instructions, so there is nothing to clone. Record it again.")
    if recording.system is not None:
        return clone_system(recording, output)
    fitted = fit_clone(recording, Path(output).absolute(), seed)
    checks, locks = _checks(fitted), fitted.locks
    notes = _notes(fitted, checks)
    replace(recording, sync=None, instructions=fitted.clone, notes=(*recording.notes, *notes)).save(output)
    summary = {
        "bytes": os.path.getsize(output),
        "instructions": sum(fitted.clone.by_thread.values()),
        "threads": thread_count(recording),
        "excerpts": len(fitted.clone.arrays["lengths"]),
        "largest_error": checks["error"].abs().max(),
        "lock_holds": locks.holds,
        "lock_holds_kept": locks.kept,
        "contention_kept": locks.share,
    }
    headline = (
        f"{describe_recording(recording)} Its clone has {counted(summary['excerpts'], 'excerpt')} in "
        f"{format_size(summary['bytes'])}. To simulate it: jitterlab run --program {output}"
    )
    provenance = {"inputs": digests([recording]), "seed": seed}
    layout = Layout("Clone", {"reuse": _chart(checks)}, fractions=("error", "largest_error", "contention_kept"))
    return Result(summary, {"checks": checks}, [*recording.warnings, *notes], provenance, headline, layout)


def _events(counts: list[measuring.Integers]) -> dict[tuple[str, int | None], float]:
    """Return each sort of event in 1,000 instructions."""
    sums, events = np.concatenate(counts).sum(axis=0), dict[tuple[str, int | None], int]()
    for side, name in zip((0, SIDE), _SIZES, strict=True):
        events |= {(f"{name} misses", 1 << PAGE_SHIFT + power): beyond(sums, side)[power] for power in _SIZES[name]}
    events["cold misses", None] = sums[COLD_LINES] + sums[SIDE + COLD_LINES]
    events["lines from other threads", None] = sums[NEAR_DONOR] + sums[FAR_DONOR]
    events["upgrades", None] = sums[UPGRADES]
    events["misses that follow no stride", 2**18] = sums[measuring.STRAYS]
    return {key: 1000 * count / sums[measuring.INSTRUCTIONS] for key, count in events.items()}


def _checks(fitted: Fitted) -> pd.DataFrame:
    recorded, cloned = _events(fitted.recorded), _events(fitted.cloned)
    rows = [(*key, recorded[key], cloned[key]) for key in recorded]
    table = pd.DataFrame(rows, columns=["event", "cache_bytes", "recording_pki", "clone_pki"])
    is_notable = table[["recording_pki", "clone_pki"]].max(axis=1) >= 1000 * NEGLIGIBLE
    error = (table["clone_pki"] / table["recording_pki"] - 1).where(is_notable & (table["recording_pki"] > 0))
    return table.assign(cache_bytes=table["cache_bytes"].astype("Int64"), error=error)


def _notes(fitted: Fitted, checks: pd.DataFrame) -> list[str]:
    """Return what every user of the clone must know."""
    notes, locks = [], fitted.locks
    is_costly = (checks["clone_pki"] - checks["recording_pki"]).abs() > _NOTABLE_PKI
    if len(wrong := checks[(checks["error"].abs() > _NOTABLE_ERROR) & is_costly]):
        worst = wrong.iloc[int(wrong["error"].abs().argmax())].to_dict()
        cache = "" if pd.isna(worst["cache_bytes"]) else f" in a cache of {format_size(worst['cache_bytes'])}"
        notes.append(
            f"The clone has {worst['clone_pki']:.2g} {worst['event']}{cache} in 1,000 instructions, where its "
            f"recording has {worst['recording_pki']:.2g}."
        )
    if locks.share < _NOTABLE_SHARE:
        notes.append(
            f"The clone keeps {locks.kept:,} of {locks.holds:,} holds of locks, with about "
            f"{format_percent(locks.share)} of the contention. Where a contended lock costs a delay, it runs too fast."
        )
    return notes


def _chart(checks: pd.DataFrame) -> Chart:
    series = []
    for side in _SIZES:
        own = checks[checks["event"] == f"{side} misses"]
        places = np.arange(len(own))
        series += [
            Series(f"{side}, recording", places, own["recording_pki"]),
            Series(f"{side}, clone", places, own["clone_pki"], "points"),
        ]
    sizes = [format_size(1 << PAGE_SHIFT + power) for power in _SIZES["data"]]
    x, y = Axis("each thread's own cache", categories=sizes), Axis("misses in 1,000 instructions", log=True)
    return Curves("Misses by cache size", x, y, series)
