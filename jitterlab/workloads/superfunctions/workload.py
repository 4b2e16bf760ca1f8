"""The workload of kind `superfunctions`."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, PlainValidator, model_validator

from jitterlab.base import limits, notation
from jitterlab.base.config import ConfigError, Number, Parsed, Positive, PositiveTime, Time, dotted
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.kinds import register
from jitterlab.base.units import exact_time
from jitterlab.noise.sources import NoiseSource
from jitterlab.recordings.recording import Recording
from jitterlab.workloads import ops
from jitterlab.workloads.context import Context
from jitterlab.workloads.superfunctions import recorded
from jitterlab.workloads.superfunctions.parts import Device, Handler, Program
from jitterlab.workloads.superfunctions.recorded import Recorded
from jitterlab.workloads.superfunctions.types import APPLICATION
from jitterlab.workloads.tasks import named_owner
from jitterlab.workloads.workload import Workload

if TYPE_CHECKING:
    from jitterlab.workloads.superfunctions.mix import Mix


def _recorded(_: Context) -> ops.Program:
    """The part that replays a thread gives it all its operations."""
    yield from ()


def _names() -> list[str]:
    return [*recorded.benchmarks(), *recorded.BAGS]


def _as_name(value: object) -> str:
    if not isinstance(value, str) or value not in _names():
        raise InputError(f"There is no benchmark called {shown(value)}. {suggest(value, _names(), 'benchmarks')}")
    return value


@register("superfunctions")
class SuperFunctions(Workload):
    """Copies of `recordings` of a whole system, and invented `programs` that call `handlers` and wait for `devices`.

    `benchmark` adds the package's clone of a real program, or a bag of them. `load` multiplies copies and threads.
    No recorded wait for a device, a timer or a left-out client lasts longer than `longest_wait`.
    Some invented handlers and devices are built in. An invented SuperFunction's length is within `spread` of its mean.
    The measures leave out `warm_up`, and compare the instructions of one `epoch` with the next's.
    """

    benchmark: Annotated[str, PlainValidator(_as_name, notation.one_of(_names))] | None = None
    recordings: Parsed[dict[str, Recorded]] = Field(default_factory=dict)
    longest_wait: Time | None = None
    programs: Parsed[dict[str, Program]] = Field(default_factory=dict)
    handlers: Parsed[dict[str, Handler]] = Field(default_factory=dict)
    devices: Parsed[dict[str, Device]] = Field(default_factory=dict)
    load: Positive = 1.0
    spread: Annotated[Number, Field(ge=0, le=1)] = 0.5
    warm_up: Time = "0ns"
    epoch: PositiveTime = "3ms"

    @model_validator(mode="after")
    def _check_programs(self) -> Self:
        programs = self._mix.programs
        if not programs and not self._recorded:
            raise ConfigError("programs", 'there is none. Add one, a recording, or a benchmark such as "apache".')
        for name in programs.keys() & self._recorded.keys():
            raise ConfigError(dotted("programs", name), "a recording or the benchmark has this name too. Rename it.")
        if self.duration is None and any(program.events is None for program in programs.values()):
            raise ConfigError("duration", "this key is missing. Add it, or give every program a number of events.")
        if self.warm_up and self.duration is None:
            raise ConfigError("warm_up", "it needs a duration. Add one, or remove this.")
        if self.duration is not None and self.warm_up >= self.duration:
            raise ConfigError(
                "warm_up", f"{exact_time(self.warm_up)} leaves nothing to measure. Give a longer duration."
            )
        if sum(self._threads().values()) > limits.MAX_THREADS:
            raise ConfigError(
                "load", f"the programs' threads times it pass the limit of {limits.MAX_THREADS:,}. Give fewer."
            )
        return self

    @cached_property
    def _mix(self) -> "Mix":
        from jitterlab.workloads.superfunctions import kernel
        from jitterlab.workloads.superfunctions.mix import Mix

        recordings = {}
        for name, each in self._recorded.items():
            try:
                recordings[name] = each._read()
            except InputError as error:
                raise ConfigError(dotted("recordings", name, "file"), str(error)) from None
        handlers, devices = kernel.handlers() | self.handlers, kernel.devices() | self.devices
        return Mix(self.programs, handlers, devices, self.spread, recordings)

    @property
    def _recorded(self) -> dict[str, Recorded]:
        return (recorded.benchmark(self.benchmark) if self.benchmark else {}) | self.recordings

    @property
    def _replay(self) -> Self | None:
        return self if self.benchmark or self.recordings else None

    def _recordings(self) -> list[Recording]:
        return [each._read() for each in self._recorded.values()]

    def _copies(self) -> dict[str, int]:
        """Return how many copies each recording has under the load."""
        return {name: max(round(each.copies * self.load), 1) for name, each in self._recorded.items()}

    def _threads(self) -> dict[str, int]:
        """Return how many threads each program has under the load."""
        counts = {name: max(round(program.threads * self.load), 1) for name, program in self.programs.items()}
        return counts | {name: n * len(self._mix.guests[name].script.threads) for name, n in self._copies().items()}

    def _check(self, cores: int) -> None:
        for name, line in self._mix.lines.items():
            instructions = line.interrupt.instructions + (line.bottom_half.instructions if line.bottom_half else 0)
            if (line.device.rate or 0) * instructions > cores * 1e9:
                problem = f"its handlers would need over a billion instructions a second on each of {cores:,} cores."
                raise ConfigError(dotted("workload", "devices", name, "rate"), f"{problem} Lower it.")
        if (steps := self._estimate(cores)) > limits.MAX_EVENT_STEPS:
            problem = f"it has about {steps:.1e} SuperFunctions, and the limit is {limits.MAX_EVENT_STEPS:.0e}."
            raise ConfigError("workload", f"{problem} Shorten the duration, or give fewer events.")

    def _warnings(self, cores: int, noise: Mapping[str, NoiseSource]) -> list[str]:
        mix = self._mix
        used = {routine.name for routine in mix.routines if routine.category != APPLICATION}
        unused = [dotted("workload", "handlers", name) for name in self.handlers if name not in used]
        unused += [dotted("workload", "devices", name) for name in self.devices if name not in mix.lines]
        found = [f"Nothing uses {', '.join(unused)}. Check the names in calls and devices."] if unused else []
        found += dict.fromkeys(warning for each in self._recordings() for warning in each.warnings)
        return found + [
            f"{dotted('workload', 'programs', name, 'blocks')} has no effect, since none of its calls has a device."
            for name, program in self.programs.items()
            if program.blocks and not mix.has_device(name)
        ]

    def _estimate(self, cores: int) -> float:
        """Return about how many rounds are run. An instruction is taken as a nanosecond."""
        total = 0.0
        for name, program in self.programs.items():
            threads, mix = self._threads()[name], self._mix
            in_time = min(cores, threads) * (self.duration or limits.MAX_TIME_NS) / mix.mean_round(name)
            total += min(in_time, threads * program.events * program.calls_per_event) if program.events else in_time
        return total

    def _parts(self) -> tuple[str, ...]:
        return (*super()._parts(), *["out-of-order"] * bool(self._replay), "superfunctions")

    def _size(self) -> tuple[int, int] | None:
        scripts = [(self._mix.guests[name].script, count) for name, count in self._copies().items()]
        if self.duration or not scripts:
            return None
        length = max(int(script.progress[-1]) for script, _ in scripts)  # at one instruction a nanosecond
        return length, sum(len(script.types) * count for script, count in scripts)

    def _looped_stints(self, cores: int) -> float:
        """Return about how many recorded stints fill its duration, at an instruction a nanosecond."""
        stints = instructions = 0
        for name, count in self._copies().items():
            script = self._mix.guests[name].script
            stints, instructions = stints + count * len(script.types), instructions + count * int(script.progress[-1])
        return min(cores, sum(self._copies().values())) * (self.duration or 0) * stints / max(instructions, 1)

    def start(self, cores: int) -> Iterable[ops.Thread]:
        mix, counts = self._mix, self._threads()
        threads = [
            ops.Thread(f"{name} {n}", partial(mix.thread, name)) for name in self.programs for n in range(counts[name])
        ]
        return threads + [ops.Thread(f"{name} {copy}.{thread}", _recorded) for name, copy, thread in self._players()]

    def _players(self) -> Iterator[tuple[str, int, int]]:
        """Yield each recorded thread's program, copy and number.

        All copies of a thread come together, so a scheduler that deals them out spreads the busy ones.
        """
        for name, copies in self._copies().items():
            for thread in self._mix.guests[name].script.threads:
                yield from ((name, copy, thread) for copy in range(copies))

    def _owner(self, thread: ops.Thread, index: int) -> int:
        return named_owner(thread.name)
