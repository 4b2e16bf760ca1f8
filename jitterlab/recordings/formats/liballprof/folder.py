"""Find the traces of a run in a folder, and make one recording of them."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import pandas as pd

from jitterlab.base import files
from jitterlab.base.errors import InputError
from jitterlab.base.kinds import register
from jitterlab.base.limits import require_memory
from jitterlab.base.progress import progress
from jitterlab.base.units import counted, format_time
from jitterlab.recordings.formats.format import Format, InputFile
from jitterlab.recordings.formats.liballprof import messages
from jitterlab.recordings.formats.liballprof.communicators import Communicators, Members
from jitterlab.recordings.formats.liballprof.lines import Trace, is_trace, read_trace
from jitterlab.recordings.formats.liballprof.operations import Deed, Interpreter, no_process
from jitterlab.recordings.formats.liballprof.requests import Requests, request_size
from jitterlab.recordings.formats.liballprof.rows import COLUMNS, rows_of
from jitterlab.recordings.mpi_table import COLLECTIVES
from jitterlab.recordings.recording import Recording

_NAME = re.compile(r"(|[^.].*?)([0-9]{1,9})(?:-of-[0-9]+)?((?:\.[A-Za-z][A-Za-z0-9]*)*)")
_USUAL_NAME = "pmpi-trace-rank-"
_BYTES_A_BYTE = 16


@register("liballprof")
class Liballprof(Format):
    """One rank's file, which is told only so that the error can name its folder."""

    def recognises(self, file: InputFile) -> bool:
        return is_trace(file.start)

    def read(self, file: InputFile) -> Recording:
        raise InputError(
            f"{file.path} is one rank's file, and liballprof's traces are read together. Give the folder that has "
            f"those of all ranks: {file.path.parent}"
        )


def traces_in(folder: files.PathLike) -> list[tuple[int, Path]]:
    """Return the rank and the file of each trace in a folder, which for a folder of anything else is none."""
    if not os.path.isdir(folder):
        return []
    runs = defaultdict(list)
    for path in sorted(Path(folder).iterdir()):
        if (name := _NAME.fullmatch(path.name)) and path.is_file():
            runs[name[1], name[3]].append((int(name[2]), path))
    found: dict[str, list[tuple[int, Path]]] = defaultdict(list)
    for (prefix, _), run in runs.items():
        if _are_traces([path for _, path in run]):
            found[prefix] += run
    if len(found) > 1:
        first, second, *_ = (run[0][1].name for run in found.values())
        raise InputError(f"{folder} has the traces of several runs, as {first} and {second}. Give each run a folder.")
    return sorted(next(iter(found.values()), []))


def _are_traces(paths: list[Path]) -> bool:
    """Look into one of the files whose names differ only in a number. A kill leaves traces empty."""
    if (filled := next((path for path in paths if path.stat().st_size), None)) is None:
        return paths[0].name.startswith(_USUAL_NAME)
    with suppress(InputError):
        return is_trace(files.decode(files.read_start(filled, 4096)))
    return filled.name.startswith(_USUAL_NAME)


def read_folder(folder: files.PathLike, found: list[tuple[int, Path]]) -> Recording:
    """Return the program that these traces show. Its notes name what had to be inferred."""
    traces = _read_traces(folder, found)
    doubts: Counter[str] = Counter()
    communicators = Communicators(traces)
    interpreter, size = Interpreter(communicators.members, no_process(traces)), request_size(traces)
    deeds = [interpreter.deeds(trace) for trace in traces]
    for trace, own in zip(traces, deeds, strict=True):
        Requests(trace, own, size, doubts)
    cut = sum(not trace.is_whole for trace in traces)
    _require_same_collectives(traces, deeds, communicators.members)
    messages.match(traces, deeds, doubts)
    tables = [
        pd.DataFrame(rows_of(own, trace.began, doubts), columns=COLUMNS).assign(rank=rank)
        for rank, (trace, own) in enumerate(zip(traces, _up_to_last_meeting(deeds) if cut else deeds, strict=True))
    ]
    details: dict[str, object] = {"communicators": list(map(list, communicators.members))}
    if all(hosts := [trace.host for trace in traces]):
        details["nodes"] = pd.factorize(pd.Series(hosts))[0].tolist()
    content = hashlib.sha256("".join(files.digest(trace.path) for trace in traces).encode())
    return Recording(
        quantity="program",
        format="liballprof",
        mpi=pd.concat(tables, ignore_index=True),
        host=traces[0].host,
        details=details,
        lost={"traces cut short": cut} if cut else {},
        notes=tuple(_notes(folder, doubts, communicators.inferred, interpreter.sizeless)),
        path=str(folder),
        file_digest=content.hexdigest(),
    )


