"""The summary and the tables of a scenario's runs."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base import intervals
from jitterlab.base.intervals import columns
from jitterlab.base.plug_ins import naming_plug_ins
from jitterlab.engine import ledger
from jitterlab.engine.board import Board
from jitterlab.engine.report import Outcome
from jitterlab.noise.model import NoiseModel
from jitterlab.simulation import logs
from jitterlab.simulation.outcome import Runs
from jitterlab.simulation.plan import Plan
from jitterlab.simulation.sampling_error import summary_of, tables_of
from jitterlab.simulation.unseen import Limits, Program, Unseen, lowest, unseen


def _costs(board: Board, runs: Sequence[Outcome], ideal: Sequence[Outcome]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return, for each replication, the two figures whose ratio is one plus the slowdown."""
    if board.workload.duration is None:
        start = board.warm_up_ns
        above, below = (np.array([run.runtime - start for run in each], float) for each in (runs, ideal))
        return above, below
    return np.array([run.work for run in ideal], float), np.array([run.work for run in runs], float)


def slowdown(board: Board, runs: Sequence[Outcome], ideal: Sequence[Outcome]) -> intervals.Estimate:
    """Return the mean run time over the mean ideal one, minus one; for a fixed duration, the same of the work."""
    return intervals.excess_ratio(*_costs(board, runs, ideal))


def _each_slowdown(board: Board, runs: Sequence[Outcome], ideal: Sequence[Outcome]) -> NDArray[np.float64]:
    above, below = _costs(board, runs, ideal)
    return np.asarray((above - below) / np.where(below == 0, np.nan, below))


def _summary(plan: Plan, runs: Runs) -> dict[str, Any]:
    board = plan.board
    summary = (
        columns("slowdown", slowdown(board, runs.noisy, runs.ideal))
        | columns("runtime_ns", intervals.mean([run.runtime for run in runs.noisy]))
        | columns("ideal_ns", intervals.mean([run.runtime for run in runs.ideal]))
    )
    if duration := board.workload.duration:
        summary |= columns("throughput", intervals.mean([run.work / duration for run in runs.noisy]))
    core_time = float(board.cores) * sum(run.runtime - plan.board.warm_up_ns for run in runs.noisy)
    summary["noise_fraction"] = sum(run.stolen.sum() for run in runs.noisy) / core_time if core_time else np.nan
    with naming_plug_ins():
        found = {key: part.report_summary(runs.of_part(board, key)) for key, part in plan.parts.items()}
    summary = logs.merged(summary, [*found.items(), *logs.metrics(board, runs.noisy)])
    return {key: np.nan if value is None else float(value) for key, value in summary.items()}


def with_unseen(summary: dict[str, Any], noise: NoiseModel, program: Program) -> tuple[dict[str, Any], Unseen]:
    """Move the ends of the slowdown's interval, and of those that follow it, to allow for noise that was not met."""
    value, low, high = (summary[key] for key in ("slowdown", *intervals.bound_names("slowdown")))
    limits = Limits.of(noise)
    more = unseen(limits, program, value, high, summary.get("noise_fraction", np.nan))
    if not (noise.sample or more.reason):
        return summary, more
    ends = np.array([lowest(limits, value, low), np.nan if more.reason else high + more.slowdown])
    changed = {"slowdown_low": ends[0], "slowdown_high": ends[1]}
    key, factors = "runtime_ns", (1 + ends) / (1 + value)
    if "throughput" in summary:
        key, factors = "throughput", 1 / factors[::-1]
    for name, outer, factor in zip(intervals.bound_names(key), (np.minimum, np.maximum), factors, strict=True):
        changed[name] = outer(summary[name], summary[key] * factor)
    return summary | changed, more


def _doubts(board: Board, runs: Runs) -> dict[str, tuple[float, float]]:
    """Return by how much the other extrapolations lower and raise each figure, on the same replications."""

    def figures(some: Runs, count: int) -> list[Any]:
        noisy, ideal = some.noisy[:count], some.ideal[:count]
        return [float(slowdown(board, noisy, ideal).value), np.mean([run.runtime for run in noisy]), ideal[0].runtime]

    changes = [np.subtract(figures(each, len(each.noisy)), figures(runs, len(each.noisy))) for each in runs.guesses]
    ends = np.min([*changes, np.zeros(3)], axis=0), np.max([*changes, np.zeros(3)], axis=0)
    return dict(zip(("slowdown", "runtime_ns", "ideal_ns"), zip(*ends, strict=True), strict=True)) if changes else {}


def assess(plan: Plan, runs: Runs) -> tuple[dict[str, Any], Unseen]:
    """Return the summary, and what its intervals allow for noise that the runs cannot have met."""
    summary, more = with_unseen(summary_of(runs, partial(_summary, plan)), plan.noise, plan.program)
    for key, changes in _doubts(plan.board, runs).items():
        for bound, change in zip(intervals.bound_names(key), changes, strict=True):
            summary[bound] = np.maximum(summary[bound] + change, min(summary[bound], 0))
    for key in (key for part in plan.parts.values() for key in part.grows_with_time) if more.reason else ():
        summary[intervals.bound_names(key)[1]] = np.nan
    plain = {key: float(value) for key, value in summary.items()}
    whole = {key: int(value) for key, value in plain.items() if key.endswith("_ns") and value.is_integer()}
    if plan.sized:
        whole |= {"ranks": plan.scenario._ranks, "extrapolated": bool(plan.sized.origin)}
        whole |= {"runtime_ns": runs.noisy[0].runtime} if len(runs.noisy) == 1 else {}  # a float may lack its digits
    return plain | whole | {"cores": plan.board.cores, "replications": len(runs.noisy), "engine": plan.engine}, more


