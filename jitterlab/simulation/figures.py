"""The summary and the tables of a scenario's runs."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base import intervals
from jitterlab.engine import ledger
from jitterlab.noise.model import NoiseModel
from jitterlab.simulation.outcome import Outcome, Runs
from jitterlab.simulation.plan import Plan
from jitterlab.simulation.sampling_error import summary_of, tables_of
from jitterlab.simulation.scenario import Scenario
from jitterlab.simulation.unseen import Limits, Program, Unseen, lowest, unseen


def columns(key: str, estimate: intervals.Estimate) -> dict[str, Any]:
    """Name an estimate and its bounds: runtime_ns, runtime_low_ns and runtime_high_ns."""
    low, high = intervals.bound_names(key)
    return {
        key: estimate.value,
        low: np.maximum(estimate.low, 0 if key.endswith("_ns") else -np.inf),
        high: estimate.high,
    }


def _costs(scenario: Scenario, runs: Sequence[Outcome], ideal: Sequence[Outcome]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return, for each replication, the two figures whose ratio is one plus the slowdown."""
    if scenario.workload.duration is None:
        start = scenario._machine._warm_up_ns
        above, below = (np.array([run.runtime - start for run in each], float) for each in (runs, ideal))
        return above, below
    return np.array([run.work for run in ideal], float), np.array([run.work for run in runs], float)


def slowdown(scenario: Scenario, runs: Sequence[Outcome], ideal: Sequence[Outcome]) -> intervals.Estimate:
    """Return the mean run time over the mean ideal one, minus one; for a fixed duration, the same of the work."""
    return intervals.excess_ratio(*_costs(scenario, runs, ideal))


def _each_slowdown(scenario: Scenario, runs: Sequence[Outcome], ideal: Sequence[Outcome]) -> NDArray[np.float64]:
    above, below = _costs(scenario, runs, ideal)
    return np.asarray((above - below) / np.where(below == 0, np.nan, below))


def _summary(plan: Plan, runs: Runs) -> dict[str, Any]:
    scenario = plan.scenario
    summary = (
        columns("slowdown", slowdown(scenario, runs.noisy, runs.ideal))
        | columns("runtime_ns", intervals.mean([run.runtime for run in runs.noisy]))
        | columns("ideal_ns", intervals.mean([run.runtime for run in runs.ideal]))
    )
    if duration := scenario.workload.duration:
        summary |= columns("throughput", intervals.mean([run.work / duration for run in runs.noisy]))
    core_time = float(scenario.cores) * sum(run.runtime - scenario._machine._warm_up_ns for run in runs.noisy)
    summary["noise_fraction"] = sum(run.stolen.sum() for run in runs.noisy) / core_time if core_time else np.nan
    for feature in plan.features.values():
        summary |= feature.summarise(plan, runs)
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
    if more.reason and "energy_overhead" in summary:  # a run uses energy for as long as it lasts
        changed["energy_overhead_high"] = np.nan
    return summary | changed, more


def assess(plan: Plan, runs: Runs) -> tuple[dict[str, Any], Unseen]:
    """Return the summary, and what its intervals allow for noise that the runs cannot have met."""
    summary, more = with_unseen(summary_of(runs, partial(_summary, plan)), plan.noise, plan.program)
    plain = {key: float(value) for key, value in summary.items()}
    whole = {key: int(value) for key, value in plain.items() if key.endswith("_ns") and value.is_integer()}
    return plain | whole | {"cores": plan.scenario.cores, "replications": len(runs.noisy), "engine": plan.engine}, more


def summarise(plan: Plan, runs: Runs) -> dict[str, Any]:
    """Return the summary alone, which is all that a sweep keeps."""
    return assess(plan, runs)[0]


def _replications(scenario: Scenario, runs: Runs) -> pd.DataFrame:
    table = {
        "replication": runs.numbers,
        "runtime_ns": [run.runtime for run in runs.noisy],
        "ideal_ns": [run.runtime for run in runs.ideal],
        "slowdown": _each_slowdown(scenario, runs.noisy, runs.ideal),
    }
    if duration := scenario.workload.duration:
        table["throughput"] = [run.work / duration for run in runs.noisy]
    return pd.DataFrame(table)


def _sources(names: list[str], runs: Runs) -> pd.DataFrame:
    stolen = intervals.mean([run.stolen for run in runs.noisy])
    shares = stolen.value / (stolen.value.sum() or np.nan)
    table = pd.DataFrame({"source": names} | columns("stolen_ns", stolen) | {"share": shares})
    return table.sort_values("stolen_ns", ascending=False, kind="stable", ignore_index=True)


def _variants(scenario: Scenario, runs: Runs, label: str, key: str) -> pd.DataFrame:
    """Return the slowdown of each variant with this label under `key`, and its paired `gain`, the best first."""
    usual = _each_slowdown(scenario, runs.noisy, runs.ideal)
    rows = []
    for name, variant in [(name, own) for (kind, name), own in runs.variants.items() if kind == label]:
        own, each = (
            slowdown(scenario, variant.noisy, variant.ideal),
            _each_slowdown(scenario, variant.noisy, variant.ideal),
        )
        gains = intervals.mean(usual[: len(each)] - each[: len(usual)])  # a variant may need more runs than the plan
        shift = slowdown(scenario, runs.noisy, runs.ideal).value - own.value - gains.value
        figures = columns(key, own) | columns("gain", intervals.Estimate(*(bound + shift for bound in gains)))
        rows.append({label: name} | {column: float(value) for column, value in figures.items()})
    table = pd.DataFrame(rows, columns=None if rows else [label, key, "gain"])
    return table.sort_values(key, kind="stable", ignore_index=True)


def compare_variants(plan: Plan, runs: Runs, label: str, key: str, plain: Unseen) -> pd.DataFrame:
    """Return that table, with intervals that allow for the recordings. `plain` is what the plan's own runs missed."""
    table = tables_of(runs, lambda part: {label: _variants(plan.scenario, part, label, key)})[label]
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
    names, found = plan.noise.names, {"replications": _replications(plan.scenario, runs)}
    found |= tables_of(runs, lambda part: {"sources": _sources(names, part)})
    if plan.engine == "events":
        found |= tables_of(
            runs.on_events or runs, lambda part: {"ledger": _ledger(names, part.noisy), "threads": _threads(part.noisy)}
        )
    return found
