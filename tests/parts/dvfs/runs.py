"""Small programs on a machine with jitter units."""

import jitterlab as jl

US = 1000


def simulate(threads, cores=1, dvfs=None, scheduler=None, machine=None, **noise):
    class Given(jl.Workload):
        def start(self, cores):
            return threads

    machine = {"cores": cores, "dvfs": {"kind": "monitor", **(dvfs or {})}, **(machine or {})}
    return jl.simulate(
        jl.Scenario(machine=machine, scheduler=scheduler or jl.Fifo(), workload=Given(), noise=noise, replications=1)
    )


def phases(cores, dvfs, noise=None, machine=None, replications=1, **workload):
    return jl.simulate(
        jl.Scenario(
            machine={"cores": cores, "dvfs": dvfs, **(machine or {})},
            workload={"kind": "phases", "phases": 100, **workload},
            noise={"noise": noise} if noise else {},
            replications=replications,
        )
    )


def once(start, length, core=0):
    """One detour."""
    return {"kind": "periodic", "period": "100s", "offset": f"{start}us", "duration": f"{length}us", "cores": [core]}


def sync(**durations):
    return {"kind": "sync"} | {kind: {"duration": f"{time}us"} for kind, time in durations.items()}


def by_cause(result, column="estimate_ns"):
    """Return microseconds, for the causes that have any."""
    table = result.tables["jitter"]
    return {cause: time / US for cause, time in zip(table["cause"], table[column], strict=True) if time}


def counts(result):
    table = result.tables["jitter_units"]
    return {event: count for event, count in zip(table["event"], table["count"], strict=True) if count}


def lateness(result):
    """Return how late the program truly ended and how late the units believe, in microseconds."""
    return result.summary["jitter_ns"] / US, result.summary["jitter_estimate_ns"] / US
