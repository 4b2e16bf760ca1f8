"""A recorded program as a workload."""

from collections.abc import Iterable, Mapping
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import pandas as pd
from pydantic import Field, PlainValidator, model_validator
from pydantic.json_schema import SkipJsonSchema

from jitterlab.base.config import ConfigError, Count, FilePath, Parsed, Size, Time, absolute_path, dotted
from jitterlab.base.errors import InputError
from jitterlab.base.kinds import register
from jitterlab.base.units import counted, format_percent
from jitterlab.noise.delays import RecordedDelays, SyncDelays
from jitterlab.noise.sources import NoiseSource
from jitterlab.recordings.mpi.reading import is_goal, read_program
from jitterlab.recordings.recording import Recording
from jitterlab.workloads import ops
from jitterlab.workloads.execute import Execute
from jitterlab.workloads.phases import Collective
from jitterlab.workloads.profile import AnyProfile
from jitterlab.workloads.superfunctions.recorded import Recorded, in_memory
from jitterlab.workloads.superfunctions.workload import SuperFunctions
from jitterlab.workloads.tasks import TaskConfig, named_owner, threads_of
from jitterlab.workloads.workload import Workload

if TYPE_CHECKING:
    from jitterlab.recordings.sync.program import RecordedProgram
    from jitterlab.workloads.replay.prepared import Prepared

_NOTABLE_SHARE = 0.1
_THREADS, _MPI, _TABLE, _GOAL = "a recording of threads", "an MPI program", "a table of step times", "a GOAL schedule"
_INSTRUCTIONS, _SYSTEM = "a recording of instructions", "a recording of a whole system"
_KEYS_OF = dict.fromkeys(("delays", "preemption", "threshold", "profile"), (_THREADS,)) | {
    "tasks": (_THREADS, _INSTRUCTIONS),
    "duration": (_THREADS, _INSTRUCTIONS, _SYSTEM),
    **dict.fromkeys(("copies", "warm_up", "longest_wait"), (_SYSTEM,)),
    "instructions": (_INSTRUCTIONS,),
    "steps": (_MPI, _TABLE),
    "denoise": (_MPI,),
    "collective": (_TABLE,),
    "size": (_TABLE,),
    "unit": (_TABLE,),
    "rules": (_GOAL,),
}


def _one_or_more(parse: Any, schema: Any = Any) -> PlainValidator:
    def validate(value: object) -> object:
        if not isinstance(value, list | tuple):
            return parse(value)
        if not value:
            raise InputError("the list is empty. Name a program.")
        return tuple(map(parse, value)) if len(value) > 1 else parse(value[0])

    return PlainValidator(validate, schema)


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, tuple) else [value]


def _sort_of(recording: Recording) -> str:
    if recording.system is not None:
        return _SYSTEM
    if recording.mpi is None:
        return _THREADS if recording.instructions is None else _INSTRUCTIONS
    return _TABLE if recording.format == "steps" else _MPI


_Files = Annotated[
    Parsed[Path | tuple[Path, ...]],
    _one_or_more(absolute_path, FilePath | Annotated[list[FilePath], Field(min_length=1)]),
]
_Recordings = Annotated[Parsed[Recording | tuple[Recording, ...]], _one_or_more(in_memory)]


