# The public interface. `X as X` is how a stub exports a name.

from .analysis.comparison import compare as compare
from .analysis.inspection import inspect as inspect
from .base.config import CoreList as CoreList, Frequency as Frequency, Parsed as Parsed, Size as Size, Time as Time
from .base.distributions import RandomTime as RandomTime
from .base.distributions import (
    Constant as Constant,
    Distribution as Distribution,
    Empirical as Empirical,
    Exponential as Exponential,
    Gamma as Gamma,
    LogNormal as LogNormal,
    Mixture as Mixture,
    Normal as Normal,
    Pareto as Pareto,
    Uniform as Uniform,
    Weibull as Weibull,
)
from .base.errors import InputError as InputError, JitterlabError as JitterlabError, PlugInError as PlugInError
from .base.kinds import register as register
from .base.version import __version__ as __version__
from .cluster.cluster import Cluster as Cluster
from .display.boxes import Box as Box
from .display.picture import Picture as Picture
from .display.privacy import keep_private as keep_private
from .display.result import Result as Result
from .doe.analysis import analyze as analyze
from .engine import events as events
from .engine.board import Board as Board, Domain as Domain
from .engine.core import Core as Core, CoreTimes as CoreTimes
from .engine.part import Cost as Cost, Part as Part
from .engine.report import Outcome as Outcome, Runs as Runs, Section as Section
from .engine.rules import Rule as Rule
from .engine.run import Run as Run
from .engine.system import System as System
from .engine.task import Task as Task
from .experiments.sweep import sweep as sweep
from .noise.delays import SyncDelay as SyncDelay, SyncDelays as SyncDelays
from .noise.replay import Bursts as Bursts, Replay as Replay
from .noise.sources import NoiseSource as NoiseSource, Periodic as Periodic, PerPhase as PerPhase, Poisson as Poisson
from .noise.throttle import Throttle as Throttle
from .parts.bus.part import Bus as Bus
from .parts.core_types.part import CoreType as CoreType
from .parts.power.part import Power as Power
from .parts.smt.part import Smt as Smt
from .parts.jitter_unit.part import (
    CounterSample as CounterSample,
    JitterEstimator as JitterEstimator,
    JitterUnits as JitterUnits,
)
from .parts.dvfs.part import (
    Compensate as Compensate,
    DvfsController as DvfsController,
    FixedFrequency as FixedFrequency,
    JitterMonitor as JitterMonitor,
    Load as Load,
)
from .parts.jitter_unit.area import area_overhead as area_overhead, scale_technology as scale_technology
from .parts.jitter_unit.unit import JitterEstimate as JitterEstimate
from .parts.memory.config import Cache as Cache, OsCache as OsCache, Partition as Partition, Tlb as Tlb
from .parts.memory.interface import CacheMisses as CacheMisses
from .parts.memory.kernels.layout import CacheAccess as CacheAccess
from .parts.memory.modules import (
    CacheShape as CacheShape,
    Prefetcher as Prefetcher,
    ReplacementPolicy as ReplacementPolicy,
)
from .parts.memory.prefetchers import NextLinePrefetcher as NextLinePrefetcher, StridePrefetcher as StridePrefetcher
from .parts.memory.replacement import (
    FifoReplacement as FifoReplacement,
    LruReplacement as LruReplacement,
    PlruReplacement as PlruReplacement,
    RandomReplacement as RandomReplacement,
    SrripReplacement as SrripReplacement,
)
from .parts.numa.part import Numa as Numa
from .parts.memory.part import Memory as Memory
from .parts.placement.policies import Placement as Placement
from .parts.schedulers.cfs import Cfs as Cfs
from .parts.schedulers.eevdf import Eevdf as Eevdf
from .parts.schedulers.priority import Fifo as Fifo, RoundRobin as RoundRobin
from .parts.schedulers.scheduler import Scheduler as Scheduler
from .predict.caching.cache import cache as cache
from .predict.fit import fit as fit
from .predict.machine import record_machine as record_machine
from .predict.network import record_network as record_network
from .predict.placement.place import place as place
from .predict.placement.ranking import rank_mappings as rank_mappings
from .predict.scale import scale as scale
from .predict.validate import validate as validate
from .probes.inject import inject as inject
from .probes.measure import measure as measure
from .probes.mpi.recorder import record_mpi as record_mpi, recover_mpi as recover_mpi
from .probes.qemu.recorder import record_program as record_program
from .probes.guest.recorder import record_system as record_system
from .probes.record_memory import record_memory as record_memory
from .probes.sync.recorder import record_sync as record_sync
from .recordings.formats.conversion import convert as convert
from .recordings.formats.format import Format as Format, InputFile as InputFile
from .recordings.formats.reading import read as read
from .recordings.recording import Recording as Recording
from .simulation.machine import Machine as Machine
from .simulation.presets import presets as presets
from .simulation.scenario import Scenario as Scenario
from .simulation.schema import schema as schema
from .simulation.simulate import simulate as simulate
from .simulation.stepping import PausedRun as PausedRun, start as start
from .studies.reproduce import reproduce as reproduce
from .workloads import ops as ops
from .workloads.kernel.config import RecordedKernel as RecordedKernel
from .workloads.phases import Phases as Phases
from .workloads.profile import Profile as Profile, Region as Region
from .workloads.benchmarks.workload import Benchmark as Benchmark
from .workloads.replay.workload import ProgramReplay as ProgramReplay
from .workloads.standins.workload import StandIn as StandIn
from .workloads.superfunctions.workload import SuperFunctions as SuperFunctions
from .workloads.tasks import TaskConfig as TaskConfig, Tasks as Tasks
from .workloads.traces.profiling import derive_profile as derive_profile
from .workloads.trace import Trace as Trace
from .workloads.workload import Workload as Workload
from .parts.superfunctions.regions import FlexSc as FlexSc
from .parts.superfunctions.regions import DisAggregateOs as DisAggregateOs
from .parts.superfunctions.schedtask import SchedTask as SchedTask
from .parts.superfunctions.offloading import SelectiveOffload as SelectiveOffload
from .parts.superfunctions.slicc import Slicc as Slicc
from .parts.superfunctions.functions import SuperFunction as SuperFunction
from .parts.superfunctions.part import SuperFunctionsPart as SuperFunctionsPart
from .workloads.superfunctions.mix import Routine as Routine
from .parts.placement.monitors import Reading as Reading
from .parts.placement.policies import Watch as Watch
from .parts.placement.policies import ByMisses as ByMisses
from .parts.placement.policies import ByCapacity as ByCapacity
from .parts.placement.policies import Hybrid as Hybrid
from .parts.bus.arbiter import BusArbiter as BusArbiter
from .parts.bus.arbiter import BusDemand as BusDemand
from .parts.bus.arbiter import MeanValue as MeanValue
from .parts.memory.analytic.programs import derive_curves as derive_curves
