"""A workload's names resolved into routines, and the threads that run them."""

import itertools
import math
from bisect import bisect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, cast

from jitterlab.base.config import ConfigError, dotted
from jitterlab.base.distributions import Uniform
from jitterlab.base.errors import shown, suggest
from jitterlab.recordings.instructions.store import InstructionTrace
from jitterlab.recordings.instructions.system import SCHEDULER, System
from jitterlab.recordings.recording import Recording
from jitterlab.workloads import ops
from jitterlab.workloads.context import Context
from jitterlab.workloads.profile import Profile
from jitterlab.workloads.superfunctions import types
from jitterlab.workloads.superfunctions.parts import Device, Handler, Program
from jitterlab.workloads.superfunctions.script import Script, script_of

_APART = 2**32  # keeps recorded calls from the types of invented ones, which are numbered otherwise
_GRID = 2**40
_WHOLE_GRID = Uniform.of({"maximum": f"{_GRID}ns"})


@dataclass(frozen=True, slots=True, eq=False)
class Routine:
    """The code that SuperFunctions run: a handler, or a program's own. `index` is its place in the mix."""

    name: str
    index: int
    category: int
    type: int
    instructions: int  # the mean
    profile: Profile | None  # unless it was recorded
    subsystem: str = ""
    single_threaded: bool = False
    is_local: bool = False  # an interrupt that cannot be routed, as a core's own timer


class Line(NamedTuple):
    """A device and the routines that serve it."""

    name: str
    device: Device
    interrupt: Routine
    bottom_half: Routine | None


class Request(NamedTuple):
    """One answer of a device: how long it takes to come, and its two handlers' instructions."""

    line: Line
    latency_ns: int
    interrupt: int
    bottom_half: int


@dataclass(slots=True)
class Start(ops.Operation):
    """Begin a thread's application SuperFunction."""

    routine: Routine


@dataclass(slots=True)
class Execute(ops.Operation):
    """Go on with the application, or make a system call, which with a `request` blocks halfway."""

    routine: Routine
    instructions: int
    request: Request | None = None


class Exit(ops.Operation):
    """End a thread's application SuperFunction."""


class Guest(NamedTuple):
    """A recorded system as one program of the mix. `routines` has the routine of each of its types that is replayed."""

    name: str
    trace: InstructionTrace
    script: Script
    routines: dict[int, Routine]
    kernel: str

    def owners(self, copy: int) -> tuple[str, ...]:
        """Return who has a copy's pages, for each of the spaces."""
        return f"copy {copy} of {self.name}", f"program {self.name}", f"kernel {self.kernel}", f"CPUs of {self.kernel}"


def chances(me: Context) -> Iterator[float]:
    """Yield a thread's own numbers from 0 up to 1."""
    return (draw / (_GRID + 1) for draw in me._draws(_WHOLE_GRID, "superfunctions"))