@register("replay")
class ProgramReplay(Workload):
    """A recorded program: its threads, or its ranks and their messages.

    An MPI program is a recording or a folder of liballprof traces, or a list of them at several sizes. Its first
    `steps` are replayed, and `denoise` takes the recording host's noise out of their work. A table of step times, in
    `unit` if it names none, ends each step in a `collective` with messages of `size`. A GOAL schedule has `rules`.

    The threads of `record sync` have their work, their sleeps and their dependencies.
    Calls that took longer than `threshold` bear `delays`: each its own as `recorded`, draws from `fitted`
    log-normals, or `none`. With `preemption`, threads also lose the time for which the recorded machine kept them off
    its cores; by default that goes with recorded delays. Both are noise, so the ideal run has neither.
    A recording of `record program`, or its clone, runs whole or for about its first `instructions`.
    `tasks` are daemons that the scheduler runs beside the program. With caches, work makes a `profile`'s references.

    A recording of `record system`, or a list of them, runs in so many `copies`: once, or round and round for a
    `duration`, of which the measures leave out `warm_up`. No wait for what was outside it lasts over `longest_wait`.
    """

    _draws: ClassVar[bool] = False

    file: _Files | None = None
    recording: SkipJsonSchema[_Recordings | None] = None
    instructions: Count | None = None
    copies: Count = 1
    warm_up: Time = 0
    longest_wait: Time | None = None
    steps: Count | None = None
    denoise: bool = True
    collective: Collective | None = None
    size: Size | None = None
    unit: str | None = None
    rules: Literal["default", "loggopsim"] = "default"
    delays: Literal["recorded", "fitted", "none"] = "recorded"
    preemption: bool | None = None
    threshold: Time | None = None
    profile: AnyProfile | None = None
    tasks: Parsed[dict[str, TaskConfig]] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _read_frames(cls, keys: Any) -> Any:
        if not isinstance(keys, Mapping) or (given := keys.get("recording")) is None:
            return keys
        listed = given if isinstance(given, list | tuple) else [given]
        read = [read_program(each, keys.get("unit")) if isinstance(each, pd.DataFrame) else each for each in listed]
        return {**keys, "recording": read}

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if (self.file is None) == (self.recording is None):
            raise ConfigError("file", "name the recording to replay, once. Make one with: jitterlab record")
        for name, task in self.tasks.items():
            if not task.background:
                problem = "a task beside the program never ends, so it must be background. Set this to true."
                raise ConfigError(dotted("tasks", name, "background"), problem)
        return self

    def _files(self) -> list[Path]:
        return [file for file in _listed(self.file) if is_goal(file)]

    def _recordings(self) -> list[Recording]:
        goals = self._files()
        try:
            return [read_program(each, self.unit) for each in _listed(self.file or self.recording) if each not in goals]
        except InputError as error:
            raise ConfigError(self._origin_key, str(error)) from None

    @property
    def _origin_key(self) -> str:
        return "workload.recording" if self.file is None else "workload.file"

    @property
    def _sort(self) -> str:
        """What it replays."""
        recordings = self._recordings()
        sorts = [*map(_sort_of, recordings), *[_GOAL] * len(self._files())]
        sizes = [len(each.details.get("communicators", [[]])[0]) for each in recordings]
        if len(sorts) > 1 and {*sorts} != {_SYSTEM} and (len({*sorts}) > 1 or len({*sizes}) < len(sorts)):
            problem = "several programs must be all systems, or all MPI programs or tables, each on other ranks."
            raise ConfigError(self._origin_key, f"{problem} Give one of them.")
        return sorts[0]

    @property
    def _passes_messages(self) -> bool:
        return self._sort not in (_THREADS, _INSTRUCTIONS, _SYSTEM)

    @property
    def _as_run(self) -> Workload:
        if self._sort != _SYSTEM:
            return self
        recordings: dict[str, Recorded] = {}
        for each in self._recordings():
            stem = Path(each.path or "").name.partition(".")[0] or "recording"
            names = chain([stem], (f"{stem} {number}" for number in count(2)))
            name = next(name for name in names if name not in recordings)
            recordings[name] = Recorded(recording=each, copies=self.copies)
        keys = self.to_dict()
        try:
            own = {key: keys[key] for key in ("duration", "warm_up", "longest_wait") if key in keys}
            return SuperFunctions.of({"recordings": recordings} | own)
        except ConfigError as error:
            key = {"load": "copies"}.get(error.path, error.path if error.path in keys else "file")
            raise ConfigError(dotted("workload", key), error.problem) from None

    @property
    def _is_table(self) -> bool:
        return self._sort == _TABLE

    @property
    def _replay(self) -> Self | None:
        return self if self._sort == _INSTRUCTIONS else None

    def _parts(self) -> tuple[str, ...]:
        return () if self._replay is None else ("out-of-order",)

    def _prepared(self) -> "Prepared":
        from jitterlab.workloads.replay.prepared import prepare

        recording = self._recordings()[0]
        try:
            return prepare(recording, self.threshold, self.instructions)
        except InputError as error:
            raise ConfigError(self._origin_key, str(error)) from None

    def _check(self, cores: int) -> None:
        sort = self._sort
        for key, sorts in _KEYS_OF.items():
            if sort not in sorts and getattr(self, key) != type(self).model_fields[key].get_default(
                call_default_factory=True
            ):
                raise ConfigError(
                    f"workload.{key}", f"it applies to {' or '.join(sorts)}, and this is {sort}. Remove it."
                )
        threads_of(self.tasks, cores)

    def start(self, cores: int) -> Iterable[ops.Thread]:
        from jitterlab.workloads.replay.playback import Playback

        prepared = self._prepared()
        playback = Playback(prepared.scripts, Execute if prepared.program is None else self._compute)
        return playback.first_threads + threads_of(self.tasks, cores)

    def _compute(self, thread: int, work_ns: int) -> ops.Operation:
        return ops.Compute(work_ns, self.profile)

    def _owner(self, thread: ops.Thread, index: int) -> int:
        return named_owner(thread.name) if thread.background else index

    @property
    def _preempts(self) -> bool:
        return self.delays == "recorded" if self.preemption is None else self.preemption

    def _noise(self) -> dict[str, NoiseSource]:
        if self._passes_messages or self._sort == _SYSTEM:
            return {}
        prepared = self._prepared()
        kinds = prepared.kinds if self.delays == "recorded" else ()
        kinds += ("preemption",) if self._preempts and prepared.was_preempted else ()
        return {"recorded": RecordedDelays(kinds=kinds)} if kinds else {}

    def _program_to_fit(self) -> "RecordedProgram | None":
        return self._prepared().program if self.delays == "fitted" else None

    def _size(self) -> tuple[int, int]:
        prepared = self._prepared()
        length = max(prepared.doubts.work, 1) if prepared.program is None else prepared.program.span
        return length, sum(len(script.steps) for script in prepared.scripts)

    def _warnings(self, cores: int, noise: Mapping[str, NoiseSource]) -> list[str]:
        prepared = self._prepared()
        recorded_on, sources = prepared.doubts.cores, [source for source in noise.values() if source.enabled]
        warnings = list(self._recordings()[0].warnings)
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
        if prepared.unseen_locks > _NOTABLE_SHARE:
            warnings.append(
                f"The threads spent {format_percent(prepared.unseen_locks)} of their time waiting for locks that show "
                "only when contended, as Rust's do. A replay lets any number of threads into those, so it may be too "
                "short."
            )
        if (ratio := prepared.doubts.too_short(cores)) > 1 + _NOTABLE_SHARE:
            warnings.append(
                "The replay leaves out waits that look like accidents of the recorded run, such as for a timer, or for "
                "a turn on its one CPU. If the program needs them, the time is too short, by a factor of up to about "
                f"{ratio:.1f}."
            )
        if cores > recorded_on and (ratio := prepared.doubts.too_long(cores)) > 1 + _NOTABLE_SHARE:
            warnings.append(
                "Several threads signal and wait on one condition or semaphore, and the recording cannot tell which "
                f"signal each needed. The replay keeps their recorded order, so on {cores} cores its time is an upper "
                f"bound, and may be too long by a factor of up to about {ratio:.1f}."
            )
        if cores > recorded_on and len(prepared.scripts) > recorded_on:
            warnings.append(
                f"The program's {len(prepared.scripts)} threads were recorded on {counted(recorded_on, 'CPU')}. In a "
                "replay each does the work that it did there. If they take their work from a queue, the program may "
                f"gain more from {cores} cores than the replay does."
            )
        return warnings
