"""The compiled parser of text traces. It stops at any line that it cannot read, and says why."""

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined, kernel
from jitterlab.workloads.references import COPY_BACK, FETCH, INVALIDATE, MISCELLANEOUS, READ, WRITE

Text = NDArray[np.uint8]
Parsed = tuple[int, np.uint64, int]  # a kind or a verdict, the address and the size

DIN, XDIN, LACKEY, DRMEMTRACE, PINATRACE = range(5)
# What a line can be, besides a reference of one kind.
MODIFY, BLANK, SKIPPED, FLUSH, UNREAD, WIDE_ADDRESS, BAD_SIZE, DONE = range(INVALIDATE + 1, INVALIDATE + 9)
MAX_SIZE = 2**16 - 1
SHORTEST_LINE = 3  # bytes for each reference, so that a caller can size the block

_NEWLINE, _SPACE, _TAB, _COMMA, _COLON, _HASH, _ZERO, _X, _LESS = b"\n \t,:#0x<"
_LOWER = 0x20
_NOWHERE = np.uint64(0)


def _table(default: int, **letters: int) -> Text:
    table = np.full(256, default, np.uint8)
    for letter, value in letters.items():
        table[[ord(letter.lower()), ord(letter.upper())]] = value
    return table


_DIGITS = _table(16, **{digit: int(digit, 16) for digit in "0123456789abcdef"})
_DIN_KINDS = _table(UNREAD, **{str(label): label for label in range(INVALIDATE + 1)})
_XDIN_KINDS = _table(UNREAD, r=READ, w=WRITE, i=FETCH, m=MISCELLANEOUS, c=COPY_BACK, v=INVALIDATE)
_LACKEY_KINDS = _table(UNREAD, i=FETCH, l=READ, s=WRITE, m=MODIFY)
_PIN_KINDS = _table(UNREAD, r=READ, w=WRITE)
_IFETCH, _READ, _WRITE, _PREFETCH, _IFLUSH, _DFLUSH, _BYTES_AT, _NULL = (
    np.frombuffer(word, np.uint8)
    for word in (b"ifetch ", b"read ", b"write ", b"pref", b"iflush ", b"dflush ", b" byte(s) @ ", b"(nil)")
)


@inlined
def _at(text: Text, place: int) -> int:
    return text[np.uint64(place)]  # type: ignore[no-any-return]


@inlined
def _is_gap(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _TAB)


@inlined
def _skip_gap(text: Text, place: int) -> int:
    """The text ends in a newline, which stops this loop and the like."""
    while _is_gap(_at(text, place)):
        place += 1
    return place


@inlined
def _starts(text: Text, place: int, word: Text) -> bool:
    matched = 0
    while matched < len(word) and _at(text, place + matched) == word[matched]:
        matched += 1
    return matched == len(word)


@inlined
def _hex(text: Text, place: int) -> tuple[np.uint64, int, int]:
    """Return the number here, the place after it, and DONE or what is wrong with it."""
    if _at(text, place) == _ZERO and _at(text, place + 1) | _LOWER == _X:
        place += 2
    value, lost, after = _NOWHERE, _NOWHERE, place
    while _DIGITS[_at(text, after)] < 16:
        lost |= value >> np.uint64(60)
        value = value << np.uint64(4) | np.uint64(_DIGITS[_at(text, after)])
        after += 1
    return value, after, (UNREAD if after == place else WIDE_ADDRESS if lost else DONE)


@inlined
def _decimal(text: Text, place: int) -> tuple[int, int]:
    """Return the number here, up to just over the largest size, and the place after it."""
    value = 0
    while _DIGITS[_at(text, place)] < 10:
        value = min(value * 10 + _DIGITS[_at(text, place)], MAX_SIZE + 1)
        place += 1
    return value, place


@inlined
def _ends_field(text: Text, place: int) -> bool:
    return _is_gap(_at(text, place)) or _at(text, place) == _NEWLINE


@inlined
def _dinero(text: Text, place: int, extended: bool) -> tuple[Parsed, int]:
    """`label address` or `kind address size`, all in hex. Whatever follows is a comment."""
    kind = int(_XDIN_KINDS[_at(text, place)] if extended else _DIN_KINDS[_at(text, place)])
    if kind == UNREAD or not _is_gap(_at(text, place + 1)):
        return (UNREAD, _NOWHERE, 0), place
    address, place, verdict = _hex(text, _skip_gap(text, place + 1))
    size = 4
    if not _ends_field(text, place):
        verdict = UNREAD
    elif extended:
        length, place, sized = _hex(text, _skip_gap(text, place))
        size = np.int64(min(length, np.uint64(MAX_SIZE + 1))) if sized == DONE else 0  # type: ignore[assignment]
        if sized == UNREAD or not _ends_field(text, place):
            verdict = UNREAD
    else:
        address &= ~np.uint64(3)
    return (kind if verdict == DONE else verdict, address, size), place


