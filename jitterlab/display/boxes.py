"""What a part shows of itself in the picture of a machine."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple


class Box(NamedTuple):
    """A `title` and a few short lines of `details`.

    With `shared_by`, each set of that many neighbouring cores has one. With `cores`, only those cores have it: one for
    them all, unless `shared_by` says otherwise. With neither, it stands beside the cores, as a scheduler does.
    Among boxes over the same cores, a higher `level` is further from them, and equal levels stand side by side. A
    core's own traits are at 0, a cache is at its level, a bus at 20 and main memory at 30.
    """

    title: str
    details: Sequence[str] = ()
    shared_by: int | None = None
    cores: Collection[int] | None = None
    level: float = 0


def key_lines(keys: Mapping[str, Any], path: str = "") -> list[str]:
    """Write keys as details, with those of inner tables last, by their dotted paths."""
    inner = {key: table for key, table in keys.items() if isinstance(table, Mapping) and table}
    lines = [f"{path}{key} = {getattr(value, '__name__', value)}" for key, value in keys.items() if key not in inner]
    return lines + [line for key, table in inner.items() for line in key_lines(table, f"{path}{key}.")]
