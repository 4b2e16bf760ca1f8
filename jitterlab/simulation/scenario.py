"""The immutable description of one simulation."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import pandas as pd
import tomli_w
from pydantic import Field, model_validator

from jitterlab.base import files
from jitterlab.base.config import Config, ConfigError, Count, Integer, Parsed, dotted, paths_relative_to, split_path
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.limits import MAX_REPLICATIONS
from jitterlab.base.streams import Streams
from jitterlab.base.toml import read_toml
from jitterlab.base.units import parse_option_time
from jitterlab.cluster.cluster import Cluster
from jitterlab.cluster.network import Network
from jitterlab.display.picture import Picture
from jitterlab.engine.assembly import assemble, parts_in
from jitterlab.engine.board import Board
from jitterlab.engine.part import Part
from jitterlab.noise import delays, throttle  # noqa: F401  (registers their kinds)
from jitterlab.noise.model import NoiseModel
from jitterlab.noise.replay import Replay
from jitterlab.noise.sources import NoiseSource
from jitterlab.noise.synthesis import synthesise
from jitterlab.parts.placement.policies import Placement
from jitterlab.parts.schedulers import eevdf, priority  # noqa: F401  (registers their kinds)
from jitterlab.parts.schedulers.cfs import Cfs
from jitterlab.parts.schedulers.scheduler import Scheduler
from jitterlab.parts.superfunctions import offloading, regions, schedtask, slicc  # noqa: F401  (likewise)
from jitterlab.recordings.formats.reading import Readable, read
from jitterlab.recordings.recording import Recording
from jitterlab.simulation import presets
from jitterlab.simulation.fitted_delays import fitted_delays
from jitterlab.simulation.machine import Machine
from jitterlab.simulation.migration import migrated
from jitterlab.simulation.picture import Pictured, of_board, of_program
from jitterlab.workloads.phases import Phases
from jitterlab.workloads.replay.workload import ProgramReplay
from jitterlab.workloads.standins.workload import StandIn  # noqa: F401  (registers its kind)
from jitterlab.workloads.workload import Workload

if TYPE_CHECKING:
    from jitterlab.cluster.programs.programs import Programs

Noise = Readable | Sequence[Readable]
_NAMED = {"noise": "source", "parts": "part"}
_PLATFORMS = ("machine", "cluster")


class Scenario(Pictured, Config):
    """A machine or a cluster, a scheduler, a workload, named noise sources, and further `parts`.

    Each may be a typed object or a table, as in a scenario file.
    """

    description: str | None = None
    example_noise: bool = False  # makes every result say that its noise is no real machine's
    seed: Integer = 1
    replications: Annotated[Count, Field(le=MAX_REPLICATIONS)] = 10
    machine: Parsed[Machine] | None = None
    cluster: Parsed[Cluster] | None = None
    scheduler: Parsed[Scheduler] = Field(default_factory=Cfs)
    placement: Parsed[Placement] | None = None
    workload: Parsed[Workload] = Field(default_factory=Phases)
    noise: Parsed[dict[str, NoiseSource]] = Field(default_factory=dict)
    parts: Parsed[dict[str, Part]] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, tables: Any) -> Any:
        return migrated(tables) if isinstance(tables, Mapping) else tables

    @model_validator(mode="after")
    def _check_platform(self) -> Self:
        if self.machine is not None and self.cluster is not None:
            raise ConfigError("cluster", "the scenario has a [machine] too. Keep one of the two.")
        workload = self.workload
        if self.cluster and self.cluster.ranks is None and not workload._passes_messages:
            raise ConfigError("cluster.ranks", "this key is missing. Add it.")
        workload._check(self.cores)
        self._board()
        if isinstance(workload, Phases) and self.cluster is None and workload.collective not in (None, "barrier"):
            raise ConfigError(
                "workload.collective", f"{workload.collective!r} passes messages. Give the scenario a [cluster]."
            )
        if isinstance(workload, Phases | ProgramReplay) and workload.size is not None and not self._passes_messages:
            raise ConfigError(
                "workload.size", "no message is sent, so it has no effect. Add a [cluster.network] or remove it."
            )
        return self

    def _board(self) -> Board:
        """Return the scenario as its parts see it."""
        machine, named = self._machine, parts_in(self)
        own = {key: named.pop(key) for key in [*named] if key.startswith("parts.")}  # these attach last
        workload = self.workload._as_run
        brought = {f"workload.{kind}": Part.choose({"kind": kind}) for kind in workload._parts()}
        named = parts_in(machine, "machine") | named
        brought = {
            key: new for key, new in brought.items() if not any(isinstance(each, type(new)) for each in named.values())
        }
        return assemble(
            named | brought | own,
            cores=self.cores,
            cores_per_node=self._cores_per_node,
            groups=machine.groups,
            frequency=machine.frequency,
            work_factor=machine._work_factor,
            replications=self.replications,
            workload=workload,
            sources=self.noise,
            compile_noise=self._noise_model,
        )

    @property
    def _passes_messages(self) -> bool:
        """Whether ranks send messages, rather than meet in a barrier that costs nothing."""
        workload = self.workload
        if isinstance(workload, ProgramReplay) and workload._passes_messages and not workload._is_table:
            return True
        return self._network is not None or getattr(workload, "collective", None) not in (None, "barrier")

    @property
    def _network(self) -> Network | None:
        return self.cluster.network if self.cluster else None

    @property
    def _programs(self) -> "Programs | None":
        """The message-passing program that it replays, if any."""
        if not (isinstance(self.workload, ProgramReplay) and self.workload._passes_messages):
            return None
        from jitterlab.cluster.programs.programs import Programs

        return Programs(self.workload)

    @classmethod
    def load(cls, path: files.PathLike) -> Self:
        """Read a TOML file. Paths in it are relative to the file."""
        tables = read_toml(path)
        if not tables:
            raise InputError(f"{path} is empty. Start from the output of: jitterlab presets default")
        try:
            with paths_relative_to(Path(path).parent):
                return cls.of(tables)
        except ConfigError as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def preset(cls, name: str = presets.DEFAULT) -> Self:
        """Return a built-in scenario."""
        return cls.load(presets.path_of(name))

    @property
    def cores(self) -> int:
        """The number of cores, or of ranks."""
        programs = self._programs
        return self._ranks * (programs.cpus if programs else 1)

    @property
    def _ranks(self) -> int:
        machine = self.machine or Machine()
        stated = self.cluster.ranks if self.cluster else machine.cores * ("cores" in machine.model_fields_set)
        return stated or (programs.sizes[-1] if (programs := self._programs) else machine.cores)

    @property
    def _cores_per_node(self) -> int:
        """The cores that one kernel schedules."""
        return min((self.cluster and self.cluster.cores_per_node) or self.cores, self.cores)

    @property
    def _machine(self) -> Machine:
        """The machine that the event engine builds, which for a cluster has a plain core for each rank."""
        clock = {key: value for key, value in self.cluster or () if key in ("frequency", "work_frequency")}
        return self.machine or Machine.of({"cores": self.cores} | clock)

    def update(self, changes: Mapping[str, Any]) -> Self:
        """Return a copy with new values at dotted paths, as in {"machine.cores": 64}. None removes a key.

        A new `machine.frequency` runs the same program on another clock: `machine.work_frequency` keeps the old one.
        """
        tables = self.to_dict()
        restated = any(split_path(path)[1:] == ["work_frequency"] for path in changes)
        for path, value in changes.items():
            keys = split_path(path)
            if len(keys) > 1 and keys[0] in ("workload", "scheduler"):
                tables.setdefault(keys[0], getattr(self, keys[0]).to_dict())
            before = _as_table(tables.get(keys[0]))
            _assign(tables, keys, value)
            if keys[0] in _PLATFORMS and keys[1:] in ([], ["frequency"]) and not restated:
                _keep_work(tables, keys, before)
        return self.of(tables)

    def with_noise(
        self, noise: Noise, *, format: str | None = None, unit: str | None = None, threshold: object = None
    ) -> Self:
        """Return a copy whose only noise replays recordings: one, a DataFrame, a file, a folder, or a list."""
        listed = [noise] if isinstance(noise, str) or not isinstance(noise, Sequence) else list(noise)
        if any(isinstance(item, Recording | pd.DataFrame) for item in listed):
            origin: dict[str, Any] = {"recording": [read(item, format=format, unit=unit) for item in listed]}
        else:
            origin = {"file": listed, "format": format, "unit": unit}
        source = Replay.of(origin | {"threshold": threshold})
        return self.update({"noise": {"recording": source}, "description": None, "example_noise": None})

    def record_noise(self, duration: object) -> Recording:
        """Return the detours that the first replication meets in this time, as a recording with named sources."""
        span_ns = int(parse_option_time("duration", duration))
        return synthesise(self._noise_model(), Streams(self.seed, 1), span_ns)

    def _noise_model(self) -> NoiseModel:
        own = self.workload._noise() | fitted_delays(self.workload)[0]
        for name in own.keys() & self.noise.keys():
            raise ConfigError(dotted("noise", name), "the workload brings a source of this name. Rename yours.")
        is_one_node = self.cluster is None and (self.machine is not None or not self.workload._passes_messages)
        width = self.cores if is_one_node else self.cluster.cores_per_node if self.cluster else None
        return NoiseModel(self.noise | own, self.cores, width)

    def picture(self) -> Picture:
        """Return the machine, its parts, the workload and the noise as nested boxes, to be shown, printed or saved."""
        board = self._board()
        return of_board(board, self._machine.groups, of_program(board), self.cluster)

    def _workload_warnings(self) -> list[str]:
        if programs := self._programs:
            return programs.warnings(self._ranks)
        return self.workload._as_run._warnings(self.cores, self.noise) + fitted_delays(self.workload)[1]

    def to_toml(self) -> str:
        """Return the scenario as the text of a file."""
        try:
            return tomli_w.dumps(self.to_dict())
        except TypeError:
            raise InputError(
                "This scenario holds a recording in memory or a part that is not registered, which a file "
                "cannot. Save the recording and name its file, or register the part."
            ) from None


def _as_table(value: object) -> Any:
    return value.to_dict() if isinstance(value, Config) else copy.copy(value)


def _keep_work(tables: dict[str, Any], keys: list[str], before: object) -> None:
    """Leave the work at the frequency that it was stated at, now that `keys` have been set."""
    old, new = before if isinstance(before, dict) else {}, _as_table(tables.get(keys[0]))
    if not isinstance(new, dict) or "work_frequency" in new:
        return
    # A whole table changes the clock only if it and the one before both name theirs. Otherwise it is just a machine.
    if len(keys) == 1 and not ("frequency" in new and old.keys() & {"frequency", "work_frequency"}):
        return
    tables[keys[0]] = new | {"work_frequency": old.get("work_frequency", old.get("frequency", Machine().frequency))}


def _assign(tables: dict[str, Any], keys: list[str], value: object) -> None:
    table = tables
    for depth, key in enumerate(keys[:-1]):
        if (noun := _NAMED.get(keys[0])) and depth == 1 and key not in table and keys[-1] != "kind":
            hint = suggest(key, table, f"{noun}s")
            raise ConfigError(dotted(*keys[:2]), f"there is no such {noun}. {hint} To add one, set its kind first.")
        inner = _as_table(table.get(key, {}))
        if not isinstance(inner, dict):
            problem = f"{shown(inner)} is not a table, so it has no key {shown(keys[depth + 1])}. Set it as a whole."
            raise ConfigError(dotted(*keys[: depth + 1]), problem)
        table[key] = inner
        table = inner
    if value is None:
        table.pop(keys[-1], None)
    else:
        table[keys[-1]] = value
