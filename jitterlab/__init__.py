"""Measure operating-system jitter, and predict what it costs a parallel program.

The names exported here are the public interface. Each is imported when it is first used.
"""

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from jitterlab.base.errors import InputError, JitterlabError, PlugInError
from jitterlab.base.version import __version__

_EXPORTS = {
    "base.distributions": "Constant Distribution Empirical Exponential Gamma LogNormal Mixture Normal Pareto Uniform "
    "Weibull",
    "base.kinds": "register",
    "cluster.cluster": "Cluster",
    "display.privacy": "keep_private",
    "display.result": "Result",
    "doe.analysis": "analyze",
    "parts.jitter_unit.area": "area_overhead scale_technology",
    "parts.bus.part": "Bus",
    "parts.dvfs.part": "Compensate DvfsController FixedFrequency JitterMonitor",
    "parts.jitter_unit.unit": "JitterEstimate",
    "simulation.machine": "Machine",
    "parts.memory.config": "Cache OsCache Tlb",
    "parts.memory.part": "Memory",
    "engine.board": "Board Domain",
    "engine.core": "Core CoreTimes",
    "engine.part": "Cost Part",
    "engine.report": "Outcome Runs Section",
    "engine.rules": "Rule",
    "engine.run": "Run",
    "engine.system": "System",
    "engine.task": "Task",
    "base.config": "Time",
    "simulation.stepping": "PausedRun start",
    "analysis.comparison": "compare",
    "noise.delays": "SyncDelay SyncDelays",
    "recordings.formats.conversion": "convert",
    "recordings.formats.format": "Format InputFile",
    "recordings.formats.reading": "read",
    "analysis.inspection": "inspect",
    "recordings.recording": "Recording",
    "noise.replay": "Bursts Replay",
    "noise.sources": "NoiseSource Periodic PerPhase Poisson",
    "noise.throttle": "Throttle",
    "predict.caching.cache": "cache",
    "predict.fit": "fit",
    "predict.placement.place": "place",
    "predict.placement.ranking": "rank_mappings",
    "predict.scale": "scale",
    "predict.validate": "validate",
    "probes.inject": "inject",
    "probes.measure": "measure",
    "probes.record_memory": "record_memory",
    "probes.sync.recorder": "record_sync",
    "simulation.presets": "presets",
    "simulation.scenario": "Scenario",
    "simulation.schema": "schema",
    "simulation.simulate": "simulate",
    "studies.reproduce": "reproduce",
    "experiments.sweep": "sweep",
    "parts.placement.policies": "Placement",
    "parts.schedulers.cfs": "Cfs",
    "parts.schedulers.eevdf": "Eevdf",
    "parts.schedulers.priority": "Fifo RoundRobin",
    "parts.schedulers.scheduler": "Scheduler",
    "parts.superfunctions.techniques": "DisAggregateOs FlexSc SchedTask SelectiveOffload Slicc",
    "workloads.phases": "Phases",
    "workloads.superfunctions.workload": "SuperFunctions",
    "workloads.profile": "Profile Region",
    "workloads.standins.workload": "StandIn",
    "workloads.replay.workload": "ProgramReplay",
    "workloads.tasks": "TaskConfig Tasks",
    "workloads.traces.profiling": "derive_profile",
    "workloads.traces.trace": "Trace",
    "workloads.workload": "Workload",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if TYPE_CHECKING:
    from jitterlab.analysis.comparison import compare
    from jitterlab.analysis.inspection import inspect
    from jitterlab.base.config import Time
    from jitterlab.base.distributions import (
        Constant,
        Distribution,
        Empirical,
        Exponential,
        Gamma,
        LogNormal,
        Mixture,
        Normal,
        Pareto,
        Uniform,
        Weibull,
    )
    from jitterlab.base.kinds import register
    from jitterlab.cluster.cluster import Cluster
    from jitterlab.display.privacy import keep_private
    from jitterlab.display.result import Result
    from jitterlab.doe.analysis import analyze
    from jitterlab.engine import events
    from jitterlab.engine.board import Board, Domain
    from jitterlab.engine.core import Core, CoreTimes
    from jitterlab.engine.part import Cost, Part
    from jitterlab.engine.report import Outcome, Runs, Section
    from jitterlab.engine.rules import Rule
    from jitterlab.engine.run import Run
    from jitterlab.engine.system import System
    from jitterlab.engine.task import Task
    from jitterlab.experiments.sweep import sweep
    from jitterlab.noise.delays import SyncDelay, SyncDelays
    from jitterlab.noise.replay import Bursts, Replay
    from jitterlab.noise.sources import NoiseSource, Periodic, PerPhase, Poisson
    from jitterlab.noise.throttle import Throttle
    from jitterlab.parts.bus.part import Bus
    from jitterlab.parts.dvfs.part import Compensate, DvfsController, FixedFrequency, JitterMonitor
    from jitterlab.parts.jitter_unit.area import area_overhead, scale_technology
    from jitterlab.parts.jitter_unit.unit import JitterEstimate
    from jitterlab.parts.memory.config import Cache, OsCache, Tlb
    from jitterlab.parts.memory.part import Memory
    from jitterlab.parts.placement.policies import Placement
    from jitterlab.parts.schedulers.cfs import Cfs
    from jitterlab.parts.schedulers.eevdf import Eevdf
    from jitterlab.parts.schedulers.priority import Fifo, RoundRobin
    from jitterlab.parts.schedulers.scheduler import Scheduler
    from jitterlab.parts.superfunctions.techniques import DisAggregateOs, FlexSc, SchedTask, SelectiveOffload, Slicc
    from jitterlab.predict.caching.cache import cache
    from jitterlab.predict.fit import fit
    from jitterlab.predict.placement.place import place
    from jitterlab.predict.placement.ranking import rank_mappings
    from jitterlab.predict.scale import scale
    from jitterlab.predict.validate import validate
    from jitterlab.probes.inject import inject
    from jitterlab.probes.measure import measure
    from jitterlab.probes.record_memory import record_memory
    from jitterlab.probes.sync.recorder import record_sync
    from jitterlab.recordings.formats.conversion import convert
    from jitterlab.recordings.formats.format import Format, InputFile
    from jitterlab.recordings.formats.reading import read
    from jitterlab.recordings.recording import Recording
    from jitterlab.simulation.machine import Machine
    from jitterlab.simulation.presets import presets
    from jitterlab.simulation.scenario import Scenario
    from jitterlab.simulation.schema import schema
    from jitterlab.simulation.simulate import simulate
    from jitterlab.simulation.stepping import PausedRun, start
    from jitterlab.studies.reproduce import reproduce
    from jitterlab.workloads import ops
    from jitterlab.workloads.phases import Phases
    from jitterlab.workloads.profile import Profile, Region
    from jitterlab.workloads.replay.workload import ProgramReplay
    from jitterlab.workloads.standins.workload import StandIn
    from jitterlab.workloads.superfunctions.workload import SuperFunctions
    from jitterlab.workloads.tasks import TaskConfig, Tasks
    from jitterlab.workloads.traces.profiling import derive_profile
    from jitterlab.workloads.traces.trace import Trace
    from jitterlab.workloads.workload import Workload
else:
    __all__ = ["InputError", "JitterlabError", "PlugInError", "__version__", "events", "ops", *_HOMES]

    def __getattr__(name: str) -> Any:
        if name == "ops":
            return importlib.import_module("jitterlab.workloads.ops")
        if name == "events":
            return importlib.import_module("jitterlab.engine.events")
        if name not in _HOMES:
            raise AttributeError(f"module 'jitterlab' has no attribute {name!r}")
        return getattr(importlib.import_module(f"jitterlab.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__

    class _Root(ModuleType):
        def __setattr__(self, name: str, value: object) -> None:
            # Importing the package `sweep` would otherwise put it in the place of the function.
            if not (name in _HOMES and isinstance(value, ModuleType)):
                super().__setattr__(name, value)

        def __reduce__(self) -> tuple[Any, ...]:
            # joblib and Dask pickle the modules that a user's function names, and know only plain ones.
            return importlib.import_module, (__name__,)

    sys.modules[__name__].__class__ = _Root