class Mix:
    """The routines that the programs can reach. Making one finds every unknown name."""

    def __init__(
        self,
        programs: Mapping[str, Program],
        handlers: Mapping[str, Handler],
        devices: Mapping[str, Device],
        spread: float,
        recordings: Mapping[str, Recording],
    ) -> None:
        self.programs = dict(programs)
        self.routines: list[Routine] = []
        self.lines: dict[str, Line] = {}
        self._handlers, self._devices, self._spread = handlers, devices, spread
        self._resolved: dict[str, Routine] = {}
        self.applications = {name: self._application(name, program) for name, program in programs.items()}
        self._calls = {
            name: [self._call(call, ("programs", name, "calls", call)) for call in program.calls]
            for name, program in programs.items()
        }
        for name, device in devices.items():
            if device.rate:
                self._line(name, ())
        self._recorded: dict[tuple[object, ...], Routine] = {}
        self.guests = {name: self._guest(name, recording) for name, recording in recordings.items()}

    def _guest(self, name: str, recording: Recording) -> Guest:
        """Recordings of one kernel have its routines in common."""
        trace, system = cast(InstructionTrace, recording.instructions), cast(System, recording.system)
        kernel, routines = str(recording.details.get("kernel", name)), {}
        stints = system.stints.groupby("type")
        means = stints["instructions"].sum() / stints["function"].nunique()
        threads = system.threads.groupby("process")["process"].transform("size")
        for kind, (title, words, number, _, is_timer) in enumerate(system.types.itertuples(index=False)):
            if words == SCHEDULER or kind not in means:
                continue
            category = types.CATEGORIES.index(words)
            key = name if category == types.APPLICATION else kernel, words, title, number
            if key not in self._recorded:
                self._recorded[key] = self._add(
                    title,
                    category,
                    number + _APART * bool(self.programs),
                    round(means[kind]),
                    None,
                    subsystem=types.subsystem_of(title),
                    single_threaded=category == types.APPLICATION
                    and bool((threads[stints.get_group(kind)["thread"].unique()] == 1).all()),
                    is_local=is_timer,
                )
            routines[kind] = self._recorded[key]
        return Guest(name, trace, script_of(trace), routines, kernel)

    def _add(
        self, name: str, category: int, number: int, instructions: int, profile: Profile | None, **rest: object
    ) -> Routine:
        kind = types.type_of(category, number)
        self.routines.append(Routine(name, len(self.routines), category, kind, instructions, profile, **rest))  # type: ignore[arg-type]
        return self.routines[-1]

    def _application(self, name: str, program: Program) -> Routine:
        profile = _with_shared_code(f"program {name}", program.profile)
        number = types.checksum(profile.code.values()) or types.address_of(name)
        return self._add(
            name, types.APPLICATION, number, program.instructions, profile, single_threaded=program.single_threaded
        )

    def _handler(self, name: str, category: int, path: tuple[str, ...]) -> Routine:
        wanted, handler = types.CATEGORIES[category], self._handlers.get(name)
        if handler is None:
            hint = suggest(name, [key for key, each in self._handlers.items() if each.category == wanted], "ones")
            raise ConfigError(
                dotted(*path), f"there is no {wanted} called {shown(name)}. {hint} Or add it to handlers."
            )
        if handler.category != wanted:
            problem = f"{shown(name)} is of category {handler.category!r}. Name a handler of category {wanted!r}."
            raise ConfigError(dotted(*path), problem)
        if name not in self._resolved:
            number = types.address_of(name) if handler.number is None else handler.number
            for other in self._resolved.values():
                if other.type == types.type_of(category, number):
                    problem = f"{shown(name)} and {shown(other.name)} are both {wanted} {number}. Give each its own."
                    raise ConfigError(dotted("handlers", name, "number"), problem)
            profile = _with_shared_code(f"handler {name}", handler.profile)
            self._resolved[name] = self._add(
                name, category, number, handler.instructions, profile, subsystem=handler.subsystem or name
            )
        return self._resolved[name]

    def _call(self, name: str, path: tuple[str, ...]) -> tuple[Routine, Line | None]:
        routine = self._handler(name, types.SYSTEM_CALL, path)
        device = self._handlers[name].device
        return routine, None if device is None else self._line(device, ("handlers", name, "device"))

    def _line(self, name: str, path: tuple[str, ...]) -> Line:
        device = self._devices.get(name)
        if device is None:
            problem = f"there is no device called {shown(name)}. {suggest(name, self._devices, 'devices')}"
            raise ConfigError(dotted(*path), problem)
        interrupt = self._handler(device.interrupt, types.INTERRUPT, ("devices", name, "interrupt"))
        bottom_half = None
        if device.bottom_half is not None:
            bottom_half = self._handler(device.bottom_half, types.BOTTOM_HALF, ("devices", name, "bottom_half"))
        return self.lines.setdefault(name, Line(name, device, interrupt, bottom_half))

    def has_device(self, name: str) -> bool:
        """Tell whether one of a program's calls can wait."""
        return any(line for _, line in self._calls[name])

    def mean_round(self, name: str) -> float:
        """Return the mean instructions of a program from the end of one call to the end of the next."""
        program = self.programs[name]
        calls = zip(program.calls.values(), self._calls[name], strict=True)
        return program.instructions + sum(share * call.instructions for share, (call, _) in calls)

    def length(self, routine: Routine | None, chance: float) -> int:
        """Return the instructions of one run of a routine, uniform within the spread around its mean."""
        return round(routine.instructions * (1 + self._spread * (2 * chance - 1))) or 1 if routine else 0

    def request(self, line: Line, latency_ns: int, draws: Iterator[float]) -> Request:
        """Draw the lengths of the handlers of a device's answer."""
        return Request(
            line, latency_ns, self.length(line.interrupt, next(draws)), self.length(line.bottom_half, next(draws))
        )

    def thread(self, name: str, me: Context) -> ops.Program:
        """Yield the operations of one thread of a program. No draw depends on the scheduler."""
        program, own, calls, length = self.programs[name], self.applications[name], self._calls[name], self.length
        bounds = list(itertools.accumulate(program.calls.values()))[:-1]
        draws = chances(me)
        latencies: dict[str, Iterator[int]] = {}
        yield Start(own)
        # A thread without an end is caught in mid-run, so that the threads do not all begin with the same code.
        in_call = program.events is None and bool(calls) and next(draws) < 0.5
        for _ in (
            itertools.count() if program.events is None else range(math.ceil(program.events * program.calls_per_event))
        ):
            if not in_call:
                yield Execute(own, length(own, next(draws)))
            in_call = False
            if calls:
                call, line = calls[bisect(bounds, next(draws))]
                request = None
                if line is not None and next(draws) < program.blocks:
                    if line.name not in latencies:
                        latencies[line.name] = me._draws(line.device.latency, f"device {line.name}")
                    request = self.request(line, next(latencies[line.name]), draws)
                yield Execute(call, length(call, next(draws)), request)
        yield Exit()


def _with_shared_code(owner: str, profile: Profile) -> Profile:
    """Return a routine's own copy of a profile, whose code is the same pages in every thread."""
    code = {
        name: region if region.shared else region.model_copy(update={"shared": f"{owner}: {name}"})
        for name, region in profile.code.items()
    }
    return profile.model_copy(update={"description": owner, "code": code})
