"""A compiled parser for GOAL text."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.limits import MAX_RANKS

SEND, RECV, CALC = range(3)
ANY = -1
OPERATION = np.dtype(
    [
        ("size", "i8"),
        ("tag", "i8"),
        ("rank", "i4"),
        ("peer", "i4"),
        ("offset", "i4"),
        ("cpu", "u2"),
        ("kind", "i1"),
        ("nic", "u1"),
    ]
)
COUNTS = np.dtype([(name, "i8") for name in ("ranks", "operations", "dependencies", "repeated_labels")])
LARGEST_SIZE = 2**56

# What was expected where the parser stopped. `schedule.py` has the words for each.
(
    FINISHED,
    MORE_LABELS,
    NUM_RANKS,
    RANK_BLOCK,
    STATEMENT,
    SIZE,
    DIRECTION,
    PEER,
    OPTION,
    KNOWN_LABEL,
    BLOCK_END,
    COMMENT_END,
    FILE_END,
) = range(13)

Text = NDArray[np.uint8]  # ends in a few zero bytes, so no read needs a bounds check
_SPACE, _TAB, _LF, _CR, _SLASH, _STAR, _COLON, _MINUS, _OPEN, _CLOSE, _ZERO = b" \t\n\r/*:-{}0"


def _code(word: str) -> int:
    """Return what `_word` makes of a keyword: six bits a character, so no other word has the same."""
    return sum((ord(letter) - 59) << (6 * place) for place, letter in enumerate(reversed(word)))


_NUM_RANKS, _RANK, _SEND, _RECV, _CALC, _TO, _FROM, _TAG, _CPU, _NIC, _REQUIRES, _IREQUIRES = map(
    _code, ("num_ranks", "rank", "send", "recv", "calc", "to", "from", "tag", "cpu", "nic", "requires", "irequires")
)
_BYTES = ord("b")
_TAG_BITS = 2**32 - 1
_DIGIT_OF = np.zeros(256, np.int64)  # for the characters of a word, a number from 1 to 63
_DIGIT_OF[ord("0") : ord("9") + 1] = range(1, 11)
_DIGIT_OF[ord("A") : ord("Y") + 1] = range(11, 36)
_DIGIT_OF[[ord("_"), ord("Z")]] = 36, 37
_DIGIT_OF[ord("a") : ord("z") + 1] = range(38, 64)


class Parsed(NamedTuple):
    """Room for the parser's output."""

    operations: NDArray[np.void]
    dependents: NDArray[np.int32]
    causes: NDArray[np.int32]  # twice the prerequisite, plus one if it must be done and not only started
    labels: NDArray[np.int64]  # a hash table, of a power of two rows: the current rank's operations and their codes
    counts: NDArray[np.void]  # one record of COUNTS


@inlined
def _byte(text: Text, at: int) -> int:
    return text[np.uint64(at)]  # type: ignore[no-any-return]  # unsigned, so no test for a negative index


@inlined
def _digit(text: Text, at: int) -> int:
    return _DIGIT_OF[_byte(text, at)]  # type: ignore[no-any-return]


@inlined
def _blanks(text: Text, at: int) -> int:
    while _byte(text, at) == _SPACE or _byte(text, at) == _TAB:
        at += 1
    return at


@inlined
def _gap(text: Text, at: int) -> int:
    """Skip white space and comments. Stop at the start of a comment that never ends."""
    while True:
        if _byte(text, at) == _LF or _byte(text, at) == _SPACE or _byte(text, at) == _CR or _byte(text, at) == _TAB:
            at += 1
        elif _byte(text, at) == _SLASH and _byte(text, at + 1) == _SLASH:
            while _byte(text, at) and _byte(text, at) != _LF and _byte(text, at) != _CR:
                at += 1
        elif _byte(text, at) == _SLASH and _byte(text, at + 1) == _STAR:
            end = at + 2
            while _byte(text, end) and not (_byte(text, end) == _STAR and _byte(text, end + 1) == _SLASH):
                end += 1
            if not _byte(text, end):
                return at
            at = end + 2
        else:
            return at


@inlined
def _word(text: Text, at: int) -> tuple[int, int]:
    """Return a word's code, which is exact up to ten characters and a hash beyond, and the next token's place."""
    code, start = 0, at
    while _digit(text, at):
        code, at = (code << 6 | (code >> 58) & 63) + _digit(text, at), at + 1
    return (code if at - start <= 10 else code | -(2**63)), _blanks(text, at)


@inlined
def _number(text: Text, at: int, largest: int) -> tuple[int, int]:
    """Return a number and the next token's place, or -2 if there is none up to `largest`."""
    if _byte(text, at) == _MINUS and _byte(text, at + 1) == _ZERO + 1 and not _digit(text, at + 2):
        return ANY, _blanks(text, at + 2)
    value, start = 0, at
    while 0 < _digit(text, at) <= 10 and value <= largest:
        value = 10 * value + _digit(text, at) - 1
        at += 1
    return (value if at > start and value <= largest else -2), _blanks(text, at)


@inlined
def _tag(text: Text, at: int) -> tuple[int, int]:
    """Keep a tag's low 32 bits, as LogGOPSim does. Its generator prints a negative tag as 64 unsigned bits."""
    if _byte(text, at) == _MINUS:
        return _number(text, at, 0)
    value, start = 0, at
    while 0 < _digit(text, at) <= 10:
        value = (10 * value + _digit(text, at) - 1) & _TAG_BITS
        at += 1
    return (-2 if not 0 < at - start <= 20 else ANY if value == _TAG_BITS else value), _blanks(text, at)