def summarise(plan: Plan, runs: Runs) -> dict[str, Any]:
    """Return the summary alone, which is all that a sweep keeps."""
    return assess(plan, runs)[0]


def _replications(board: Board, runs: Runs) -> pd.DataFrame:
    table = {
        "replication": runs.numbers,
        "runtime_ns": [run.runtime for run in runs.noisy],
        "ideal_ns": [run.runtime for run in runs.ideal],
        "slowdown": _each_slowdown(board, runs.noisy, runs.ideal),
    }
    if duration := board.workload.duration:
        table["throughput"] = [run.work / duration for run in runs.noisy]
    return pd.DataFrame(table)


def _sources(names: list[str], runs: Runs) -> pd.DataFrame:
    stolen = intervals.mean([run.stolen for run in runs.noisy])
    shares = stolen.value / (stolen.value.sum() or np.nan)
    table = pd.DataFrame({"source": names} | columns("stolen_ns", stolen) | {"share": shares})
    return table.sort_values("stolen_ns", ascending=False, kind="stable", ignore_index=True)


def _variants(board: Board, runs: Runs, label: str, key: str) -> pd.DataFrame:
    """Return the slowdown of each variant with this label under `key`, and its paired `gain`, the best first."""
    usual = _each_slowdown(board, runs.noisy, runs.ideal)
    rows = []
    for name, variant in [(name, own) for (kind, name), own in runs.variants.items() if kind == label]:
        own, each = (
            slowdown(board, variant.noisy, variant.ideal),
            _each_slowdown(board, variant.noisy, variant.ideal),
        )
        gains = intervals.mean(usual[: len(each)] - each[: len(usual)])  # a variant may need more runs than the plan
        shift = slowdown(board, runs.noisy, runs.ideal).value - own.value - gains.value
        figures = columns(key, own) | columns("gain", intervals.Estimate(*(bound + shift for bound in gains)))
        rows.append({label: name} | {column: float(value) for column, value in figures.items()})
    table = pd.DataFrame(rows, columns=None if rows else [label, key, "gain"])
    return table.sort_values(key, kind="stable", ignore_index=True)


def compare_variants(plan: Plan, runs: Runs, label: str, key: str, plain: Unseen) -> pd.DataFrame:
    """Return that table, with intervals that allow for the recordings. `plain` is what the plan's own runs missed."""
    table = tables_of(runs, lambda part: {label: _variants(plan.board, part, label, key)})[label]
    if len(table) and runs.guesses and (total := float(slowdown(plan.board, runs.noisy, runs.ideal).value)) > 0:
        down, up = (change / total for change in _doubts(plan.board, runs)["slowdown"])
        for name in (key, "gain"):  # each is as unsure, in proportion, as the slowdown
            for bound, change in zip(intervals.bound_names(name), (down, up), strict=True):
                table[bound] += change * table[name].abs()
    if not (len(table) and (plan.noise.sample or plain.reason)):
        return table
    (low, high), limits = intervals.bound_names(key), [runs.variant_limits[label, name] for name in table[label]]
    rows = list(zip(limits, table[key], table[low], table[high], strict=True))
    own = np.array([unseen(noise, plan.program, value, top).slowdown for noise, value, _, top in rows])
    table[low] = [lowest(noise, value, bottom) for noise, value, bottom, _ in rows]
    if not all(each.timed for each in plan.noise.sample.recordings):
        table["gain_low"] = table["gain_low"].clip(upper=0)  # the noise may be aligned already, or hidden by the rest
    if plain.reason and plain.record_ns is None:  # the variants' runs are as blind as the plan's
        own[:] = np.inf
    is_open = np.isinf(own)
    table[high] = (table[high] + own).mask(is_open)
    # Unseen detours that a variant keeps can hide all of its gain, and those that it removes add to it.
    table["gain_low"] = table["gain_low"].mask(is_open, table["gain_low"].clip(upper=0))
    table["gain_high"] += np.nan if plain.reason else np.maximum(plain.slowdown - own, 0)
    return table


def _ledger(names: list[str], runs: Sequence[Outcome]) -> pd.DataFrame:
    time = intervals.mean([run.ledger for run in runs])  # type: ignore[arg-type]
    used = np.asarray(time.value.any(axis=0))
    used[[ledger.WORK, ledger.IDLE]] = used[ledger.FIRST_SOURCE :] = True
    accounts = np.array(ledger.account_names(names), object)[used]
    cores = len(time.value)
    flat = intervals.Estimate(*(figures[:, used].ravel() for figures in time))
    keys = {"core": np.repeat(np.arange(cores), len(accounts)), "account": np.tile(accounts, cores)}
    return pd.DataFrame(keys | columns("time_ns", flat))


def _threads(runs: Sequence[Outcome]) -> pd.DataFrame:
    names = list(dict.fromkeys(name for run in runs for name in run.cpu))
    cpu = intervals.mean([[run.cpu.get(name, 0) for name in names] for run in runs])
    return pd.DataFrame({"thread": names} | columns("cpu_ns", cpu))


def tables(plan: Plan, runs: Runs) -> dict[str, pd.DataFrame]:
    """Return the tables that every simulation has."""
    names, found = plan.noise.names, {"replications": _replications(plan.board, runs)}
    found |= tables_of(runs, lambda part: {"sources": _sources(names, part)})
    if plan.engine == "events":
        found |= tables_of(
            runs.on_events or runs, lambda part: {"ledger": _ledger(names, part.noisy), "threads": _threads(part.noisy)}
        )
    return found