@inlined
def _lackey(text: Text, place: int) -> tuple[Parsed, int]:
    """`kind address,size`, with the size in decimal."""
    kind = int(_LACKEY_KINDS[_at(text, place)])
    if kind == UNREAD or not _is_gap(_at(text, place + 1)):
        return (UNREAD, _NOWHERE, 0), place
    address, comma, verdict = _hex(text, _skip_gap(text, place + 1))
    if _at(text, comma) != _COMMA:
        return (UNREAD, _NOWHERE, 0), place
    size, place = _decimal(text, comma + 1)
    if place == comma + 1 or _at(text, _skip_gap(text, place)) != _NEWLINE:
        verdict = UNREAD
    return (kind if verdict == DONE else verdict, address, size), place


@kernel
def _drmemtrace(text: Text, place: int) -> tuple[Parsed, int]:
    """`record [instruction]: thread details`, where the details of a reference are `kind N byte(s) @ address`."""
    _, after = _decimal(text, place)
    _, colon = _decimal(text, _skip_gap(text, after))
    if after == place or _at(text, colon) != _COLON:
        return (UNREAD, _NOWHERE, 0), place
    thread_end = _skip_gap(text, colon + 1)
    while not _ends_field(text, thread_end):
        thread_end += 1
    place = _skip_gap(text, thread_end)
    continued = place - thread_end > 12  # an instruction's further bytes are indented past the kind's column
    if continued or _at(text, place) == _LESS or _starts(text, place, _PREFETCH):
        return (SKIPPED, _NOWHERE, 0), place
    kind = UNREAD
    if _starts(text, place, _IFETCH):
        kind = FETCH
    elif _starts(text, place, _READ):
        kind = READ
    elif _starts(text, place, _WRITE):
        kind = WRITE
    elif _starts(text, place, _IFLUSH) or _starts(text, place, _DFLUSH):
        kind = FLUSH
    while not _ends_field(text, place):
        place += 1
    size, place = _decimal(text, _skip_gap(text, place))
    if not _starts(text, place, _BYTES_AT):
        return (UNREAD, _NOWHERE, 0), place
    address, place, verdict = _hex(text, place + len(_BYTES_AT))
    if not _ends_field(text, place):
        verdict = UNREAD
    return (kind if verdict == DONE else verdict, address, size), place


@kernel
def _pinatrace(text: Text, place: int) -> tuple[Parsed, int]:
    """`instruction: R address`, and in the long form a decimal size and more."""
    _, colon, verdict = _hex(text, place)
    if verdict != DONE or _at(text, colon) != _COLON:
        return (UNREAD, _NOWHERE, 0), place
    place = _skip_gap(text, colon + 1)
    kind = int(_PIN_KINDS[_at(text, place)])
    if kind == UNREAD or not _is_gap(_at(text, place + 1)):
        return (UNREAD, _NOWHERE, 0), place
    place = _skip_gap(text, place + 1)
    if _starts(text, place, _NULL):  # only a prefetch can touch address zero
        return (SKIPPED, _NOWHERE, 0), place
    address, place, verdict = _hex(text, place)
    size, after = _decimal(text, _skip_gap(text, place))
    if _at(text, _skip_gap(text, place)) == _NEWLINE:
        size = 1
    if not _ends_field(text, place) or not _ends_field(text, after):
        verdict = UNREAD
    return (kind if verdict == DONE else verdict, address, size), after


@inlined
def _parse(text: Text, place: int, syntax: int) -> tuple[Parsed, int]:
    first = _at(text, place)
    if first == _NEWLINE:
        return (BLANK, _NOWHERE, 0), place
    if first == _HASH:
        return (SKIPPED, _NOWHERE, 0), place
    if syntax == LACKEY:
        return _lackey(text, place)
    if syntax <= XDIN:
        return _dinero(text, place, syntax == XDIN)
    return _drmemtrace(text, place) if syntax == DRMEMTRACE else _pinatrace(text, place)


@inlined
def _put(block: NDArray[np.void], index: int, kind: int, address: np.uint64, size: int) -> None:
    reference = block[np.uint64(index)]
    reference["address"], reference["size"], reference["kind"] = address, size, kind
    reference["instructions"], reference["flags"] = kind == FETCH, 0


@kernel
def scan(text: Text, start: int, syntax: int, block: NDArray[np.void], filled: int) -> tuple[int, int, int, int, int]:
    """Parse lines from `start` into `block` from `filled`. The text must end in a newline.

    Return DONE or why a line was not read, where that line starts, the references now in the block, the lines passed,
    and those of them that were skipped.
    """
    lines = skipped = 0
    while start < len(text):
        (kind, address, size), place = _parse(text, _skip_gap(text, start), syntax)
        if kind <= MISCELLANEOUS or kind == MODIFY:
            if not 0 < size <= MAX_SIZE:
                return BAD_SIZE, start, filled, lines, skipped
            if address + np.uint64(size - 1) < address:
                return WIDE_ADDRESS, start, filled, lines, skipped
            if kind == MODIFY:
                _put(block, filled, READ, address, size)
                filled, kind = filled + 1, WRITE
            _put(block, filled, READ if kind == MISCELLANEOUS else kind, address, size)
            filled += 1
        elif kind == SKIPPED:
            skipped += 1
        elif kind != BLANK:
            return kind, start, filled, lines, skipped
        while _at(text, place) != _NEWLINE:
            place += 1
        start, lines = place + 1, lines + 1
    return DONE, start, filled, lines, skipped
