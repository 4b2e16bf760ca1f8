"""A GOAL schedule, read and checked."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from jitterlab.base import files
from jitterlab.base.errors import InputError, shown
from jitterlab.base.limits import MAX_RANKS, MAX_TEXT_BYTES
from jitterlab.cluster.goal import parser
from jitterlab.cluster.goal.graph import Operations

_PADDING = 8
_NETWORK = re.compile(rb"// network: ((?:(?:node\.)?[LogGOS]=[\d.e+-]+,?)+)(?: on nodes of (\d{1,8}))?")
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


class Schedule(Operations):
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
        named = _NETWORK.search(self._text[:400].tobytes())
        self.network = named[1].decode() if named else None  # that on which jitterlab exported it
        self.node_ranks = int(named[2]) if named and named[2] else None
        lines = parsed.dependents[:dependencies], parsed.causes[:dependencies]
        super().__init__(self.path, ranks, parsed.operations[:count], *lines)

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
