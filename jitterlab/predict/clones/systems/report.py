"""`fit` of a recording of a whole system: make its clone, and say how near that is."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from jitterlab.analysis.systems.report import describe
from jitterlab.base import files
from jitterlab.base.units import counted, format_percent, format_size
from jitterlab.display.charts import Axis, Chart, Curves, Series
from jitterlab.display.result import Layout, Result
from jitterlab.predict.clones.systems.fitting import HITS_TOLERANCE, MIX_TOLERANCE, Fitted, fit_clone
from jitterlab.predict.clones.systems.profile import CACHE_BYTES, hit_rates
from jitterlab.recordings.instructions.store import InstructionTrace
from jitterlab.recordings.instructions.system import System
from jitterlab.recordings.recording import Recording, digests

_HITS = ("i-cache hits", "d-cache hits")
_POINTS = 100  # along the recording


def clone_system(recording: Recording, output: files.PathLike) -> Result:
    """Write the clone to `output`."""
    trace = recording.instructions
    assert isinstance(trace, InstructionTrace)
    assert trace.system is not None
    fitted = fit_clone(trace, recording.name, Path(output).absolute())
    system, total, kept = fitted.clone.system, sum(trace.by_thread.values()), sum(fitted.clone.by_thread.values())
    assert system is not None
    checks, mix_error = _checks(fitted), _mix_error(trace.system, system)
    notes, sizes = _notes(checks, mix_error), fitted.facts.sizes
    replace(
        recording,
        instructions=fitted.clone,
        cpus=tuple(fitted.clone.by_thread),
        span_ns=system.end_ns,
        notes=(*recording.notes, *notes),
        details={**recording.details, "clone": {"begin": fitted.begin, "instructions": kept, "of": total}},
    ).save(output)
    summary = {
        "bytes": os.path.getsize(output),
        "instructions": total,
        "threads": len(fitted.facts.tables["threads"]),
        "clone_begin": fitted.begin,
        "clone_instructions": kept,
        "clone_threads": len(fitted.own_facts.tables["threads"]),
        "code_share": fitted.own_facts.sizes["code_bytes"] / sizes["code_bytes"],
        "data_share": fitted.own_facts.sizes["footprint_bytes"] / data if (data := sizes["footprint_bytes"]) else None,
        "mix_error": mix_error,
        "hits_error": checks["error"][checks["figure"].isin(_HITS)].abs().max(),
    }
    which = "all of them" if kept == total else f"{kept:,} in a row, of {counted(summary['clone_threads'], 'thread')},"
    headline = (
        f"{describe(recording)} Its clone has {which} in {format_size(summary['bytes'])}. "
        f"To simulate it: jitterlab run --program {output}"
    )
    fractions = ("mix_error", "hits_error", "recording", "clone", "error")
    layout = Layout("Clone", {"checks": _check_chart(checks), "excerpt": _excerpt_chart(fitted)}, fractions)
    provenance = {"inputs": digests([recording])}
    return Result(summary, {"checks": checks}, [*recording.warnings, *notes], provenance, headline, layout)


def _shares(system: System) -> "pd.Series[float]":
    counts = np.bincount(system.stints["type"], system.stints["instructions"], len(system.types))
    return system.types.assign(share=counts / counts.sum()).groupby(["name", "category", "number"])["share"].sum()


def _mix_error(recorded: System, cloned: System) -> float:
    """Return the share of the instructions that would have to be of another type."""
    return float(_shares(cloned).sub(_shares(recorded), fill_value=0).abs().sum() / 2)


def _checks(fitted: Fitted) -> pd.DataFrame:
    recorded, cloned = (
        facts.tables["categories"].set_index("category")["share"] for facts in (fitted.facts, fitted.own_facts)
    )
    table = pd.DataFrame(
        {
            "figure": [*_HITS, *recorded.index],
            "recording": [*hit_rates(fitted.recorded.counts.sum(axis=0)), *recorded],
            "clone": [*hit_rates(fitted.cloned.counts.sum(axis=0)), *cloned],
        }
    )
    return table.assign(error=table["clone"] - table["recording"])


def _notes(checks: pd.DataFrame, mix_error: float) -> list[str]:
    """Return what every user of the clone must know."""
    notes = [
        f"The clone has {format_percent(row['clone'])} {row['figure']} in {format_size(CACHE_BYTES)}, where its "
        f"recording has {format_percent(row['recording'])}."
        for row in checks.to_dict("records")
        if row["figure"] in _HITS and abs(row["error"]) > HITS_TOLERANCE
    ]
    if mix_error > MIX_TOLERANCE:
        notes.append(
            f"No excerpt that fits has the recording's mix: {format_percent(mix_error)} of the clone's instructions "
            "are of other types. If the program has phases, record and clone each."
        )
    return notes


def _check_chart(checks: pd.DataFrame) -> Chart:
    places = np.arange(len(checks))
    series = [
        Series(name, places + side, checks[name], "points") for name, side in (("recording", -0.1), ("clone", 0.1))
    ]
    x, y = Axis("", categories=[*checks["figure"]]), Axis("hit rate, or share of the instructions", "percent")
    return Curves("The clone beside its recording", x, y, series)


def _excerpt_chart(fitted: Fitted) -> Chart:
    counts, step = fitted.recorded.counts, fitted.recorded.step
    rows = np.arange(0, len(counts), -(-len(counts) // _POINTS))
    rates, own = hit_rates(np.add.reduceat(counts, rows)), hit_rates(fitted.cloned.counts.sum(axis=0))
    middles, span = (rows + np.append(rows[1:], len(counts))) * step / 2e6, np.array([fitted.begin, fitted.end]) / 1e6
    series = []
    for side, name in enumerate(("i-cache", "d-cache")):
        series += [
            Series(f"{name}, recording", middles, rates[:, side]),
            Series(f"{name}, clone", span, np.full(2, own[side]), "marked"),
        ]
    x, y = Axis("millions of instructions"), Axis(f"hits in {format_size(CACHE_BYTES)}", "percent")
    return Curves("Where the clone was cut from", x, y, series)
