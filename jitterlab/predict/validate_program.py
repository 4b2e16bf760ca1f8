"""Check the model against the user's MPI program on this machine, with and without injected daemons."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd

from jitterlab.base import intervals
from jitterlab.base.errors import InputError, JitterlabError, shown
from jitterlab.base.intervals import columns
from jitterlab.base.progress import progress
from jitterlab.base.units import Nanoseconds, counted, format_percent, format_time
from jitterlab.cluster.network import Network, parse_network
from jitterlab.display import privacy
from jitterlab.display.charts import Axis, Curves, Series
from jitterlab.display.result import Layout, Result
from jitterlab.predict.network import record_network
from jitterlab.predict.scale_scenario import RECORDED_NETWORK
from jitterlab.probes import cpus as host_cpus
from jitterlab.probes.inject import daemons_on, drifting
from jitterlab.probes.measure import measure
from jitterlab.probes.mpi.recorder import record_mpi
from jitterlab.recordings.mpi.program import program_of
from jitterlab.recordings.mpi_table import NONE
from jitterlab.recordings.recording import Recording
from jitterlab.simulation.batch import Job, run_jobs
from jitterlab.simulation.plan import Plan
from jitterlab.simulation.scenario import Scenario

_PERIODS_NS = {"none": 0, "frequent": 7_000_000, "long": 28_000_000}
_SHARE = 0.14  # of each CPU
_MEASURING_NS = 400_000_000
_LAST_LINES = 20
_FEWEST_ROUNDS, _RUNS_A_PREDICTION = 3, 4
SUMMARY_KEYS = ("ranks", "pairs")  # besides those of the barrier program


class _Run(NamedTuple):
    program: Recording
    noise: Recording


def _record(words: list[str]) -> Recording:
    """Run the program unseen. If it fails, show the end of its output."""
    with tempfile.TemporaryFile() as output:
        try:
            recording = record_mpi(words, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        except InputError as error:
            raise InputError(f"{error}{_last_lines(output)}") from None
        if recording.details["exit_status"] == 130:
            raise KeyboardInterrupt
        if status := recording.details["exit_status"]:
            raise JitterlabError(f"The program ended with status {status}.{_last_lines(output)}")
    return recording


def _last_lines(output: IO[bytes]) -> str:
    output.seek(max(output.tell() - 8192, 0))
    lines = [line for line in output.read().decode(errors="replace").splitlines() if line.strip(" -")][-_LAST_LINES:]
    return "".join(f"\n  {line}" for line in ["Its output ended with:", *lines]) if lines else ""


def _chosen_cpus(recording: Recording, cpus: object) -> tuple[int, ...]:
    ranks, chosen = program_of(recording, False).ranks, host_cpus.choose_cpus(cpus or recording.cpus, None)
    if max(recording.details.get("nodes", [0])):
        raise InputError("The ranks ran on several hosts, and daemons are injected only on this one. Use one host.")
    quota = host_cpus.find_quota()
    if ranks > (room := min(len(recording.cpus), quota.cpus if quota else ranks)):
        raise InputError(f"The {ranks} ranks had {room:g} CPUs. Validating needs one for each: start fewer ranks.")
    if not set(recording.cpus) <= set(chosen):
        raise InputError(f"cpus: the ranks may run on {shown(list(recording.cpus))}. Give all of those, or bind them.")
    return chosen


def _measured_network(words: list[str], program: str, warnings: list[str]) -> Network:
    """The launcher is all that comes before the program's name."""
    launcher = words[: next((at for at, word in enumerate(words) if Path(word).name.startswith(program)), 0)]
    try:
        if launcher:
            return parse_network(record_network(launcher), None)
    except JitterlabError as error:
        warnings.append(f"The network could not be measured: {error}")
    warnings.append("Messages cost what they would on the network alps. Give this machine's with --network.")
    return RECORDED_NETWORK


