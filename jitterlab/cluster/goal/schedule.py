"""A GOAL schedule, read and checked."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base import files
from jitterlab.base.compiled import kernel
from jitterlab.base.errors import InputError, shown
from jitterlab.base.limits import MAX_RANKS, MAX_TEXT_BYTES, MAX_TIME_NS, require_memory
from jitterlab.cluster.goal import parser

_PADDING = 8
_FIRST, _NEXT, _END = range(3)
_EXPECTED = {
    parser.NUM_RANKS: f"Begin with num_ranks and a count from 1 to {MAX_RANKS:,}",
    parser.RANK_BLOCK: "Give each rank from 0 to {last_rank} a block, in order, that begins like: rank 0 {{",
    parser.STATEMENT: "Write one operation (l1: calc 100) or one dependency (l2 requires l1) on a line",
    parser.SIZE: "Give calc whole nanoseconds, and a message whole bytes, as in: send 8b to 1",
    parser.DIRECTION: "Write: send 8b to 1, or: recv 8b from 0",
    parser.PEER: "Name a rank from 0 to {last_rank}; a receive may take -1 for any",
    parser.OPTION: "Only cpu (0 to 65,535) may follow, and for a message tag and nic (0 to 255). A calc takes no unit",
    parser.KNOWN_LABEL: "Define the label {word} above this line, in the same rank",
    parser.BLOCK_END: "Close the rank's block with }}",
    parser.COMMENT_END: "Close the comment with */",
    parser.FILE_END: "Remove what follows the block of the last rank, {last_rank}, or raise num_ranks",
}


class Graph(NamedTuple):
    """Every rank's first operation, then every rank's second, and so on. Ranks tend to advance together, so this
    keeps the operations in use close in memory.

    Those that wait for operation i to start are `followers[firsts[2 * i]:firsts[2 * i + 1]]`, and those that
    wait for it to be done come next, each in the order of their lines.
    """

    operations: NDArray[np.void]
    firsts: NDArray[np.int32]
    followers: NDArray[np.int32]
    needs: NDArray[np.int32]  # how many dependencies each has
    ranks: int
    cpus: int  # of each rank
    nics: int


@kernel
def _interleave(
    in_file_order: NDArray[np.void], graph: Graph, places: NDArray[np.int32], levels: NDArray[np.int32]
) -> tuple[int, int]:
    """Lay out the graph's operations, and note where each went. Return the numbers of cpus and nics."""
    level, cpus, nics = 0, 1, 1
    for number in range(len(in_file_order)):
        operation = in_file_order[number]
        level = level + 1 if number and operation.rank == in_file_order[number - 1].rank else 0
        places[number] = level
        levels[level, _END] += 1
        cpus, nics = max(cpus, operation.cpu + 1), max(nics, operation.nic + 1)
    for level in range(len(levels)):
        count = levels[level, _END]
        if not count:
            break
        first = levels[level - 1, _END] if level else 0
        # Each level is rotated by its own amount. With 2^k ranks, one rank's would all share a cache set.
        levels[level, _FIRST], levels[level, _NEXT], levels[level, _END] = (
            first,
            first + 80 * level % count,
            first + count,
        )
    for number in range(len(in_file_order)):
        marks = levels[places[number]]
        places[number] = marks[_NEXT]
        marks[_NEXT] = marks[_NEXT] + 1 if marks[_NEXT] + 1 < marks[_END] else marks[_FIRST]
        graph.operations[places[number]] = in_file_order[number]
    return cpus, nics


@kernel
def _link(graph: Graph, places: NDArray[np.int32], dependents: NDArray[np.int32], causes: NDArray[np.int32]) -> bool:
    """Group the dependencies by cause, with a counting sort that keeps their order.

    Return whether they all point further down their block, as in most files, which rules out a cycle.
    """
    forward = True
    for line in range(len(causes)):
        forward &= dependents[line] > causes[line] >> 1
        dependents[line], causes[line] = places[dependents[line]], 2 * places[causes[line] >> 1] + (causes[line] & 1)
        graph.firsts[causes[line]] += 1
        graph.needs[dependents[line]] += 1
    for cause in range(1, len(graph.firsts)):
        graph.firsts[cause] += graph.firsts[cause - 1]
    for line in range(len(causes) - 1, -1, -1):
        graph.firsts[causes[line]] -= 1
        graph.followers[graph.firsts[causes[line]]] = dependents[line]
    return forward


@kernel
def _on_a_cycle(graph: Graph, needs: NDArray[np.int32], stack: NDArray[np.int32]) -> int:
    """Return an operation that depends on itself, or -1, by removing those that wait for nothing."""
    size = 0
    for operation in range(len(needs)):
        stack[size] = operation
        size += needs[operation] == 0
    while size:
        size -= 1
        free = stack[size]
        for follower in graph.followers[graph.firsts[2 * free] : graph.firsts[2 * free + 2]]:
            needs[follower] -= 1
            stack[size] = follower
            size += needs[follower] == 0
    # Each one that is left waits for another, so walking back far enough must end on a cycle.
    stuck, left = -1, 0
    for operation in range(len(needs)):
        if needs[operation]:
            stuck, left = operation, left + 1
            for follower in graph.followers[graph.firsts[2 * operation] : graph.firsts[2 * operation + 2]]:
                stack[follower] = operation
    for _ in range(left):
        stuck = stack[stuck]
    return stuck


