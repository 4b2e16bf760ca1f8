"""The description of a cluster."""

from typing import Self

from pydantic import model_validator

from jitterlab.base.config import Config, ConfigError, Count, Frequency
from jitterlab.base.limits import MAX_RANKS
from jitterlab.cluster.network import NamedNetwork


class Cluster(Config):
    """One rank on each core. With `cores_per_node`, a noise source's `cores` are those of every node.

    A replayed program has its own `ranks` unless they are given. `frequency` and `work_frequency` are as a machine's.
    """

    ranks: Count | None = None
    cores_per_node: Count | None = None
    network: NamedNetwork | None = None
    frequency: Frequency = "3GHz"
    work_frequency: Frequency | None = None

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        for key, count in (("ranks", self.ranks or 1), ("cores_per_node", self.cores_per_node or 1)):
            if count > MAX_RANKS:
                raise ConfigError(key, f"{count:,} is above the limit of {MAX_RANKS:,}. Give fewer.")
        return self
