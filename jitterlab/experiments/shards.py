"""Split an experiment among the tasks of a job array."""

import re
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.errors import InputError, shown
from jitterlab.doe.designs import random_order
from jitterlab.experiments.store import STORE_NAME


class Shard(NamedTuple):
    """Part `number` of `total`, from 1."""

    number: int
    total: int

    @classmethod
    def parse(cls, value: object) -> Self:
        """Read "I/N" or a pair."""
        text = "/".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if match is None or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(f"shard: {shown(value)} is not a shard. Write I/N with I from 1 to N, as in 1/4.")
        return cls(int(match[1]), int(match[2]))

    def folder(self, out: Path) -> Path:
        """Return where it keeps its own store and table."""
        return out / f"shard-{self.number}-of-{self.total}"

    def trials(self, treatments: int, replications: int, *, whole_replications: bool) -> NDArray[np.bool_]:
        """Mark its trials, by treatment and replication. Shuffled, they give all shards about the same work.

        With `whole_replications`, a difference between the shards' machines falls on every treatment alike.
        """
        blocks = np.arange(replications)[:, None]
        if whole_replications:
            turns = np.repeat(blocks, treatments, axis=1)
        else:
            turns = blocks * treatments + random_order(treatments, replications, 0)
        return np.asarray(turns % self.total == self.number - 1).T


def other_stores(out: Path, shard: Shard | None, *, rerun: bool) -> list[Path]:
    """Return the stores in `out` that may hold trials which this sweep needs.

    A shard's siblings can only have some if the experiment has changed since an earlier run.
    """
    stores = sorted(out.glob(f"shard-*-of-*/{STORE_NAME}"))
    if shard is None:
        return stores
    others = [path for path in stores if path.parent != shard.folder(out)]
    others = [path for path in others if rerun or not path.parent.name.endswith(f"-of-{shard.total}")]
    return [path for path in (out / STORE_NAME, *others) if path.is_file()]