def _read_traces(folder: files.PathLike, found: list[tuple[int, Path]]) -> list[Trace]:
    for expected, (rank, path) in enumerate(found):
        if rank < expected:
            raise InputError(f"{path} and {found[expected - 1][1].name} are both traces of rank {rank}. Keep one.")
        if rank > expected:
            raise _missing(folder, expected)
    stored = sum(path.stat().st_size for _, path in found)
    require_memory(_BYTES_A_BYTE * stored, f"Reading {folder}", "Trace a shorter run, or fewer ranks.")
    traces = []
    with progress("Reading", len(found)) as advance:
        for rank, path in found:
            traces.append(trace := read_trace(path))
            if not trace.calls:
                raise InputError(
                    f"{path} has no calls. liballprof writes them as the program ends, so trace a run that reaches "
                    "MPI_Finalize, or record with jitterlab record mpi, which keeps what came before a kill."
                )
            if trace.world and trace.world.size > len(found):
                raise _missing(folder, len(found))
            advance(rank + 1)
    for rank, trace in enumerate(traces):
        if trace.world and (trace.world.rank, trace.world.size) != (rank, len(traces)):
            raise InputError(
                f"{trace.path} is the trace of rank {trace.world.rank} of {trace.world.size:,}, and by the names in "
                f"its folder of rank {rank} of {len(traces):,}. Keep the files of one run there, under their own names."
            )
    return traces


def _missing(folder: files.PathLike, rank: int) -> InputError:
    return InputError(f"{folder} has no trace of rank {rank}. Each node writes its own ranks' files: gather them all.")


def _require_same_collectives(traces: list[Trace], deeds: list[list[Deed]], members: list[Members]) -> None:
    made: list[dict[int, list[tuple[str, int, int]]]] = [defaultdict(list) for _ in members]
    for rank, own in enumerate(deeds):
        for deed in own:
            for each in deed.operations:
                if each.op in COLLECTIVES:
                    made[each.comm][rank].append((each.op, each.peer, deed.call.line))
    for ranks, by_rank in zip(members, made, strict=True):
        most = max(ranks, key=lambda rank: len(by_rank[rank]))
        for rank in ranks:
            for turn, (*expected, line) in enumerate(by_rank[most]):
                is_past_end = turn >= len(by_rank[rank])
                if traces[rank].is_whole if is_past_end else list(by_rank[rank][turn][:2]) != expected:
                    raise traces[most].error(
                        line,
                        f"{traces[rank].path.name} lacks this collective. Check that all traces are of one run. If "
                        "they are, they do not tell enough: record the program with jitterlab record mpi.",
                    )


def _up_to_last_meeting(deeds: list[list[Deed]]) -> list[list[Deed]]:
    """End all ranks with the last collective that all have, if there is one: the others' traces may run far longer."""
    meetings = [
        [at for at, deed in enumerate(own) if any(op.op in COLLECTIVES and not op.comm for op in deed.operations)]
        for own in deeds
    ]
    shared = min(map(len, meetings))
    cut = [own[: found[shared - 1] + 1] for own, found in zip(deeds, meetings, strict=True)] if shared else deeds
    return cut if 2 * min(map(len, cut)) >= min(map(len, deeds)) else deeds  # not if they meet only in set-up


def _notes(folder: files.PathLike, doubts: Counter[str], inferred: int, sizeless: Counter[str]) -> list[str]:
    notes = {
        f"liballprof logs wall time, so the work in {folder} includes the noise of the host that traced it, and any "
        "time for which ranks shared a CPU. jitterlab record mpi records each rank's own CPU time.": True,
        f"liballprof does not log whose message a wildcard took. {counted(doubts['wildcards'], 'receive')} got the "
        "first message to be sent that no other receive needed.": doubts["wildcards"],
        f"liballprof does not log the members of communicators. Those of {inferred:,} follow from the ranks' places "
        "in them, their messages, and the order in which the ranks began to use them.": inferred,
        "Communicators with the same members count as one, and some carry messages with the same source and tag, "
        "which are matched in the order in which they were sent.": doubts["alike"],
        f"liballprof does not log which request a wait or test for any or some ended. {doubts['any']:,} are taken to "
        "end at the last such call that could have, so ranks may wait less than they did.": doubts["any"],
        f"The program copied {counted(doubts['copied'], 'request')} to other variables, which liballprof cannot "
        "follow. They are taken to end in the order in which they began.": doubts["copied"],
        f"No call is seen to end {counted(doubts['endless'], 'request')}, so no rank waits there. If the tracer was "
        "built without MPI_Test, as LLAMP's is, the time spent polling counts as work.": doubts["endless"],
        f"{counted(doubts['idle'], 'call')} of MPI_Wait ended no request that the traces show. If the tracer lacks the "
        "function that began one, as LogGOPSim's lacks MPI_Iallreduce, no rank is held up there.": doubts["idle"],
        f"{format_time(doubts['polling_ns'], 3)} between polls that found nothing counts as waiting and not as work, "
        "over all ranks.": doubts["polling_ns"],
        f"The traces lack the sizes of {', '.join(sizeless)}, which count as 0 bytes.": sizeless,
        f"{counted(doubts['overlaps'], 'call')} began before the one before had ended, as when the clock is set or "
        "threads call MPI. The work before each counts as 0.": doubts["overlaps"],
    }
    return [note for note, applies in notes.items() if applies]
