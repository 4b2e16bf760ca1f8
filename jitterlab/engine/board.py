"""A scenario as its parts see it before any run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from jitterlab.base.config import Config, ConfigError
from jitterlab.noise.model import NoiseModel
from jitterlab.noise.sources import NoiseSource
from jitterlab.workloads.workload import Workload

_Part = TypeVar("_Part")


class Domain(NamedTuple):
    """Sets of `size` neighbouring cores that belong together, as in Linux's scheduling domains.

    `key` is the key, within its part, that gives the size. With `is_one_core`, they are a core's hardware threads.
    """

    key: str
    size: int
    shares_last_cache: bool = False
    is_one_core: bool = False


@dataclass(frozen=True, eq=False)
class Board:
    """The cores, the workload, the noise `sources` and the `parts`, by their keys in the scenario.

    `groups` are the sizes of nested sets of cores, smallest first. A nanosecond of the workload's work takes
    `work_factor` nanoseconds at `frequency`, which is in hertz. Nothing disturbs the first `warm_up_ns` of a run.
    """

    cores: int
    cores_per_node: int
    cores_per_cache: int
    threads_per_core: int  # neighbouring cores that are SMT siblings
    groups: tuple[int, ...]
    frequency: float
    work_factor: float
    warm_up_ns: int
    replications: int
    workload: Workload
    sources: Mapping[str, NoiseSource]
    parts: Mapping[str, Any]
    switched_off: Mapping[str, Any]  # parts that the scenario names, and that take no part in a run
    _compile_noise: Callable[[], NoiseModel]

    @cached_property
    def noise(self) -> NoiseModel:
        """The sources made ready to run. Its `names` are those that events and the ledger number."""
        return self._compile_noise()

    def find(self, kind: type[_Part]) -> _Part | None:
        """Return the first part of a class, if there is one."""
        return next((part for part in self.parts.values() if isinstance(part, kind)), None)

    def key_of(self, part: Config) -> str:
        """Return the key of a part, or of the workload."""
        named = {**self.parts, **self.switched_off, "workload": self.workload}
        return next(key for key, each in named.items() if each is part)

    def conflict(self, one: Config | str, other: Config | str, why: str) -> ConfigError:
        """Return the error to raise for two parts, or two keys, that cannot work together. `why` ends in the fix."""
        first, second = (each if isinstance(each, str) else self.key_of(each) for each in (one, other))
        return ConfigError(first, f"this cannot work with {second}: {why}")
