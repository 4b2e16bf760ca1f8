"""Compiled scanners for the lines of a kernel trace. They work on bytes, and give names as hashes and places."""

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined, kernel

Text = NDArray[np.uint8]
Lines = NDArray[np.void]

# What a line is. The scanner tells the first three apart, and its caller the rest, from the event's name.
IGNORED, UNREAD, OTHER, LOSS, SWITCH, NMI, WORK_START, WORK_END = range(8)
IRQ_ENTRY, VECTOR_ENTRY, IPI_ENTRY, SOFTIRQ_ENTRY = range(8, 12)
IRQ_EXIT, VECTOR_EXIT, IPI_EXIT, SOFTIRQ_EXIT = range(12, 16)
ENTRY_TO_EXIT = IRQ_EXIT - IRQ_ENTRY

MAX_CPUS = 2**14
MAX_PIDS = 2**22 + 1

_NAME = np.dtype([("hash", "u8"), ("begin", "i4"), ("end", "i4"), ("id", "i4")], align=True)
LINE = np.dtype(
    [
        ("time", "i8"),
        ("number", "i8"),  # an IRQ's or softirq's number, an NMI's length, or the pid that is switched in
        ("kind", "i4"),
        ("cpu", "i4"),
        ("pid", "i4"),  # of the running task, or -1
        ("in_ticks", "?"),
        ("event", _NAME),
        ("task", _NAME),
        ("subject", _NAME),  # the handler, the work's function, or the task that is switched in
    ],
    align=True,
)

_TAB, _RETURN, _SPACE, _OPEN, _CLOSE, _DASH, _DOT, _SLASH, _ZERO, _COLON, _EQUALS = b"\t\r ()-./0:="
_LEFT, _RIGHT, _U, _S, _ARROWHEAD, _PLUS = b"[]us>+"
_PREV_COMM, _PREV_PID, _NEXT_COMM, _NEXT_PID, _NEXT_PRIO, _ARROW, _NAME_IS, _ACTION, _FUNCTION, _DELTA = (
    np.frombuffer(word, np.uint8)
    for word in (
        *(b"prev_comm=", b" prev_pid=", b" next_comm=", b" next_pid=", b" next_prio=", b" ==> "),
        *(b" name=", b"action=", b"function", b"delta_ns: "),
    )
)


@inlined
def _at(text: Text, place: int) -> int:
    """An unsigned index spares the test for counting from the end."""
    return text[np.uint64(place)]  # type: ignore[no-any-return]


@inlined
def _is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _ZERO + 9


@inlined
def _skip_spaces(text: Text, place: int) -> int:
    """Every line ends in a newline, which stops this loop and the like."""
    while _at(text, place) == _SPACE:
        place += 1
    return place


@inlined
def _word_end(text: Text, place: int) -> int:
    while _at(text, place) > _SPACE:
        place += 1
    return place


@inlined
def _number(text: Text, place: int) -> tuple[int, int]:
    """Return the number here and the place after it. The number is -1 if there is none, or it is too long."""
    value, after = 0, place
    while _is_digit(_at(text, after)):
        value = value * 10 + (_at(text, after) - _ZERO)
        after += 1
    return (value if 0 < after - place <= 18 else -1), after


@inlined
def _digits_start(text: Text, begin: int, end: int) -> int:
    while end > begin and _is_digit(_at(text, end - 1)):
        end -= 1
    return end


@inlined
def _trimmed_end(text: Text, begin: int, end: int) -> int:
    while end > begin and _at(text, end - 1) <= _SPACE:
        end -= 1
    return end


@inlined
def _find_byte(text: Text, place: int, end: int, byte: int) -> int:
    while place < end and _at(text, place) != byte:
        place += 1
    return place


@kernel
def _after(text: Text, begin: int, end: int, word: Text) -> int:
    """Return the place after the first `word`, or -1."""
    for place in range(begin, end - len(word) + 1):
        matched = 0
        while matched < len(word) and _at(text, place + matched) == _at(word, matched):
            matched += 1
        if matched == len(word):
            return place + matched
    return -1


@kernel
def _set_name(name: np.record, text: Text, begin: int, end: int) -> None:
    digest = np.uint64(0xCBF29CE484222325)  # FNV-1a
    for place in range(begin, end):
        digest = (digest ^ np.uint64(_at(text, place))) * np.uint64(0x100000001B3)
    name["hash"], name["begin"], name["end"] = digest, begin, end


