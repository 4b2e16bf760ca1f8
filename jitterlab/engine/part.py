"""`Part`: the one way in which a mechanism joins a machine."""

import inspect
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import pandas as pd

from jitterlab.base.config import ConfigError
from jitterlab.base.errors import InputError
from jitterlab.base.kinds import Kind, Registry, is_built_in
from jitterlab.display.boxes import Box, key_lines
from jitterlab.engine.board import Board, Domain
from jitterlab.engine.report import Runs, Section
from jitterlab.engine.rules import Rule
from jitterlab.engine.run import Run


class Cost(NamedTuple):
    """What a part adds to one run: SimPy `events`, and `instructions` that compiled code simulates."""

    events: float = 0.0
    instructions: float = 0.0


def _can_stand_for(own: Any, hook: Any) -> bool:
    try:
        if inspect.isfunction(own):
            inspect.signature(own).bind(*inspect.signature(hook).parameters)
    except TypeError:
        return False
    return callable(own) or isinstance(own, classmethod)


class Part(Kind):
    """A mechanism of the machine. Its fields are its scenario keys, and of its hooks only `attach` is required.

    Each run attaches its own copy, which may keep state in attributes. The hooks that take a `run` are called on that
    copy, and the others on the description, which is frozen.
    """

    registry: ClassVar[Registry] = Registry("part", built_in="jitterlab.parts")

    exclusive_role: ClassVar[str | None] = None  # a machine has one part in each role, such as "scheduler"
    in_ideal_run: ClassVar[bool] = False  # otherwise what it costs the program counts as slowdown
    draws_at_random: ClassVar[bool] = True  # whether the ideal runs can differ because of it
    varies_pace: ClassVar[bool] = True  # whether it may change speeds or add stalls, for which cores do more work
    moves_tasks: ClassVar[bool] = False  # whether it changes affinities
    grows_with_time: ClassVar[tuple[str, ...]] = ()  # its keys of the summary that are unbounded if the run time is

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        super().__pydantic_init_subclass__(**options)
        for name, hook in vars(Part).items() if not is_built_in(cls) else ():
            if inspect.isfunction(hook) and (
                name in cls.model_fields or not _can_stand_for(inspect.getattr_static(cls, name), hook)
            ):
                usage = f"{name}({', '.join(inspect.signature(hook).parameters)})"
                raise InputError(f"{cls.__name__}.{name} hides the hook {usage}. Give it that form, or another name.")

    def is_enabled(self) -> bool:
        """Tell whether it takes part in a run."""
        return True

    def implied_parts(self) -> Mapping[str, "Part"]:
        """Return, by key, the parts that it needs. Each is added unless the machine has one of its class or role."""
        return {}

    def core_domains(self, cores: int) -> Iterable[Domain]:
        """Return the sets of neighbouring cores that it ties together."""
        return ()

    def warm_up_time(self) -> int:
        """Return for how many nanoseconds a run is undisturbed, before the part of it that is measured."""
        return 0

    def check_board(self, board: Board) -> None:
        """Refuse what it cannot work with, before any run. `board.conflict` makes an error that names both keys."""

    def needs_event_engine(self, board: Board) -> str | None:
        """Return why the array engine cannot give the answer, or None if the part can be left out there."""
        return f"it simulates {board.key_of(self).rpartition('.')[2]}"

    def estimate_cost(self, board: Board, run_ns: float) -> Cost:
        """Return about what it adds to a run of this length, so that one that would take days is refused at once."""
        return Cost()

    def board_warnings(self, board: Board) -> list[str]:
        """Return what a user must know of it, as far as that can be told without a run."""
        return []

    def dry_run(self, board: Board, memo: dict[Any, Any]) -> list[str]:
        """Return the warnings that a run would give as it starts, for a sweep, which keeps no reports.

        `memo` lasts from one treatment to the next.
        """
        return []

    def reads_key(self, key: str) -> bool:
        """Tell whether it gives effect to a key of another table, such as a task's `nice`."""
        return False

    def key_rules(self) -> Iterable[Rule]:
        """Return the conditions under which its keys have no effect, so that a result can say so."""
        return ()

    def describe_boxes(self, board: Board) -> Iterable[Box]:
        """Return its boxes in the picture of the machine: by default one, with its name and the keys that were set."""
        keys = self.to_dict()
        name = board.key_of(self).removeprefix("machine.").removeprefix("parts.").removeprefix("workload.")
        kind = keys.pop(self._selector, name)
        kind = getattr(kind, "__name__", kind)
        return [Box(name if kind == name else f"{name}: {kind}", key_lines(keys))]

    def _without_noise(self, board: Board) -> "Part":
        """Return it without what cannot change an ideal run, so that more treatments of a sweep share theirs."""
        return self

    def calibrate_for(self, board: Board) -> None:
        """Do what takes too long for `attach`, such as a run of its own. It is called before all but ideal runs."""

    def attach(self, run: Run) -> None:
        """Start its processes and listeners. It is called once for each run, before any thread starts."""
        raise ConfigError(run.key, f"{type(self).__name__} has no attach(). Add one that starts its processes.")

    def read_counters(self, run: Run) -> Mapping[str, pd.DataFrame]:
        """Return, by name, tables of its counts so far, for `run.counters`. Reading them must change nothing."""
        return {}

    def end_run(self, run: Run) -> Any:
        """Return its findings, once the run is over. They come back to it as `runs.findings`."""

    def report_summary(self, runs: Runs) -> dict[str, Any]:
        """Return its keys of the summary, which are all that a sweep keeps."""
        return {}

    def report_section(self, runs: Runs) -> Section:
        """Return its tables, charts and warnings."""
        return Section()

    def copy_for_run(self) -> Self:
        """Return a copy that can keep state. Its fields stay frozen."""
        own = self.model_copy(deep=not is_built_in(type(self)))  # a plug-in's field may be a list that it changes
        own.__dict__["_running"] = True
        return own

    if not TYPE_CHECKING:

        def __setattr__(self, name: str, value: object) -> None:
            if "_running" in self.__dict__ and name not in self.__pydantic_fields__:
                self.__dict__[name] = value
            else:
                super().__setattr__(name, value)