def _padded_text(path: files.PathLike) -> parser.Text:
    """Return a file as ASCII or UTF-8 with zeros after it. A plain one is read in place, since they get large."""
    start, size = files.read_start(path, 200), os.path.getsize(path)
    with open(path, "rb", buffering=0) as stored:
        if start.isascii() and b"\0" not in start and stored.read(200) == start and size <= MAX_TEXT_BYTES:
            text = np.zeros(size + _PADDING, np.uint8)
            stored.seek(0)
            if stored.readinto(text.data[:size]) == size:
                return text
    return np.frombuffer(bytearray(files.decode(files.read_bytes(path)).encode() + bytes(_PADDING)), np.uint8)


class Schedule:
    """A GOAL file. Reading it refuses bad syntax, with the line, and cycles of dependencies."""

    def __init__(self, path: files.PathLike) -> None:
        self.path = str(path)
        self._text = _padded_text(path)
        with ThreadPoolExecutor(1) as pool:
            digest = pool.submit(files.digest, path)
            parsed = self._parse()
        self.digest = digest.result()
        ranks, count, dependencies, repeated = parsed.counts.item()
        self.warnings = [f"{path} defines {repeated:,} labels again; the first definition keeps each."] * bool(repeated)
        firsts, needs, places = np.zeros(2 * count + 1, np.int32), np.zeros(count, np.int32), np.empty(count, np.int32)
        graph = Graph(np.empty(count, parser.OPERATION), firsts, np.empty(dependencies, np.int32), needs, ranks, 1, 1)
        cpus, nics = _interleave(parsed.operations[:count], graph, places, np.zeros((count, 3), np.int32))
        require_memory(150.0 * count + 200.0 * ranks * (cpus + nics), self.path, "Shorten the schedule.")
        self.graph = graph._replace(cpus=cpus, nics=nics)
        forward = _link(graph, places, parsed.dependents[:dependencies], parsed.causes[:dependencies])
        roots = np.flatnonzero(needs == 0)
        self.roots = roots[np.argsort(graph.operations["rank"][roots], kind="stable")]  # in file order
        circular = -1 if forward else _on_a_cycle(graph, needs.copy(), np.empty(count + 1, np.int32))
        if circular >= 0:
            raise self.error(circular, "is on a cycle of dependencies, so it can never run. Remove one of them")

    def _parse(self) -> parser.Parsed:
        length, labels = len(self._text) - _PADDING, 2**12
        while True:
            # Room for the shortest statements; pages that are never written cost nothing.
            operations = np.empty(length // 6 + 1, parser.OPERATION)
            dependents, causes = np.empty((2, length // 12 + 1), np.int32)
            parsed = parser.Parsed(
                operations, dependents, causes, np.full((labels, 2), -1, np.int64), np.zeros(1, parser.COUNTS)
            )
            expected, offset = parser.parse(self._text, length, parsed)
            if expected == parser.FINISHED:
                return parsed
            if expected != parser.MORE_LABELS:
                break
            labels *= 16
        number, line = self._line_at(offset)
        word = re.match(rb"\w*", self._text[offset : offset + 80].tobytes())
        fix = _EXPECTED[expected].format(
            last_rank=parsed.counts["ranks"][0] - 1, word=shown(word[0].decode() if word else "")
        )
        found = f"{shown(line)} cannot be read" if offset < length else "the file ends too soon"
        raise InputError(f"{self.path}, line {number}: {found}. {fix}.")

    def _line_at(self, offset: int) -> tuple[int, str]:
        before = self._text[:offset].tobytes()
        start = max(before.rfind(b"\n"), before.rfind(b"\r")) + 1
        line = re.split(rb"[\r\n]", self._text[start : start + 200].tobytes())[0].rstrip(b"\0")
        return (before.count(b"\n") or before.count(b"\r")) + 1, line.decode(errors="replace").strip()

    def error(self, operation: int, problem: str) -> InputError:
        """Return an error that names an operation, its rank and its line."""
        record = self.graph.operations[operation]
        number, line = self._line_at(int(record["offset"]))
        return InputError(f"{self.path}, line {number}: rank {record['rank']}'s operation {shown(line)} {problem}.")

    def require_complete(
        self, partners: NDArray[np.int32], needs: NDArray[np.int32], finish: NDArray[np.int64]
    ) -> None:
        """Refuse a run in which a message found no partner or an operation never became ready."""
        kinds = self.graph.operations["kind"]
        unmatched = (partners < 0) & (needs == 0) & (kinds != parser.CALC)
        if unmatched.any():
            # A send that nobody receives is most often the cause of the receives that wait.
            first = int(np.flatnonzero(unmatched)[kinds[unmatched].argmin()])
            lacks = "is never received" if kinds[first] == parser.SEND else "gets no message"
            others = f", and {unmatched.sum() - 1:,} more are unmatched" if unmatched.sum() > 1 else ""
            raise self.error(first, f"{lacks}{others}. Check the peers and tags, and that no ranks wait for each other")
        if needs.any():
            raise self.error(int(needs.argmax()), "waits for a send that never ends. Give the receive the send's size")
        if finish.max() > MAX_TIME_NS:
            raise InputError(f"{self.path} runs past the limit of 36 years. Check that its lengths are nanoseconds.")
