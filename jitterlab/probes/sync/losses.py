"""Say what a recording of a program lacks."""

import signal

import pandas as pd

from jitterlab.base.units import counted, format_percent, format_time
from jitterlab.probes.child import Run
from jitterlab.probes.sync.log import Process
from jitterlab.recordings.sync.calls import recorded_cpu_ns, thread_name

_NOTABLE_SHARE = 0.05
_START_UP_NS = 20 * 10**6  # the CPU time that loading and unloading a program may take


def of(
    run: Run, kept: Process, processes: list[Process], table: pd.DataFrame, uncovered_ns: int, full: bool
) -> tuple[list[str], dict[str, int]]:
    """Return the notes and the counts of what is lost. The run went on for `uncovered_ns` after the table's end."""
    others = [process for process in processes if process is not kept]
    notes = [*_on_calls(kept), *_on_processes(run, kept, others), *_on_the_end(run, kept, others, uncovered_ns, full)]
    if not notes:
        notes += _on_missing_work(run, table)
    lost = {
        "calls of other processes": sum(process.calls for process in others),
        "calls in signal handlers": kept.nested,
    }
    own = table[(table["call"] != "exit") | (table["result"] != "unfinished")]  # the rows that the threads wrote
    if full or not kept.ended:
        lost["threads without an end"] = own["thread"].nunique() - int((own["call"] == "exit").sum())
        lost["calls that never returned"] = int((own["result"] == "unfinished").sum())
    return notes + _on_unseen_waits(own, int(table["end_ns"].max())), {
        what: count for what, count in lost.items() if count
    }


def _on_calls(kept: Process) -> list[str]:
    if kept.calls:
        return []
    return [
        f"{kept.name} made no pthread calls, so the recording has no synchronisation in it. Check that it was asked "
        "to use threads, and that it does not start a static or setuid program, which cannot be seen."
    ]


def _on_processes(run: Run, kept: Process, others: list[Process]) -> list[str]:
    notes = []
    if pids := {process.pid for process in others} - {kept.pid}:
        if kept.pid == run.pid:
            notes.append(
                f"{kept.name} forked {counted(len(pids), 'time')}. The recording has only the parent: it lacks the "
                "calls and the work of its children, and a replay sleeps where the parent waited for them."
            )
        else:
            notes.append(
                f"The command forked into {len(pids) + 1} processes. The recording has only {kept.name}, which made "
                "the most use of threads, and lacks the calls and the work of the others."
            )
    if any(process.pid == kept.pid and process.number < kept.number and process.threads > 1 for process in others):
        notes.append(f"The recording begins at the exec of {kept.name}, and lacks the threads that ran before it.")
    return notes


def _on_the_end(run: Run, kept: Process, others: list[Process], uncovered_ns: int, full: bool) -> list[str]:
    rest = f"the last {format_time(max(uncovered_ns, 0), 3)} of the run"
    if full:
        return [f"The buffer filled, so the recording lacks {rest}. Give a larger --buffer, or a shorter run."]
    if kept.ended:
        return []
    later = [process for process in others if process.pid == kept.pid and process.number > kept.number]
    if later:
        how = f"replaced itself with {later[0].name} by exec"
    elif run.signal is not None and kept.pid == run.pid:
        how = f"{'crashed' if run.signal in _CRASHES else 'was killed'} with signal {_signal_name(run.signal)}"
        if run.own_cpu_ns is not None:
            return [f"{kept.name} {how}. The recording has its calls and its work until then."]
    else:
        how = "did not reach its exit: it was killed, crashed, ran another program by exec or is still running"
    return [f"{kept.name} {how}. The recording has every call until then, and lacks the work in {rest}."]


_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT, signal.SIGTRAP)


def _signal_name(number: int) -> str:
    try:
        return f"{number} ({signal.Signals(number).name})"
    except ValueError:
        return str(number)


def _on_missing_work(run: Run, table: pd.DataFrame) -> list[str]:
    recorded = recorded_cpu_ns(table)
    if run.cpu_ns - recorded < _NOTABLE_SHARE * run.cpu_ns + _START_UP_NS:
        return []
    return [
        f"The command took {format_time(run.cpu_ns, 3)} of CPU time, and the recording has {format_time(recorded, 3)}. "
        "It lacks the work of a launcher, of unseen processes, or of threads that a raw clone started."
    ]


def _on_unseen_waits(table: pd.DataFrame, span: int) -> list[str]:
    asleep = (table["off_before_ns"] - table["queued_before_ns"]).groupby(table["thread"]).sum()
    share = asleep.max() / max(span, 1)
    if share < _NOTABLE_SHARE:
        return []
    longest = int(asleep.index[int(asleep.argmax())])
    return [
        f"Outside the recorded calls, threads were blocked for {format_time(int(asleep.sum()), 3)} in all "
        f"({thread_name(longest)} for {format_percent(min(share, 1))} of the run): in I/O, on the kernel's locks, "
        "or in futex calls that bypass the C library. The recording lacks what ended those waits, so a replay keeps "
        "their lengths. Go makes such calls: for a Go program use record program, which sees them all."
    ]
