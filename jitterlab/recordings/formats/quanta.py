"""FTQ and FWQ: the work done in each fixed time, and the time taken by each fixed piece of work."""

import re
from array import array
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.errors import InputError
from jitterlab.base.kinds import register
from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.base.units import counted, format_percent, format_time
from jitterlab.recordings.formats.format import Format, InputFile
from jitterlab.recordings.formats.text import Text, plain, starts_a_line, totals_table
from jitterlab.recordings.recording import Recording

Floats = NDArray[np.float64]

_SPEED = re.compile(r"Speed: (?:thread|process) (\d+), .*GHz (\d+\.?\d*)")
_WORKER = re.compile(r"(?:Thread|Process) (\d+) running on CPUs? *(.*)", re.IGNORECASE)
_PARTNERS = {"_times.dat": "_counts.dat", "_counts.dat": "_times.dat"}
_UNSTEADY = 0.05  # of a quantum, lost even in the median one


def _first_rows(file: InputFile, columns: int) -> NDArray[np.int64] | None:
    """Return the first rows, if the file holds nothing but so many columns of whole numbers."""
    rows = [line.split() for line in plain(file.start).splitlines()[:200] if line.strip()][:-1]
    bare = all(len(row) == columns and all(re.fullmatch("[0-9]{1,18}", word) for word in row) for row in rows)
    return np.array(rows, np.int64) if bare and len(rows) > 2 else None


def _is_clock(ticks: NDArray[np.int64]) -> bool:
    """Tell whether these rise by a steady power of two, as the times of LLNL's FTQ do."""
    steps = np.diff(ticks)
    return bool((steps > 0).all() and (power := np.log2(np.median(steps))) > 8 and abs(power - round(power)) < 0.05)


def _partner(file: InputFile) -> Path | None:
    for own, other in _PARTNERS.items():
        if own in file.path.name:
            path = file.path.with_name(file.path.name.replace(own, other))
            return path if path.is_file() else None
    return None


def _recording(text: Text, format: str, tracks: dict[int, tuple[Floats, Floats]], **fields: Any) -> Recording:
    """Make an event of each quantum, from each CPU's times taken and times lost, in nanoseconds."""
    path, parts = text.file.path, []
    spans = [round(taken.sum()) for taken, _ in tracks.values()]
    if not 0 < min(spans) <= max(spans) <= MAX_TIME_NS:
        raise InputError(f"{path} would cover {format_time(max(spans))}. Check its numbers, and --unit.")
    unsteady: dict[int, float] = {}  # the share of its median quantum that each such CPU lost
    for cpu, (taken, lost) in tracks.items():
        if (usual := float(np.median(lost))) > _UNSTEADY * np.median(taken):
            unsteady[cpu], lost = float(usual / np.median(taken)), np.maximum(lost - usual, 0)
        edges = np.append(0, np.cumsum(taken)).round()
        lengths = np.minimum(lost.round(), np.diff(edges))  # rounding must not make quanta overlap
        parts.append(pd.DataFrame({"cpu": cpu, "start_ns": edges[:-1], "duration_ns": lengths}))
    taken, lost = (np.concatenate(column) for column in zip(*tracks.values(), strict=True))
    text.notes.append(
        f"{path}: an event is all the time lost in one quantum of about {format_time(np.median(taken), 3)}, "
        "against the best quantum. Detours within a quantum merge."
    )
    if unsteady:
        text.details["incomplete"] = "yes"
        text.notes.append(
            f"{path}: even the median quantum lost {format_percent(max(unsteady.values()))}, to a change of speed or "
            f"to noise. On {counted(len(unsteady), 'CPU')} only the loss beyond that counts, so the figures are lower "
            f"bounds. Against the best quantum it is {format_percent(lost.sum() / taken.sum())} of the time."
        )
    uneven = totals_table(list(tracks), {"span_ns": spans}) if min(spans) < max(spans) else None
    return text.recording(format, span_ns=max(spans), events=pd.concat(parts), totals=uneven, **fields)


def _columns(text: Text, columns: int, expected: str) -> tuple[NDArray[np.int64], list[str]]:
    """Return the columns of whole numbers, and the comments."""
    numbers, comments = array("q"), []
    for line in text:
        if line.startswith("#"):
            comments.append(line.lstrip("# "))
        elif len(words := line.split()) != columns:
            text.reject(expected)
        elif not text.cut():
            numbers.extend(map(text.scaled, words))
    return np.array(numbers, np.int64).reshape(-1, columns).T, comments