@kernel
def _scan_time(line: np.record, text: Text, place: int) -> int:
    """Read "12.5:", a counter's "125:" or the latency format's "125us+:". Return the place after it, or -1."""
    whole, place = _number(text, place)
    in_ticks = False
    if _at(text, place) == _DOT:
        fraction, after = _number(text, place + 1)
        if fraction < 0 or after - place > 10 or whole > 4 * 10**9:
            return -1
        for _ in range(10 - (after - place)):
            fraction *= 10
        time, place = whole * 10**9 + fraction, after
    elif _at(text, place) == _U and _at(text, place + 1) == _S and _at(text, place + 2) >= _SPACE:
        time, place = min(whole, 10**15) * 1000, place + 2 + (_at(text, place + 2) != _COLON)
    else:
        time, in_ticks = whole, True
    if whole < 0 or _at(text, place) != _COLON:
        return -1
    line["time"], line["in_ticks"] = time, in_ticks
    return place + 1


@kernel
def _scan_task(line: np.record, text: Text, begin: int, end: int, perf: bool) -> bool:
    """Read backwards: "name-pid (tgid)" for ftrace, and "name pid/tid" for perf."""
    end = _trimmed_end(text, begin, end)
    if not perf and end > begin and _at(text, end - 1) == _CLOSE:
        while end > begin and _at(text, end) != _OPEN:
            end -= 1
        end = _trimmed_end(text, begin, end)
    digits = _digits_start(text, begin, end)
    pid = _number(text, digits)[0]
    if digits in (begin, end) or not 0 <= pid < MAX_PIDS or (_at(text, digits - 1) == _DASH) == perf:
        line["pid"] = -1
        return perf  # perf script -F can leave the task out
    name_end = digits - 1
    if perf:
        if _at(text, name_end) == _SLASH:
            name_end = _digits_start(text, begin, name_end)
        name_end = _trimmed_end(text, begin, name_end)
    line["pid"] = pid
    _set_name(line["task"], text, begin, name_end)
    return True


@kernel
def _scan_prefix(line: np.record, text: Text, begin: int, end: int, perf: bool) -> int:
    """Anchor on "[cpu]" and the time, since a task's name may hold anything. Return the place after, or -1."""
    bracket = _find_byte(text, begin, end, _LEFT)
    while bracket < end:
        cpu, place = _number(text, bracket + 1)
        if 0 <= cpu < MAX_CPUS and place - bracket > 3 and _at(text, place) == _RIGHT:
            place = _skip_spaces(text, place + 1)
            after = _scan_time(line, text, place)
            if after < 0:
                after = _scan_time(line, text, _skip_spaces(text, _word_end(text, place)))
            if after >= 0 and _scan_task(line, text, begin, bracket, perf):
                line["cpu"] = cpu
                return after
        bracket = _find_byte(text, bracket + 1, end, _LEFT)
    for space in range(begin, begin if perf else min(end, begin + 40)):  # the latency format: "name-pid 3d.h1 12us:"
        if _at(text, space) == _SPACE:
            cpu, place = _number(text, space + 1)
            if 0 <= cpu < MAX_CPUS and _at(text, place) > _SPACE:
                after = _scan_time(line, text, _skip_spaces(text, _word_end(text, place)))
                if after >= 0 and _scan_task(line, text, begin, space, perf):
                    line["cpu"] = cpu
                    return after
    return -1


@kernel
def scan_prefixes(lines: Lines, text: Text, ends: NDArray[np.intp], perf: bool) -> None:
    """Fill in each line's task, CPU, time and event name. `ends` has the place of each newline."""
    for index in range(len(lines)):
        line, start, end = lines[index], ends[index - 1] + 1 if index else 0, ends[index]
        begin = _skip_spaces(text, start)
        first = _at(text, begin)
        in_call_chain = first == _TAB or (first == _EQUALS and _at(text, begin + 1) == _ARROWHEAD)
        if begin == end or first == _RETURN or in_call_chain:
            line["kind"] = IGNORED
            continue
        place = _scan_prefix(line, text, begin, end, perf)
        line["kind"] = UNREAD if place < 0 else OTHER
        if place >= 0:
            place = _skip_spaces(text, place)
            if _at(text, place) == _OPEN and _at(text, place + 1) == _PLUS:  # the column of trace-cmd's --ts-diff
                place = _skip_spaces(text, _word_end(text, place))
            if perf and _at(text, _number(text, place)[1]) == _SPACE:  # the sample's period
                place = _skip_spaces(text, _word_end(text, place))
            _set_name(line["event"], text, place, _word_end(text, place))


