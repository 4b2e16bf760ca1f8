"""Write programs as GOAL schedules."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

import numpy as np

from jitterlab.base import files
from jitterlab.base.errors import InputError
from jitterlab.base.limits import MAX_TEXT_BYTES
from jitterlab.cluster.collectives import Collective
from jitterlab.cluster.fabric import Fabric
from jitterlab.cluster.goal.graph import Graph
from jitterlab.cluster.goal.parser import CALC, SEND


def require_writable_size(operations: float) -> None:
    """Refuse a schedule that would fill a disk."""
    if 100 * operations > 16 * MAX_TEXT_BYTES:
        raise InputError("That schedule would take over 16 GiB as text. Export fewer ranks or phases.")


def write_goal(path: files.PathLike, ranks: int, blocks: Iterable[Iterable[str]], fabric: Fabric | None = None) -> None:
    """Write each rank's lines. A `fabric` is named in a comment, and is the default when the file is run."""
    comment = ""
    if fabric is not None:
        networks = {"": fabric.between_nodes} | ({} if fabric.is_uniform else {"node.": fabric.within_node})
        words = [
            f"{table}{key}={value}" for table, own in networks.items() for key, value in zip("LogGOS", own, strict=True)
        ]
        comment = f"// network: {','.join(words)}{f' on nodes of {fabric.node_ranks}' * (not fabric.is_uniform)}\n"
    with files.atomic_path(path) as partial, open(partial, "w", encoding="ascii", newline="\n") as stream:
        stream.write(f"num_ranks {ranks}\n")
        for rank, lines in enumerate(blocks):
            stream.write(f"\nrank {rank} {{\n{'' if rank else comment}{''.join(lines)}}}\n")


def _groups(collective: Collective, rank: int, size: int) -> list[list[str]]:
    """Return a rank's operations in one phase, in groups that each wait for the whole of the one before."""
    groups = [
        [f"send {size}b to {shift.of(rank)} tag {channel}" for channel, shift in part.sends]
        + [f"recv {size}b from {shift.of(rank)} tag {channel}" for channel, shift in part.receives]
        for step in collective.steps
        for part in step
        if part.first <= rank < part.end
    ]
    return groups * collective.repeats


def _lines(works: Iterable[int], messages: list[list[str]]) -> Iterator[str]:
    before = range(0)
    for group in (group for work in works for group in ([f"calc {work}"], *messages)):
        labels = range(before.stop, before.stop + len(group))
        for label, operation in zip(labels, group, strict=True):
            yield f"l{label}: {operation}\n"
            yield from (f"l{label} requires l{earlier}\n" for earlier in before)
        before = labels


def blocks_of_phases(
    collective: Collective, ranks: int, works: Callable[[int], Iterable[int]], size: int
) -> Iterator[Iterator[str]]:
    """Yield the lines of each rank, whose `works` each end in the collective. Their times are the array engine's."""
    return (_lines(works(rank), _groups(collective, rank, size)) for rank in range(ranks))


def blocks_of_graph(graph: Graph, work_factor: float = 1.0) -> Iterator[list[str]]:
    """Yield the lines of each rank: its operations in program order, and then their dependencies."""
    operations = graph.operations
    order = np.argsort(operations["rank"], kind="stable")
    ends = np.searchsorted(operations["rank"][order], np.arange(graph.ranks + 1))
    labels = np.empty(len(order), np.int64)
    labels[order] = np.arange(len(order)) - ends[operations["rank"][order]]
    causes = np.repeat(np.arange(2 * len(order)), np.diff(graph.firsts))
    by_rank = np.argsort(operations["rank"][causes >> 1], kind="stable")
    cause_ends = np.searchsorted(operations["rank"][causes[by_rank] >> 1], np.arange(graph.ranks + 1))
    for (first, end), (low, high) in zip(pairwise(ends), pairwise(cause_ends), strict=True):
        lines = []
        for label, (size, tag, _, peer, _, cpu, kind, nic) in enumerate(operations[order[first:end]].tolist()):
            if kind == CALC:
                text = f"calc {size if work_factor == 1 else int(size * work_factor + 0.5)}"
            else:
                text = f"send {size}b to {peer} tag {tag}" if kind == SEND else f"recv {size}b from {peer} tag {tag}"
            lines.append(f"l{label}: {text}{f' cpu {cpu}' * bool(cpu)}{f' nic {nic}' * bool(nic)}\n")
        own = by_rank[low:high]
        edges = zip(
            labels[graph.followers[own]].tolist(), causes[own].tolist(), labels[causes[own] >> 1].tolist(), strict=True
        )
        yield lines + [
            f"l{later} {'requires' if cause & 1 else 'irequires'} l{first}\n" for later, cause, first in edges
        ]
