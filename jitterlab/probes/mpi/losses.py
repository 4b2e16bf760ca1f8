"""Say what a recording of an MPI job lacks, and where its work is not to be trusted."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator

import pandas as pd

from jitterlab.base.units import counted, format_percent, format_time
from jitterlab.probes.mpi.log import Log

_NOTABLE_SHARE = 0.2
_NOTABLE_NS = 20 * 10**6
_MOST_LISTED = 5


def of(logs: list[Log], other_jobs: list[list[Log]], table: pd.DataFrame) -> tuple[list[str], dict[str, int]]:
    """Return the notes, and the counts of what is lost."""
    missing = sorted(set(range(logs[0].header["size"])) - {int(log.header["rank"]) for log in logs})
    stopped = [log for log in logs if log.header["error"]]
    unfinished = [log for log in logs if not log.header["finalized"] and not log.header["error"]]
    notes = []
    if missing:
        notes.append(
            f"There is no log of {_ranks(missing)}, out of {logs[0].header['size']:,}, so the job cannot be replayed. "
            "Unless it ended as it began, check that the output's folder has room and that every node shares it, and "
            "that the launcher passes LD_PRELOAD and JITTERLAB_MPI_LOGS on to other nodes."
        )
    if stopped:
        notes.append(
            f"The log of {_ranks_of(stopped)} ends early ({os.strerror(stopped[0].header['error'])}), and the program "
            "may have run on unrecorded. Record a shorter run, or where there is more room."
        )
    if unfinished:
        aborted = table.loc[table["call"] == "MPI_Abort", "rank"].tolist()
        cause = f"MPI_Abort was called by {_ranks(aborted)}" if aborted else "the job crashed, was killed or left early"
        notes.append(
            f"MPI_Finalize was not completed by {_ranks_of(unfinished)}: {cause}. The recording has every call that "
            "had returned."
        )
    if other_jobs:
        notes.append(
            f"The command ran {len(other_jobs) + 1} MPI jobs. The recording has only the largest, "
            f"{logs[0].text('program')} on {counted(int(logs[0].header['size']), 'rank')}."
        )
    lost = {
        "ranks without a log": len(missing),
        "ranks without an end": len(stopped) + len(unfinished),
        "calls that never returned": sum(int(log.header["open_calls"]) for log in unfinished),
        "other jobs": len(other_jobs),
    }
    return [*notes, *_on_work(logs, table)], {what: count for what, count in lost.items() if count}


def _on_work(logs: list[Log], table: pd.DataFrame) -> Iterator[str]:
    work = table.groupby("rank")["work_ns"].sum()

    def notable(field: str, among: Iterable[Log]) -> tuple[str, str]:
        own = ((log, work.get(log.header["rank"], 0)) for log in among)
        found = [(log, ns) for log, ns in own if log.header[field] > max(_NOTABLE_NS, _NOTABLE_SHARE * ns)]
        if not found:
            return "", ""
        extra, recorded = sum(int(log.header[field]) for log, _ in found), sum(int(ns) for _, ns in found)
        share = f", {format_percent(extra / recorded)} of their work" if extra < 10 * recorded else ""
        return _ranks_of(log for log, _ in found), f"{format_time(extra)} in all{share}"

    if threaded := [log for log in logs if log.header["threads"] > 1]:
        yield (
            f"Several threads call MPI in {_ranks_of(threaded)}. Their calls and their work are recorded as one "
            "sequence, in the order in which the calls returned, so what they did at once is replayed in turn."
        )
    ranks, amount = notable("other_threads_cpu", (log for log in logs if log.header["threads"] == 1))
    if ranks:
        yield (
            f"Other threads are busy in {ranks} ({amount}), as under OpenMP. Only the calling thread's work is "
            "recorded, so noise that delays the others is left out. Record with one thread a rank if you can."
        )
    ranks, amount = notable("absent", _with_cpus_enough(logs))
    if ranks:
        yield (
            f"Outside MPI, time was spent off the CPU by {ranks} ({amount}): asleep, waiting for files or a device, "
            "or behind other processes. That time is not in the recorded work."
        )
    ranks, amount = notable("between_polls", logs)
    if ranks:
        yield (
            f"In {ranks}, the gaps of under 2 µs between polls that found nothing ({amount}) count as waiting. If the "
            "program computes in such small pieces, its work is understated by that much."
        )


def _with_cpus_enough(logs: list[Log]) -> Iterator[Log]:
    hosts = defaultdict(list)
    for log in logs:
        hosts[log.text("host")].append(log)
    for own in hosts.values():
        if sum(log.header["threads"] for log in own) <= len(set().union(*(log.cpus for log in own))):
            yield from own


def _ranks_of(logs: Iterable[Log]) -> str:
    return _ranks([int(log.header["rank"]) for log in logs])


def _ranks(ranks: list[int]) -> str:
    more = f" and {len(ranks) - _MOST_LISTED:,} more" if len(ranks) > _MOST_LISTED else ""
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks[:_MOST_LISTED]))}{more}"
