"""The paper's test bed, with the default preset's published noise in place of its own, which it does not give."""

from collections.abc import Sequence
from typing import Any

import jitterlab as jl
from jitterlab.studies.linux_doe import published

# The preset's sources by the factor that removes them. All the others, but for the timer, are services.
DEVICE_INTERRUPTS = ("ide1", "eth0")
KERNEL_TIMERS = ("events0", "watchdog0", "kedac", "pdflush", "kjournald", "kblockd0")

# The paper's letters, each with its scenario key and its (-) and (+) levels. The program runs on core 0, and
# core 1 stands for the core that noise is moved to.
FACTORS: dict[str, tuple[str, list[Any]]] = {
    "A": ("noise.services.enabled", [True, False]),  # run level: 5, or minimal
    "B": ("noise.kernel_timers.enabled", [False, True]),
    "C": ("noise.interrupts.enabled", [False, True]),
    "D": ("noise.services.cores", ["0-1", "1"]),  # affinity of the services: none, or the other core
    "E": ("noise.timer.enabled", [False, True]),
}
DATAGRAM_NS = 10_000  # assumed. With the rate calibrated, it sets only how much the runs vary.


def _merged(sources: Sequence[Any]) -> jl.Poisson:
    """Return Poisson sources as one, which is exact: their rates add, and their lengths mix in that proportion."""
    rates = [float(source.rate) for source in sources]
    lengths = jl.Mixture.of({"components": [source.duration for source in sources], "weights": rates})
    return jl.Poisson.of({"rate": f"{sum(rates)}Hz", "duration": lengths})


def timer(slowdown: float = published.TIMER_SLOWDOWN) -> jl.Periodic:
    """Return the preset's ticks at the period that gives the published run time. The paper gives no tick rate.

    This is a calibration, and the one timer of all three experiments.
    """
    ticks: Any = jl.Scenario.preset().noise["timer"]
    period_ns = ticks.duration.reduced.mean * (1 + slowdown) / slowdown
    return jl.Periodic.of({"period": f"{period_ns / 1000:.0f}us", "duration": ticks.duration})


def network_interrupts() -> jl.Poisson:
    """Return datagrams at the rate that gives the published run time: a share u of a core slows it by 1/(1-u).

    This is the study's other calibration. The paper gives neither their rate nor their cost.
    """
    share = 1 - published.MINUTES[False, True] / published.MINUTES[True, True]
    return jl.Poisson.of({"rate": f"{share / DATAGRAM_NS * 1e9:.1f}Hz", "duration": f"{DATAGRAM_NS}ns"})


def machine(seconds: float, *, network: bool = False) -> jl.Scenario:
    """Return one CPU-bound thread under every source."""
    preset = dict(jl.Scenario.preset().noise)
    del preset["timer"]
    devices = [preset.pop(name) for name in DEVICE_INTERRUPTS]
    noise = {
        "timer": timer(),
        "interrupts": _merged([*devices, network_interrupts()] if network else devices),
        "kernel_timers": _merged([preset.pop(name) for name in KERNEL_TIMERS]),
        "services": _merged(list(preset.values())),
    }
    workload = {"kind": "phases", "threads": 1, "phases": 1, "work": f"{seconds}s"}
    return jl.Scenario.of({"machine": {"cores": 2}, "workload": workload, "noise": noise})


def cluster(seconds: int, mean_ns: float, std_ns: float) -> jl.Scenario:
    """Return a process a node, each delayed in every phase by a normal draw. Synchronising costs nothing."""
    delay = {"kind": "normal", "mean": f"{mean_ns:.0f}ns", "std": f"{std_ns:.0f}ns"}
    return jl.Scenario.of(
        {
            "cluster": {"ranks": 1},
            "workload": {"kind": "phases", "phases": 1, "work": f"{seconds}s"},
            "noise": {"delay": {"kind": "per-phase", "duration": delay}},
        }
    )
