"""The description of a shared-memory machine."""

from itertools import pairwise
from typing import Annotated, Self

from pydantic import PlainValidator, model_validator

from jitterlab.base.config import Config, ConfigError, Count, Frequency, dotted
from jitterlab.base.limits import MAX_RANKS
from jitterlab.base.units import parse_frequency
from jitterlab.parts.bus.part import Bus
from jitterlab.parts.dvfs.part import DvfsController
from jitterlab.parts.memory.config import Memory


class Machine(Config):
    """Identical cores at a nominal `frequency`.

    The workload's work is time at `work_frequency`, or else at `frequency`. Changing `frequency` with `--set`, a sweep
    or `update` leaves the work at the old one, so the same program runs on another clock.
    `groups` are the sizes of nested sets of neighbouring cores, smallest first, within which a scheduler
    balances: [2, 8] means pairs within packages of eight. Cores that share a cache are such a set too.
    """

    cores: Count = 16
    frequency: Frequency = parse_frequency("3GHz")
    work_frequency: Frequency | None = None
    groups: tuple[Count, ...] = ()
    memory: Memory | None = None
    bus: Bus | None = None
    dvfs: Annotated[DvfsController, PlainValidator(DvfsController.choose)] | None = None

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.cores > MAX_RANKS:
            raise ConfigError("cores", f"{self.cores:,} is above the limit of {MAX_RANKS:,}. Give fewer.")
        for inner, outer in pairwise((*self.groups, self.cores)):
            if outer % inner:
                raise ConfigError("groups", f"{inner} does not divide {outer}. Give sizes that nest, smallest first.")
        if self.memory is not None:
            try:
                self.memory._check(self.cores)
            except ConfigError as error:
                raise ConfigError(f"memory.{error.path}", error.problem) from None
            self._require_nesting(self.memory)
        return self

    def _require_nesting(self, memory: Memory) -> None:
        for name, cache in memory.caches.items():
            sharers = cache.sharers(self.cores)
            for size in self.domains:
                if max(size, sharers) % min(size, sharers):
                    problem = f"sets of {sharers} and of {size} cores do not nest. Make one divide the other."
                    raise ConfigError(dotted("memory", "caches", name, "shared_by"), problem)

    @property
    def domains(self) -> tuple[int, ...]:
        """The sizes of the nested sets of cores: the `groups`, and those that share a cache."""
        caches = self.memory.caches.values() if self.memory else ()
        return tuple(sorted({*self.groups, *({cache.sharers(self.cores) for cache in caches} - {1})}))

    @property
    def _work_factor(self) -> float:
        """How long a nanosecond of the workload's work takes."""
        return (self.work_frequency or self.frequency) / self.frequency

    @property
    def _cores_a_cache(self) -> int:
        """How many neighbouring cores share a last-level cache."""
        return (
            self.memory.caches[self.memory.last_level].sharers(self.cores) if self.memory and self.memory.caches else 1
        )

    @property
    def _warm_up_ns(self) -> int:
        """How long a run is undisturbed, before the part that is measured."""
        return self.dvfs._warm_up_ns if self.dvfs else 0

    @property
    def _memory(self) -> Memory | None:
        """The memory system, if it is simulated."""
        return self.memory if self.memory and self.memory.kind != "none" else None