@register("ftq")
class Ftq(Format):
    """Fixed time quanta, from Ron Minnich's FTQ or from LLNL's, whose times and counts are a pair of files."""

    def recognises(self, file: InputFile) -> bool:
        if starts_a_line(r"# Frequency \d", file) and starts_a_line("# (?:Ticks per ns|octave|Total count)", file):
            return True
        if (rows := _first_rows(file, 1)) is not None:
            return _partner(file) is not None or "_counts.dat" in file.path.name or _is_clock(rows[:, 0])
        return (rows := _first_rows(file, 2)) is not None and _is_clock(rows[:, 0])

    def read(self, file: InputFile) -> Recording:
        text = Text(file)
        if _first_rows(file, 1) is not None:
            (times, counts), comments = self._pair(text), list[str]()
        else:
            (times, counts), comments = _columns(text, 2, "a time and a count")
        if len(times) < 2 or not counts.any():
            raise InputError(f"{file.path} holds fewer than two quanta with work in them. Record for longer.")
        if (steps := np.diff(times)).min() < 0 or not np.median(steps):
            raise InputError(f"{file.path}: its times do not rise, at row {steps.argmin() + 2}. Give one thread's run.")
        header = "\n".join(comments)
        if (frequency := re.search(r"^Frequency (\d+\.?\d*)", header, re.MULTILINE)) and float(frequency[1]):
            quantum, taken = 1e9 / float(frequency[1]), steps.astype(float)
        else:
            tick = float(file.tick_ns("LLNL's FTQ counts ticks"))
            quantum, taken = tick * 2 ** round(np.log2(np.median(steps))), steps * tick
        # After a stall one tool skips quanta and the other hurries through them, so the real lengths are used.
        taken = np.append(taken, quantum)
        lost = np.maximum(taken - quantum * counts / counts.max(), 0)
        # On Linux the core is always written as -1, and thread N is pinned to core N.
        core = re.search(r"^thread (\d{1,5}), core (?:(\d{1,5})|-1)$", header, re.MULTILINE)
        uname = re.search(r"^Linux\n(.+)\n(.+)", header, re.MULTILINE)
        details = {"quantum_ns": round(quantum), "best_count": int(counts.max()), "total_count": int(counts.sum())}
        return _recording(
            text,
            "ftq",
            {int(core[2] or core[1]) if core else 0: (taken, lost)},
            host=uname[1] if uname else None,
            details=details | ({"kernel": uname[2]} if uname else {}),
        )

    def _pair(self, text: Text) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        file, partner = text.file, _partner(text.file)
        if partner is None:
            raise InputError(
                f"{file.path} is one half of a run of FTQ. Put NAME_times.dat and NAME_counts.dat side by side."
            )
        other = Text(replace(file, path=partner))
        own, theirs = (_columns(each, 1, "one whole number")[0][0] for each in (text, other))
        text.lost += other.lost
        text.lost["quanta in only one of its two files"] = abs(len(own) - len(theirs))
        own, theirs = own[: len(theirs)], theirs[: len(own)]
        return (own, theirs) if "_times.dat" in file.path.name else (theirs, own)


@register("fwq")
class Fwq(Format):
    """Fixed work quanta, from fwq, fwq-th or fwq-mpi. Noise is a sample minus its worker's shortest."""

    fallback: ClassVar[bool] = True

    def recognises(self, file: InputFile) -> bool:
        return starts_a_line(_SPEED.pattern, file) or _first_rows(file, 1) is not None

    def read(self, file: InputFile) -> Recording:
        text, worker = Text(file), 0
        ticks_ns: dict[int, float] = {}
        places: dict[int, str] = {}
        samples: dict[int, array[int]] = {}
        for line in text:
            if line.isdigit():
                if not text.cut():
                    samples.setdefault(worker, array("q")).append(text.scaled(line))
            elif (speed := _SPEED.fullmatch(line)) and float(speed[2]):
                ticks_ns[int(speed[1])] = 1 / float(speed[2])
            elif heading := _WORKER.fullmatch(line):
                if (worker := int(heading[1])) in samples:  # with -s, a heading is also printed at the start
                    raise text.error("begins a second run. Put each in a file of its own.")
                places[worker] = heading[2]
            elif samples and not line.startswith("#"):
                text.reject("a sample of FWQ")
        if not samples:
            raise InputError(f"{file.path} holds no samples of FWQ. Let it finish.")
        text.lost["workers without samples"] = len(ticks_ns.keys() - samples.keys())
        own_cpus = [places.get(worker, "") for worker in samples]
        pinned = all(map(str.isdecimal, own_cpus)) and len(set(own_cpus)) == len(own_cpus)
        if places and not pinned:
            text.notes.append(f"{file.path}: its workers had no CPU each of their own, so they are listed by number.")
        tracks = {}
        for worker, ticks in samples.items():
            why = "a bare column of numbers is read as FWQ's ticks (for lengths of detours, add the header duration_us)"
            taken = np.array(ticks) * (ticks_ns.get(worker) or float(file.tick_ns(why)))
            tracks[int(places[worker]) if pinned else worker] = taken, taken - taken.min()
        every = np.concatenate(list(samples.values()))
        return _recording(
            text, "fwq", tracks, details={"best_ticks": int(every.min()), "total_ticks": int(every.sum())}
        )
