"""Give cores to sorts of work, in proportion to the time that each takes."""

import math
from collections.abc import Callable, Mapping, Sequence

Allocation = dict[int, tuple[int, ...]]
USUAL_GATE = 0.98  # the cosine of two epochs from which SchedTask keeps its allocation
_OWN_CORE = 0.5  # a sort that needs less of a core than this shares one


def cosine(first: Sequence[float], second: Sequence[float]) -> float:
    """Return the cosine similarity of two vectors, which is 0 if one is all zeros."""
    norms = math.hypot(*first) * math.hypot(*second)
    return sum(a * b for a, b in zip(first, second, strict=True)) / norms if norms else 0.0


def allocate(
    times: Mapping[int, float],
    cores: int,
    likeness: Callable[[int, int], float | None] = lambda first, second: 0,
    previous: Allocation | None = None,
) -> Allocation:
    """Return the cores of each sort that took any time. As many cores as possible keep their `previous` work.

    Sorts that are too small for a core join those that they are most like. A likeness of None keeps two apart
    for as long as there are cores enough.
    """
    total = sum(times.values())
    groups: dict[tuple[int, ...], float] = {(sort,): cores * time / total for sort, time in times.items() if time > 0}
    _merge_small(groups, cores, likeness)
    counts = dict.fromkeys(groups, 1)
    for _ in range(cores - len(groups) if groups else 0):
        counts[max(groups, key=lambda group: groups[group] / counts[group])] += 1

    free = dict.fromkeys(range(cores))
    given: dict[tuple[int, ...], list[int]] = {}
    for group in sorted(groups, key=lambda group: -groups[group]):
        had = dict.fromkeys(core for sort in group for core in (previous or {}).get(sort, ()))
        given[group] = [core for core in had if core in free][: counts[group]]
        for core in given[group]:
            del free[core]
    rest = iter(free)
    for group in groups:
        given[group] += [next(rest) for _ in range(counts[group] - len(given[group]))]
    return {sort: tuple(given[group]) for group in groups for sort in group}


def _merge_small(
    groups: dict[tuple[int, ...], float], cores: int, likeness: Callable[[int, int], float | None]
) -> None:
    """Merge groups of sorts, whose values are the cores that they need, until each can be given a core."""
    alone: set[tuple[int, ...]] = set()
    while len(groups) > 1:
        crowded = len(groups) > cores
        small = [group for group in groups if crowded or (groups[group] < _OWN_CORE and group not in alone)]
        if not small:
            return
        smallest = min(small, key=groups.__getitem__)
        closeness = {}
        for group in groups.keys() - {smallest}:
            known = [value for a in smallest for b in group if (value := likeness(a, b)) is not None]
            if known or crowded:
                # A group with room on one core comes before a large one, all of whose cores would be polluted.
                closeness[group] = (bool(known), groups[group] < 1, max(known, default=0), -groups[group], group)
        if closeness:
            host = max(closeness, key=closeness.__getitem__)
            groups[host + smallest] = groups.pop(host) + groups.pop(smallest)
        else:
            alone.add(smallest)
