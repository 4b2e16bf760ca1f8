"""A type of core, with its own frequency, CPI and power."""

from collections.abc import Iterable, Mapping
from typing import Annotated, ClassVar

from pydantic import Field

from jitterlab.base.config import ConfigError, CoreList, Frequency, Number, split_path
from jitterlab.base.kinds import Registry
from jitterlab.display.boxes import Box
from jitterlab.engine.board import Board
from jitterlab.engine.part import Part
from jitterlab.engine.run import Run
from jitterlab.parts.power.part import Power

_WIDEST_RATIO = 1000
Ratio = Annotated[Number, Field(ge=1 / _WIDEST_RATIO, le=_WIDEST_RATIO)]


class CoreType(Part):
    """Some `cores` with their own nominal `frequency`. Work takes `cpi` times the cycles that it takes on the others.

    `power` is what one draws at work, over what one of the others does. By default it follows the frequency.
    """

    registry: ClassVar[Registry] = Registry("core type")
    _has_plain_kind = True
    in_ideal_run = True
    draws_at_random = False

    cores: CoreList
    frequency: Frequency | None = None
    cpi: Ratio = 1.0
    power: Ratio | None = None

    def clock(self, board: Board) -> float:
        """Return its nominal frequency over the machine's."""
        return (self.frequency or board.frequency) / board.frequency

    def implied_parts(self) -> Mapping[str, Part]:
        return {"machine.power": Power()}

    def check_board(self, board: Board) -> None:
        key, own, threads = board.key_of(self), set(self.cores), board.threads_per_core
        if self.cores[-1] >= board.cores:
            problem = f"there is no core {self.cores[-1]}. Give numbers from 0 to {board.cores - 1}."
            raise ConfigError(f"{key}.cores", problem)
        if not 1 / _WIDEST_RATIO <= self.clock(board) <= _WIDEST_RATIO:
            problem = f"they are over {_WIDEST_RATIO:,} times apart. Check their units."
            raise board.conflict(f"{key}.frequency", "machine.frequency", problem)
        for other in board.parts.values():
            if isinstance(other, CoreType) and other is not self and (both := own.intersection(other.cores)):
                raise board.conflict(self, other, f"core {min(both)} is in both. Give each core one type.")
        if len({core // threads for core in own}) * threads != len(own):
            problem = f"each {threads} neighbouring cores are one physical core. Give them one type."
            raise board.conflict(f"{key}.cores", "machine.smt.threads", problem)

    def needs_event_engine(self, board: Board) -> str | None:
        return "it has core types"

    def reads_key(self, key: str) -> bool:
        return key == "frequency" and self.frequency is not None

    def describe_boxes(self, board: Board) -> Iterable[Box]:
        details = [f"{(self.frequency or board.frequency) / 1e9:.3g} GHz"]
        details += [
            f"{name} x{ratio:g}" for name, ratio in (("CPI", self.cpi), ("power", self.power or 1)) if ratio != 1
        ]
        return [Box(split_path(board.key_of(self))[-1], details, shared_by=board.threads_per_core, cores=self.cores)]

    def attach(self, run: Run) -> None:
        clock, power = self.clock(run.board), run.part(Power)
        for number in self.cores:
            run.cores[number].capacity = clock / self.cpi
            if power:  # the ideal run has none
                power.meters[number].rate(split_path(run.key)[-1], clock, self.power or clock)
            run.set_speed(number, clock, cpi=self.cpi)