def _steps_ns(recording: Recording) -> int:
    """Return the longest time that a rank took over its steps, on the wall."""
    calls = program_of(recording, False).calls
    ranks = calls[calls["step"] != NONE].groupby("rank")
    return int((ranks["end_ns"].last() - ranks["start_ns"].first() + ranks["work_ns"].first()).max())


def _predicted_ns(program: Recording, noise: Recording, network: Network, seed: int) -> float:
    """The host's own noise stays in the work, since the real runs have it too."""
    workload = {"kind": "replay", "recording": program, "denoise": False}
    cluster = {"network": network, "cores_per_node": max(len(noise.cpus), program_of(program, False).ranks)}
    plan = Plan(Scenario.of({"seed": seed, "cluster": cluster, "workload": workload}).with_noise(noise))
    return float(np.mean([run.runtime for run in run_jobs(plan, [*map(Job, range(1, _RUNS_A_PREDICTION + 1))])]))


def validate_program(words: list[str], duration_ns: int, cpus: object, network: object, seed: int) -> Result:
    """Run rounds of the program, alone and beside each set of daemons, for about `duration_ns`.

    A prediction sees that round's run without daemons and a recording of the noise, and never the run with them.
    """
    given = None if network is None else parse_network(network, RECORDED_NETWORK)
    first = _record(words)  # which also warms the caches
    chosen, program = _chosen_cpus(first, cpus), program_of(first, False)
    warnings = list(program.warnings)
    link = given or _measured_network(words, first.details["program"], warnings)
    at_most_ns, ends_at = min(20 * first.details["elapsed_ns"] + 60e9, 86_400e9), time.monotonic_ns() + duration_ns
    names, rows = list(_PERIODS_NS), list[dict[str, Any]]()
    with progress(f"Validating on {counted(program.ranks, 'rank')}", duration_ns, live=False) as advance:
        while (done := len(rows) // (len(names) - 1)) < _FEWEST_ROUNDS or time.monotonic_ns() < ends_at:
            runs = {}
            for name in np.roll(names, done):  # so that none always comes first
                timings = [(period, _SHARE * period) for period in drifting(_PERIODS_NS[name], len(chosen))]
                with daemons_on(chosen, timings, at_most_ns):
                    noise = measure(Nanoseconds(_MEASURING_NS), cpus=chosen)
                    if noise.details["interrupted"]:
                        raise KeyboardInterrupt
                    runs[str(name)] = _Run(_record(words), noise)
            rows += _compared(runs, link, seed + done, done + 1)
            advance(min(time.monotonic_ns() - ends_at, 0) + duration_ns)
    if len(chosen) > program.ranks:
        warnings.append(
            f"The {program.ranks} ranks could move among {len(chosen)} CPUs, and so out of a daemon's way, which the "
            "model does not. Bind each to a CPU."
        )
    config = {"duration_ns": duration_ns, "cpus": chosen, "command": privacy.command_text(words)}
    config |= {"network": link.to_dict(defaults=True), "periods_ns": _PERIODS_NS, "share": _SHARE}
    summary = {"cpus": len(chosen), "ranks": program.ranks}
    return _describe(pd.DataFrame(rows), first.details["program"], summary, warnings, {"seed": seed, "config": config})


def _compared(runs: dict[str, _Run], network: Network, seed: int, number: int) -> Iterator[dict[str, Any]]:
    alone = runs.pop("none")
    alone_ns, modelled_ns = _steps_ns(alone.program), _predicted_ns(alone.program, alone.noise, network, seed)
    for name, (program, noise) in runs.items():
        ratio = _predicted_ns(alone.program, noise, network, seed) / modelled_ns
        stolen = noise.event_column("duration_ns").sum() / len(noise.cpus) / (noise.span_ns or 1)
        times = {"alone_ns": alone_ns, "measured_ns": _steps_ns(program), "predicted_ns": round(alone_ns * ratio)}
        # The host's speed changes from run to run, and shows in the CPU time. This is that run's own without daemons.
        times["equal_work_ns"] = round(alone_ns * _predicted_ns(program, alone.noise, network, seed) / modelled_ns)
        yield {"daemons": name, "round": number, **times, "noise_fraction": stolen, "modelled_ns": round(modelled_ns)}


def _case(pairs: pd.DataFrame) -> dict[str, float]:
    alone, measured, predicted = (pairs[key].to_numpy(float) for key in ("alone_ns", "measured_ns", "predicted_ns"))
    figures = columns("predicted", intervals.excess_ratio(predicted, alone))
    figures |= columns("measured", intervals.excess_ratio(measured, alone))
    figures |= columns("error", intervals.excess_ratio(alone + predicted - measured, alone))
    figures |= columns("measured_at_equal_work", intervals.excess_ratio(measured, pairs["equal_work_ns"]))
    return {key: float(value) for key, value in figures.items()} | {"noise_fraction": pairs["noise_fraction"].mean()}


def _describe(
    pairs: pd.DataFrame, program: str, summary: dict[str, Any], warnings: list[str], provenance: dict[str, Any]
) -> Result:
    cases = pd.DataFrame([{"daemons": name} | _case(own) for name, own in pairs.groupby("daemons")])
    errors, rounds = cases["error"].abs(), int(pairs["round"].max())
    worst = cases.iloc[int(errors.argmax())]
    summary |= {"pairs": rounds, "cases": len(cases), "slowed_cases": int((cases["measured_low"] > 0).sum())}
    summary |= {"median_error": errors.median(), "max_error": errors.max()}
    headline = (
        f"Beside {worst['daemons']} daemons that take {format_percent(_SHARE)} of each CPU, {program} ran "
        f"{format_percent(worst['measured'])} slower, and {format_percent(worst['predicted'])} was predicted. That is "
        f"the worse case: {100 * worst['error']:+.1f} points (95% interval over {counted(rounds, 'pair')} of runs: "
        f"{100 * worst['error_low']:+.1f} to {100 * worst['error_high']:+.1f})."
    )
    is_busy = pairs["noise_fraction"] > _SHARE + 0.1
    if is_busy.any():
        warnings.append(
            f"Other work disturbed {pairs['round'][is_busy].nunique()} of the {rounds} rounds, in which noise took "
            f"up to {format_percent(pairs['noise_fraction'].max())}. Try again when the machine is idle."
        )
    elif (width := (cases["error_high"] - cases["error_low"]).max()) > 0.1:
        warnings.append(
            f"The runs vary so much that the errors say little. About {int(rounds * (width / 0.08) ** 2) + 1} pairs "
            "would give them to 4 points: raise --duration."
        )
    if abs((modelled := pairs["modelled_ns"].median()) / (alone := pairs["alone_ns"].median()) - 1) > 0.15:
        warnings.append(
            f"Without daemons the steps took {format_time(alone, 3)}, and {format_time(modelled, 3)} in the model. It "
            "lacks time off the CPU, as for I/O, and takes its costs of messages from the network."
        )
    series = [
        Series(
            key.replace("_", " "), cases.index + aside, cases[key], "points", cases[f"{key}_low"], cases[f"{key}_high"]
        )
        for key, aside in (("predicted", -0.07), ("measured", 0), ("measured_at_equal_work", 0.07))
    ]
    across, up = Axis("daemons", categories=list(cases["daemons"])), Axis("slowdown, with 95% interval", "percent")
    each = pairs.pivot(index="round", columns="daemons", values="measured_ns").assign(
        none=pairs.groupby("round")["alone_ns"].first()
    )
    runs = [Series(f"daemons: {name}", each.index, each[name], "marked") for name in _PERIODS_NS]
    charts = {
        "cases": Curves(f"{program} beside its prediction", across, up, series),
        "pairs": Curves("The time of the steps in each run", Axis("round", "count"), Axis("time", "time"), runs),
    }
    layout = Layout(
        "validation",
        {**charts},
        ("predicted", "measured", "measured_at_equal_work", "error", "median_error", "max_error"),
        ["pairs"],
    )
    return Result(summary, {"cases": cases, "pairs": pairs}, warnings, provenance, headline, layout)
