"""The description of a shared-memory machine."""

from itertools import pairwise
from typing import Self

from pydantic import Field, model_validator

from jitterlab.base.config import Config, ConfigError, Count, Frequency, Parsed
from jitterlab.base.limits import MAX_RANKS
from jitterlab.display.picture import Picture
from jitterlab.engine.assembly import cores_per_cache, domains_of, group_sizes, parts_in
from jitterlab.engine.board import Domain
from jitterlab.parts.bus.part import Bus
from jitterlab.parts.core.part import OutOfOrderCore
from jitterlab.parts.core_types.part import CoreType
from jitterlab.parts.dvfs.part import DvfsController
from jitterlab.parts.jitter_unit.part import JitterEstimator
from jitterlab.parts.memory.part import Memory
from jitterlab.parts.numa.part import Numa
from jitterlab.parts.power.part import Power
from jitterlab.parts.smt.part import Smt
from jitterlab.simulation.picture import Pictured, of_machine


class Machine(Pictured, Config):
    """Cores at a nominal `frequency`, all alike but for those of the `core_types`. With `smt`, they are threads.

    The workload's work is time at `work_frequency`, or else at `frequency`. Changing `frequency` with `--set`, a sweep
    or `update` leaves the work at the old one, so the same program runs on another clock.
    `groups` are the sizes of nested sets of neighbouring cores, smallest first, within which a scheduler
    balances: [2, 8] means pairs within packages of eight. Cores that share a cache are such a set too.
    """

    cores: Count = 16
    frequency: Frequency = "3GHz"
    work_frequency: Frequency | None = None
    groups: Parsed[tuple[Count, ...]] = ()
    pipeline: Parsed[OutOfOrderCore] | None = None
    memory: Parsed[Memory] | None = None
    numa: Parsed[Numa] | None = None
    bus: Parsed[Bus] | None = None
    dvfs: Parsed[DvfsController] | None = None
    jitter_estimator: Parsed[JitterEstimator] | None = None
    power: Parsed[Power] | None = None
    core_types: Parsed[dict[str, CoreType]] = Field(default_factory=dict)
    smt: Parsed[Smt] | None = None

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.cores > MAX_RANKS:
            raise ConfigError("cores", f"{self.cores:,} is above the limit of {MAX_RANKS:,}. Give fewer.")
        for inner, outer in pairwise((*self.groups, self.cores)):
            if outer % inner:
                raise ConfigError("groups", f"{inner} does not divide {outer}. Give sizes that nest, smallest first.")
        self._domains()
        return self

    def picture(self) -> Picture:
        """Return the cores and parts as nested boxes, to be shown, printed or saved."""
        return of_machine(parts_in(self, "machine"), self.cores, self.groups, self.frequency)

    def _domains(self) -> list[Domain]:
        return domains_of(parts_in(self), self.cores, [Domain("groups", size) for size in self.groups])

    @property
    def domains(self) -> tuple[int, ...]:
        """The sizes of the nested sets of cores: the `groups`, and those that parts make, as a shared cache does."""
        return group_sizes(self._domains())

    @property
    def _work_factor(self) -> float:
        """How long a nanosecond of the workload's work takes."""
        return (self.work_frequency or self.frequency) / self.frequency

    @property
    def _cores_a_cache(self) -> int:
        """How many neighbouring cores share a last-level cache."""
        return cores_per_cache(self._domains()) or 1

    @property
    def _memory(self) -> Memory | None:
        """The memory system, if it is simulated."""
        return self.memory if self.memory and self.memory.is_enabled() else None
