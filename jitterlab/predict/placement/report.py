"""The result of `place`."""

import shlex
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jitterlab.base import intervals
from jitterlab.base.units import counted, format_percent
from jitterlab.display.charts import Axis, Bars, Chart, Heatmap
from jitterlab.display.result import Layout, Result
from jitterlab.predict.placement.classes import Character
from jitterlab.predict.placement.cliffs import Cliffs
from jitterlab.predict.placement.machines import Target
from jitterlab.predict.placement.mappings import cores_of
from jitterlab.predict.placement.programs import Program
from jitterlab.predict.placement.search import Floats, Found, Search, core_shares
from jitterlab.predict.placement.steady import Pace
from jitterlab.probes.cpus import write_list

_TRIFLE, _DECIMALS = 0.005, 4
_UNCERTAIN_GAIN = 0.05  # a gain that unchecked cliffs could move by more is unknown
_WIDEST_MATRIX = 8  # programs, in the terminal


class Findings(NamedTuple):
    """All that `place` worked out."""

    programs: list[Program]
    target: Target
    alone: list[Pace]
    classes: list[Character]
    pairs: Floats
    pairs_take_turns: bool
    search: Search
    found: Found
    cliffs: Cliffs


def _gains(found: Found) -> dict[str, float | None]:
    best, (blind, slowest, fastest) = found.scores[found.best], zip(*map(found.scores.get, found.blind), strict=True)
    low, high = best.low / np.mean(fastest) - 1, best.high / np.mean(slowest) - 1
    is_known, is_exact = high - low <= _UNCERTAIN_GAIN, low == high and found.exhaustive
    if not found.exhaustive:
        least = intervals.mean(slowest).low
        low, high = best.low / intervals.mean(fastest).high - 1, best.high / least - 1 if least > 0 else None
    worst, worst_low, worst_high = np.min(list(found.scores.values()), axis=0)
    knows_worst = found.exhaustive and best.high / worst_low - best.low / worst_high <= _UNCERTAIN_GAIN
    return {
        "gain": round(max(best.value / float(np.mean(blind)) - 1, 0), _DECIMALS) if is_known else None,
        "gain_low": None if is_exact else low,
        "gain_high": None if is_exact else high,
        "gain_over_worst": round(best.value / worst - 1, _DECIMALS) if knows_worst else None,
    }


def _summary(findings: Findings) -> dict[str, Any]:
    found, machine = findings.found, findings.target.machine
    return _gains(found) | {
        "exhaustive": found.exhaustive,
        "mappings": float(count) if (count := findings.search.space.count) > 2**53 else count,
        "mappings_tried": len(found.scores),
        "cliffs_checked": findings.cliffs.checked,
        "programs": len(findings.programs),
        "cores": machine.cores,
        "last_level_caches": machine.cores // machine._cores_a_cache,
    }


def _placement(findings: Findings) -> pd.DataFrame:
    best, target = findings.found.best, findings.target
    slowdowns, shares, rows = findings.search.slowdowns(best), core_shares(best), []
    for number, core in cores_of(best).items():
        program, cpus = findings.programs[number], write_list(target.cpus[core])
        rows.append(
            {
                "program": program.name,
                "core": core,
                "cpus": cpus,
                "cache": core // target.machine._cores_a_cache,
                "core_share": shares[number],
                "slowdown": round(slowdowns[number], _DECIMALS),
                "command": shlex.join(["taskset", "-c", cpus, *program.command]),
            }
        )
    return pd.DataFrame(rows)


def _headline(findings: Findings, summary: dict[str, Any]) -> str:
    kinds = Counter(each.kind for each in findings.classes)
    counts = ", ".join(f"{kinds[kind]} {kind}" for kind in ("poison", "vulnerable", "neutral") if kinds[kind])
    these, gain = counted(len(findings.programs), "program"), summary["gain"]
    if summary["mappings"] == 1:
        advice = f"On this machine, every balanced placement of {these} is the same."
    elif gain is None:
        advice = (
            f"The placement below is the safest for these {these}. Its gain hangs on a cache's cliff, and is unknown."
        )
    elif gain < _TRIFLE:
        advice = f"No placement of these {these} was found to gain much over spreading them at random."
    else:
        advice = f"Placed as below, these {these} get {format_percent(gain)} more done than when spread at random."
    return f"{advice} By class: {counts}."


def _limits(findings: Findings, summary: dict[str, Any]) -> list[str]:
    target, limits = findings.target, []
    if not summary["exhaustive"]:
        count = f"{summary['mappings']:,}" if isinstance(summary["mappings"], int) else f"{summary['mappings']:.1e}"
        limits.append(
            f"The search is not exhaustive: it simulated {summary['mappings_tried']:,} of {count} mappings, so a "
            "better one may exist. Raise --effort to try more."
        )
    if unchecked := findings.cliffs.unchecked:
        limits.append(
            f"In {counted(unchecked, 'run')} a loop only just fits a cache, or only just does not, and a check in "
            "detailed memory would have taken too long. Figures that hang on them are unknown. Raise --effort."
        )
    if findings.pairs_take_turns:
        limits.append("No two of these cores share a cache, so the pairs and classes are for turns on one core.")
    if any(len(core) > 1 and len(cpus) > 1 for core, cpus in zip(findings.found.best, target.cpus, strict=True)):
        limits.append("Programs on one core are taken to run by turns, but its hardware threads will run them at once.")
    return limits


def describe(findings: Findings, warnings: list[str], provenance: dict[str, Any]) -> Result:
    """Return the tables, plots and warnings."""
    names, summary = [program.name for program in findings.programs], _summary(findings)
    pairs = findings.pairs.round(_DECIMALS)
    programs = pd.concat([pd.DataFrame(findings.classes), pd.DataFrame(findings.alone)], axis=1).round(_DECIMALS)
    programs.insert(0, "program", names)
    matrix = pd.DataFrame(pairs, columns=[f"beside {name}" for name in names])
    matrix.insert(0, "program", names)
    placement = _placement(findings)
    tables = {
        "programs": programs.rename(columns={"kind": "class"}),
        "pairs": pd.DataFrame(
            {"program": np.repeat(names, len(names)), "neighbour": names * len(names), "slowdown": pairs.ravel()}
        ),
        "matrix": matrix,
        "placement": placement,
    }
    slowdown = Axis("slowdown", "percent")
    charts: dict[str, Chart] = {
        "pairs": Heatmap(
            "Slowdown in pairs, against running alone",
            Axis("beside", categories=names),
            Axis("program", categories=names),
            slowdown,
            pairs,
        ),
        "placement": Bars(
            "Slowdown in the best placement, against running alone",
            slowdown,
            [f"{row.program} (core {row.core})" for row in placement.itertuples()],
            placement["slowdown"],
        ),
    }
    layout = Layout(
        "Placement",
        charts,
        fractions=["gain", "gain_over_worst", "sensitivity", "pressure", *matrix.columns[1:]],
        details=["pairs", *["matrix"] * (len(names) > _WIDEST_MATRIX)],
        hidden=["cpus"],
        plain=["command"],
    )
    warnings = [*warnings, *_limits(findings, summary), *findings.target.warnings]
    return Result(summary, tables, warnings, provenance, _headline(findings, summary), layout)