@kernel
def _scan_short_task(name: np.record, text: Text, begin: int, end: int) -> int:
    """Read trace-cmd's "name:pid [prio] state" backwards, and return the pid or -1."""
    while end > begin and _at(text, end) != _LEFT:
        end -= 1
    digits = _digits_start(text, begin, end - 1)
    if digits <= begin or _at(text, digits - 1) != _COLON:
        return -1
    _set_name(name, text, begin, digits - 1)
    return _number(text, digits)[0]


@kernel
def _scan_switch(line: np.record, text: Text, begin: int, end: int) -> bool:
    name = _after(text, begin, min(end, begin + len(_PREV_COMM)), _PREV_COMM)
    if name >= 0:
        pid = _after(text, name, end, _PREV_PID)
        next_name = _after(text, pid, end, _NEXT_COMM) if pid >= 0 else -1
        next_pid = _after(text, next_name, end, _NEXT_PID) if next_name >= 0 else -1
        if next_pid < 0 or _after(text, next_pid, end, _NEXT_PRIO) < 0:
            return False
        _set_name(line["task"], text, name, pid - len(_PREV_PID))
        _set_name(line["subject"], text, next_name, next_pid - len(_NEXT_PID))
        leaving, coming = _number(text, pid)[0], _number(text, next_pid)[0]
    else:
        arrow = _after(text, _find_byte(text, begin, end, _RIGHT), end, _ARROW)
        if arrow < 0 or _at(text, end - 1) != _RIGHT:
            return False
        leaving = _scan_short_task(line["task"], text, begin, arrow - 1)
        coming = _scan_short_task(line["subject"], text, arrow, end - 1)
    line["pid"], line["number"] = leaving, coming
    return 0 <= leaving < MAX_PIDS and 0 <= coming < MAX_PIDS


@kernel
def _scan_payload(line: np.record, text: Text, begin: int, end: int) -> bool:
    kind, name, name_end = line["kind"], -1, end
    if kind == SWITCH:
        return _scan_switch(line, text, begin, end)
    if kind in (IPI_ENTRY, IPI_EXIT, WORK_END):
        line["number"] = 0
        name, name_end = begin + 1, end - 1
    elif kind == WORK_START:
        line["number"] = 0
        name = _after(text, begin, end, _FUNCTION)
        if 0 <= name < end:
            name += 1
            name_end = _word_end(text, name)
    elif kind == NMI:
        length = _after(text, begin, end, _DELTA)
        line["number"] = _number(text, length)[0] if length >= 0 else -1
        name, name_end = begin, _find_byte(text, begin, end, _OPEN)
    else:
        line["number"] = _number(text, min(_find_byte(text, begin, end, _EQUALS) + 1, end))[0]
        if kind == IRQ_ENTRY:
            name = _after(text, begin, end, _NAME_IS)
        elif kind == SOFTIRQ_ENTRY:
            name = _after(text, begin, end, _ACTION)
            name_end = _find_byte(text, max(name, begin), end, _RIGHT)
            if name < 0:  # trace-cmd's raw mode gives only the number
                name, name_end = begin, end
        else:
            name, name_end = line["event"]["begin"], line["event"]["end"] if kind == VECTOR_ENTRY else 0
    if name >= 0:
        _set_name(line["subject"], text, name, name_end)
    return bool(name >= 0 and line["number"] >= 0)


@kernel
def scan_payloads(lines: Lines, text: Text, ends: NDArray[np.intp]) -> None:
    """Fill in what follows the names of the events that matter. A line that lacks it becomes UNREAD."""
    for index in range(len(lines)):
        line = lines[index]
        if line["kind"] >= SWITCH:
            begin = _skip_spaces(text, np.int64(line["event"]["end"]))  # type: ignore[arg-type]
            if not _scan_payload(line, text, begin, _trimmed_end(text, begin, ends[index])):
                line["kind"] = UNREAD
