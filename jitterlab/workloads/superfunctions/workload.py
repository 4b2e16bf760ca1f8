"""The workload of kind `superfunctions`."""

from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, model_validator

from jitterlab.base import limits
from jitterlab.base.config import ConfigError, Number, Parsed, Positive, PositiveTime, Time, dotted
from jitterlab.base.errors import shown, suggest
from jitterlab.base.kinds import register
from jitterlab.base.units import exact_time
from jitterlab.noise.sources import NoiseSource
from jitterlab.workloads import ops
from jitterlab.workloads.superfunctions.parts import Device, Handler, Program
from jitterlab.workloads.superfunctions.types import APPLICATION
from jitterlab.workloads.tasks import named_owner
from jitterlab.workloads.workload import Workload

if TYPE_CHECKING:
    from jitterlab.workloads.superfunctions.mix import Mix


@register("superfunctions")
class SuperFunctions(Workload):
    """`programs` that call the kernel's `handlers` and wait for its `devices`.

    Linux's usual handlers and devices are built in, and `stand_in` adds a built-in program or a bag of them.
    `load` multiplies each program's threads. A SuperFunction's length is uniform within `spread` of its mean.
    The measures leave out `warm_up`, and compare the instructions of one `epoch` with the next's.
    """

    stand_in: str | None = None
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
        if not programs:
            raise ConfigError("programs", 'there is none. Add one, or a stand_in such as "apache-like".')
        if self.duration is None and any(program.events is None for program in programs.values()):
            raise ConfigError("duration", "this key is missing. Add it, or give every program a number of events.")
        if self.warm_up and self.duration is None:
            raise ConfigError("warm_up", "it needs a duration. Add one, or remove this.")
        if self.duration is not None and self.warm_up >= self.duration:
            raise ConfigError(
                "warm_up", f"{exact_time(self.warm_up)} leaves nothing to measure. Give a longer duration."
            )
        if sum(program.threads * self.load for program in programs.values()) > limits.MAX_THREADS:
            raise ConfigError(
                "load", f"the programs' threads times it pass the limit of {limits.MAX_THREADS:,}. Give fewer."
            )
        return self

    @cached_property
    def _mix(self) -> "Mix":
        from jitterlab.workloads.superfunctions import stand_ins
        from jitterlab.workloads.superfunctions.mix import Mix

        if self.stand_in is not None and self.stand_in not in stand_ins.NAMES:
            hint = suggest(self.stand_in, stand_ins.NAMES, "stand-ins")
            raise ConfigError("stand_in", f"there is none called {shown(self.stand_in)}. {hint}")
        programs = stand_ins.programs(self.stand_in) if self.stand_in else {}
        handlers, devices = stand_ins.handlers() | self.handlers, stand_ins.devices() | self.devices
        return Mix(programs | self.programs, handlers, devices, self.spread)

    def _threads(self) -> dict[str, int]:
        """Return how many threads each program has under the load."""
        return {name: max(round(program.threads * self.load), 1) for name, program in self._mix.programs.items()}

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
        return found + [
            f"{dotted('workload', 'programs', name, 'blocks')} has no effect, since none of its calls has a device."
            for name, program in self.programs.items()
            if program.blocks and not mix.has_device(name)
        ]

    def _estimate(self, cores: int) -> float:
        """Return about how many rounds are run. An instruction is taken as a nanosecond."""
        total = 0.0
        for name, threads in self._threads().items():
            program, mix = self._mix.programs[name], self._mix
            in_time = min(cores, threads) * (self.duration or limits.MAX_TIME_NS) / mix.mean_round(name)
            total += min(in_time, threads * program.events * program.calls_per_event) if program.events else in_time
        return total

    def _parts(self) -> tuple[str, ...]:
        return (*super()._parts(), "superfunctions")

    def start(self, cores: int) -> Iterable[ops.Thread]:
        return [
            ops.Thread(f"{name} {number}", partial(self._mix.thread, name))
            for name, count in self._threads().items()
            for number in range(count)
        ]

    def _owner(self, thread: ops.Thread, index: int) -> int:
        return named_owner(thread.name)
