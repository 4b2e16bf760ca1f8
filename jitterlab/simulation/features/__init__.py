"""Optional parts of a run on the event engine, and their parts of its report.

A feature is a module of this package, imported only for a scenario that it applies to.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, cast

from jitterlab.base.kinds import is_built_in
from jitterlab.workloads.phases import Phases
from jitterlab.workloads.workload import Workload

if TYPE_CHECKING:
    import pandas as pd
    import simpy

    from jitterlab.base.streams import Streams
    from jitterlab.display.charts import Chart
    from jitterlab.engine.core import Core
    from jitterlab.engine.events import Events
    from jitterlab.engine.threads import Threads
    from jitterlab.noise.model import NoiseModel
    from jitterlab.parts.bus.part import Interconnect
    from jitterlab.parts.memory.interface import MemorySystem
    from jitterlab.simulation.machine import Machine
    from jitterlab.simulation.outcome import Runs
    from jitterlab.simulation.plan import Plan
    from jitterlab.simulation.scenario import Scenario


@dataclass(frozen=True)
class Run:
    """One run's parts, before any thread has started. With memory or DVFS, the cores are `PacedCore`s."""

    env: "simpy.Environment"
    scenario: "Scenario"
    machine: "Machine"
    noise: "NoiseModel"
    streams: "Streams"
    events: "Events"
    threads: "Threads"
    cores: list["Core"]
    memory: "MemorySystem | None"
    bus: "Interconnect"
    ideal: bool


@dataclass
class Section:
    """What a feature adds to a result. `fractions`, `details` and `hidden` are as in `Layout`."""

    tables: dict[str, "pd.DataFrame"] = field(default_factory=dict)
    charts: dict[str, "Chart"] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    headline: str = ""  # a sentence that follows the slowdown
    fractions: list[str] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)
    leads: bool = False  # in a run with no noise, `headline` is the answer and comes first
    # Charts with intervals are drawn last, from the tables once they allow for a recording's error.
    charts_of: Callable[[dict[str, "pd.DataFrame"]], dict[str, "Chart"]] = lambda tables: {}


class Feature(Protocol):
    """The functions of a feature's module."""

    def attach(self, run: Run) -> Callable[[], Any]:
        """Start its processes, in the ideal run too. Return what gathers `Outcome.findings[name]` at the end."""

    def summarise(self, plan: "Plan", runs: "Runs") -> dict[str, Any]:
        """Return its keys of the summary, which are all that a sweep keeps."""

    def describe(self, plan: "Plan", runs: "Runs") -> Section:
        """Return the rest of its report."""


def _may_mark_frames(workload: Workload) -> bool:
    if type(workload) is Phases:
        return bool(workload.frame or workload.deadline)
    return not is_built_in(type(workload))


_APPLIES: dict[str, Callable[["Scenario"], bool]] = {
    "memory": lambda scenario: scenario._machine._memory is not None,
    "dvfs": lambda scenario: scenario._machine.dvfs is not None,
    "frames": lambda scenario: _may_mark_frames(scenario.workload),
    "placement": lambda scenario: scenario.placement is not None,
    "superfunctions": lambda scenario: scenario.workload.kind == "superfunctions",
    "sync_delays": lambda scenario: scenario.workload.kind == "stand-in",
}


def features_of(scenario: "Scenario") -> dict[str, Feature]:
    """Return the features that apply to a scenario, by name."""
    return {
        name: cast(Feature, importlib.import_module(f"{__name__}.{name}"))
        for name, applies in _APPLIES.items()
        if applies(scenario)
    }
