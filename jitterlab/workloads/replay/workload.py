"""A recorded program as a workload."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from pydantic import Field, InstanceOf, model_validator
from pydantic.json_schema import SkipJsonSchema

from jitterlab.base.config import ConfigError, FilePath, Parsed, Time, dotted
from jitterlab.base.errors import InputError
from jitterlab.base.kinds import register
from jitterlab.base.units import counted, format_percent
from jitterlab.noise.delays import RecordedDelays, SyncDelays
from jitterlab.noise.sources import NoiseSource
from jitterlab.recordings.formats.reading import read_once
from jitterlab.recordings.recording import Recording
from jitterlab.workloads import ops
from jitterlab.workloads.profile import AnyProfile
from jitterlab.workloads.tasks import TaskConfig, named_owner, threads_of
from jitterlab.workloads.workload import Workload

if TYPE_CHECKING:
    from jitterlab.recordings.sync.program import RecordedProgram
    from jitterlab.workloads.replay.prepared import Prepared

_NOTABLE_SHARE = 0.1


@register("replay")
class ProgramReplay(Workload):
    """The threads of a `record sync` recording, with their work, their sleeps and their dependencies.

    Calls that took longer than `threshold` bear `delays`: each its own as `recorded`, draws from `fitted`
    log-normals, or `none`. With `preemption`, threads also lose the time for which the recorded machine kept them off
    its cores; by default that goes with recorded delays. Both are noise, so the ideal run has neither.
    `tasks` are daemons that the scheduler runs beside the program. With caches, work makes a `profile`'s references.
    """

    _draws: ClassVar[bool] = False

    file: FilePath | None = None
    recording: SkipJsonSchema[InstanceOf[Recording] | None] = None
    delays: Literal["recorded", "fitted", "none"] = "recorded"
    preemption: bool | None = None
    threshold: Time | None = None
    profile: AnyProfile | None = None
    tasks: Parsed[dict[str, TaskConfig]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if (self.file is None) == (self.recording is None):
            raise ConfigError("file", "name the recording to replay, once. Make one with: jitterlab record sync")
        for name, task in self.tasks.items():
            if not task.background:
                problem = "a task beside the program never ends, so it must be background. Set this to true."
                raise ConfigError(dotted("tasks", name, "background"), problem)
        return self

    def _recordings(self) -> list[Recording]:
        if self.recording is not None:
            return [self.recording]
        assert self.file is not None
        return read_once([self.file])

    def _prepared(self) -> "Prepared":
        from jitterlab.workloads.replay.prepared import prepare

        try:
            return prepare(self._recordings()[0], self.threshold)
        except InputError as error:
            raise ConfigError("workload.recording" if self.file is None else "workload.file", str(error)) from None

    def _check(self, cores: int) -> None:
        threads_of(self.tasks, cores)

    def start(self, cores: int) -> Iterable[ops.Thread]:
        from jitterlab.workloads.replay.playback import Playback

        return Playback(self._prepared().scripts, self.profile).first_threads + threads_of(self.tasks, cores)

    def _owner(self, thread: ops.Thread, index: int) -> int:
        return named_owner(thread.name) if thread.background else index

    @property
    def _preempts(self) -> bool:
        return self.delays == "recorded" if self.preemption is None else self.preemption

    def _noise(self) -> dict[str, NoiseSource]:
        prepared = self._prepared()
        kinds = prepared.kinds if self.delays == "recorded" else ()
        kinds += ("preemption",) if self._preempts and prepared.was_preempted else ()
        return {"recorded": RecordedDelays(kinds=kinds)} if kinds else {}

    def _program_to_fit(self) -> "RecordedProgram | None":
        return self._prepared().program if self.delays == "fitted" else None

    def _size(self) -> tuple[int, int]:
        prepared = self._prepared()
        return prepared.program.span, prepared.steps

    def _warnings(self, cores: int, noise: Mapping[str, NoiseSource]) -> list[str]:
        prepared = self._prepared()
        program, sources = prepared.program, [source for source in noise.values() if source.enabled]
        warnings = list(program.recording.warnings)
        if self.delays != "none" and any(isinstance(source, SyncDelays) for source in sources):
            warnings.append(
                f"Calls bear the scenario's delays on top of their {self.delays} ones. To replace those, set "
                'workload.delays = "none".'
            )
        if self._preempts and prepared.was_preempted and any(not isinstance(each, SyncDelays) for each in sources):
            warnings.append(
                "The scenario's noise comes on top of the time that the recorded machine took from the program. To "
                "replace that, set workload.preemption = false."
            )
        if self.profile is not None:
            warnings.append(
                "The recorded work already holds the real program's memory stalls. With caches the profile's come on "
                "top, so use the slowdown and not the run time."
            )
        if prepared.disturbed_locks > _NOTABLE_SHARE:
            warnings.append(
                f"The recorded machine took {format_percent(prepared.disturbed_locks)} of the threads' time, which "
                "shaped the order in which they took locks. The ideal run keeps that order, so it may be too long and "
                "the slowdown too low. Record again on a quiet machine."
            )
        if cores > program.cores and len(prepared.scripts) > program.cores:
            warnings.append(
                f"The program's {len(prepared.scripts)} threads were recorded on {counted(program.cores, 'CPU')}. A "
                "replay keeps the order in which they took locks and shared out work there, so it may gain less from "
                f"{cores} cores than the program would."
            )
        return warnings