@kernel
def _same_word(text: Text, at: int, operation: np.record) -> bool:
    other = int(operation.offset)
    while _digit(text, at) and _byte(text, at) == _byte(text, other):
        at, other = at + 1, other + 1
    return not _digit(text, at) and not _digit(text, other)


@inlined
def _slot(text: Text, out: Parsed, first_operation: int, at: int, code: int) -> int:
    """Return the slot that holds the label at `at`, or the free one where it belongs."""
    slot = ((code * 0x1E3779B97F4A7C15) >> 32) & (len(out.labels) - 1)
    while out.labels[slot, 0] >= first_operation:
        if out.labels[slot, 1] == code and (code >= 0 or _same_word(text, at, out.operations[out.labels[slot, 0]])):
            break
        slot = (slot + 1) & (len(out.labels) - 1)
    return slot


@inlined
def _operation(text: Text, at: int, keyword: int, ranks: int, operation: np.record) -> tuple[int, int]:
    """Read what follows send, recv or calc. Return what was expected, if anything, and the place."""
    operation.kind = SEND if keyword == _SEND else RECV if keyword == _RECV else CALC
    operation.peer = operation.tag = operation.cpu = operation.nic = 0
    operation["size"], at = _number(text, at, LARGEST_SIZE)
    if operation.size < 0 or (operation.kind != CALC and _byte(text, at) != _BYTES):
        return SIZE, at
    if operation.kind != CALC:
        direction, at = _word(text, _blanks(text, at + 1))
        if direction != (_TO if operation.kind == SEND else _FROM):
            return DIRECTION, at
        operation.peer, at = _number(text, at, ranks - 1)
        if operation.peer < (0 if operation.kind == SEND else ANY):
            return PEER, at
    while _digit(text, at):
        option, at = _word(text, at)
        if option == _TAG:
            value, at = _tag(text, at)
        else:
            value, at = _number(text, at, 2**16 - 1 if option == _CPU else 255)
        if option == _TAG and operation.kind != CALC and value >= ANY:
            operation.tag = value
        elif option == _CPU and value >= 0:
            operation.cpu = value
        elif option == _NIC and operation.kind != CALC and value >= 0:
            operation.nic = value
        else:
            return OPTION, at
    return FINISHED, at


@kernel
def _block(text: Text, at: int, rank: int, out: Parsed) -> tuple[int, int]:
    """Read one rank's statements, up to its closing brace."""
    counts: np.record = out.counts[0]
    first = counts.operations
    while True:
        at = start = _gap(text, at)
        if _byte(text, at) == _CLOSE:
            return FINISHED, at + 1
        if _digit(text, at) <= 10:
            unclosed = _byte(text, at) == _SLASH and _byte(text, at + 1) == _STAR
            return COMMENT_END if unclosed else STATEMENT if _byte(text, at) else BLOCK_END, at
        label, at = _word(text, at)
        labelled, keyword = _byte(text, at) == _COLON, label
        if labelled or _digit(text, at) > 10:
            keyword, at = _word(text, _blanks(text, at + labelled))
        if not labelled and (keyword == _REQUIRES or keyword == _IREQUIRES):  # noqa: SIM109
            other, end = _word(text, at)
            dependent = out.labels[_slot(text, out, first, start, label), 0]
            cause = out.labels[_slot(text, out, first, at, other), 0]
            if min(dependent, cause) < first:
                return KNOWN_LABEL, start if dependent < first else at
            out.dependents[counts.dependencies], out.causes[counts.dependencies] = (
                dependent,
                2 * cause + (keyword == _REQUIRES),
            )
            counts.dependencies += 1
            at = end
        elif (labelled or keyword == label) and (keyword == _SEND or keyword == _RECV or keyword == _CALC):  # noqa: SIM109
            operation: np.record = out.operations[counts.operations]
            operation.rank, operation.offset = rank, start
            expected, at = _operation(text, at, keyword, counts.ranks, operation)
            if expected != FINISHED:
                return expected, start
            if labelled:
                if 2 * (counts.operations - first) >= len(out.labels):
                    return MORE_LABELS, at
                slot = _slot(text, out, first, start, label)
                if out.labels[slot, 0] < first:
                    out.labels[slot, 0], out.labels[slot, 1] = counts.operations, label
                else:
                    counts.repeated_labels += 1
            counts.operations += 1
        else:
            return BLOCK_END if label == _RANK else STATEMENT, start
        if (
            _byte(text, at)
            and _byte(text, at) != _LF
            and _byte(text, at) != _CR
            and _byte(text, at) != _SLASH
            and _byte(text, at) != _CLOSE
        ):
            return STATEMENT, start


@kernel
def parse(text: Text, length: int, out: Parsed) -> tuple[int, int]:
    """Fill `out`. Return FINISHED, or what was expected, and the place where the parser stopped."""
    start = _gap(text, 0)
    keyword, at = _word(text, start)
    ranks, at = _number(text, at, MAX_RANKS)
    out.counts[0]["ranks"] = ranks
    if keyword != _NUM_RANKS or ranks < 1:
        return NUM_RANKS, start
    for rank in range(ranks):
        start = _gap(text, at)
        keyword, at = _word(text, start)
        number, at = _number(text, at, MAX_RANKS)
        at = _gap(text, at)
        if keyword != _RANK or number != rank or _byte(text, at) != _OPEN:
            return RANK_BLOCK, start
        expected, at = _block(text, at + 1, rank, out)
        if expected != FINISHED:
            return expected, at
    at = _gap(text, at)
    return FINISHED if at == length else FILE_END, at
