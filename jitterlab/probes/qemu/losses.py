"""Say what a recording of instructions lacks, or why there is none."""

import signal

from jitterlab.base.errors import InputError, JitterlabError, shown
from jitterlab.base.units import counted, format_percent
from jitterlab.probes.qemu.region import Region
from jitterlab.probes.qemu.session import Outcome, Session
from jitterlab.probes.qemu.transport import AT_MARKER, OUT_OF_ROOM

_MOSTLY_SPINNING = 0.99
_NO_AVX_512 = "QEMU runs AVX2 but not AVX-512: if it was built with -march=native, use -march=x86-64-v3."


class NotStartedError(JitterlabError):
    """None of the program ran."""


def require_instructions(name: str, region: Region, outcome: Outcome) -> None:
    """Explain a run of which nothing was recorded."""
    facts, status = outcome.facts, f"exit status {outcome.status}"
    if outcome.collector.counts:
        return
    if outcome.collector.shortage:
        raise JitterlabError(
            f"The recording could not be written: the {outcome.collector.shortage} is full. Free some space."
        )
    if not facts["opened"]:
        raise NotStartedError(f"QEMU could not start {name} with the plugin ({status}). Its own message says why.")
    skipped = region.budgets[0] - facts["to_skip"]
    end = f" {' '.join(_on_the_end(name, outcome))}".rstrip()
    if skipped > 0:
        raise InputError(f"skip: {name} ran only {counted(skipped, 'instruction')}. Skip fewer.{end}")
    if region.begin:
        raise InputError(
            f"begin: {name} never entered {shown(region.begin)} ({status}). Name a function of the program's own file "
            f"as `nm` shows it, and one that is not inlined or stripped.{end}"
        )
    raise InputError(f"markers: {name} passed no marker that begins a region ({status}). Leave the option out.{end}")


def notes(ready: Session, outcome: Outcome, threads: int) -> list[str]:
    """Return what a user of the recording must know."""
    guest, region, facts, found = ready.guest, ready.region, outcome.facts, []
    name = guest.name
    if ready.with_calls and not facts["announces"] and (guest.is_static or threads > 1):
        why = "is statically linked" if guest.is_static else "did not load the recorder's library"
        found.append(
            f"{name} {why}, so its synchronisation is seen only where a thread slept at a futex or spun. The recording "
            "has all its instructions, but lacks the locks that were free, which a replay cannot contend anew."
            + " For C or C++, link it without -static."
            * guest.is_static
        )
    if facts["forks"]:
        found.append(
            f"{name} forked {counted(facts['forks'], 'time')}. The recording has only the parent: it lacks the work of "
            "the other processes, and the waits for them. To record one, name it itself."
        )
    if ready.with_calls and facts["markers"] and not region.markers:
        found.append(f"{name} has markers, which were passed over. Give --markers to record only what is between them.")
    if (spun := facts["spun"] / (facts["spun"] + outcome.collector.counts.total())) > _MOSTLY_SPINNING:
        found.append(
            f"{format_percent(spun)} of the instructions were left out as spinning. That is right if {name} waits in "
            "loops. It is not if its work is to count in a loop that has pause or sched_yield."
        )
    if region.end and not facts["ending"]:
        found.append(f"{name} never entered {shown(region.end)}, so the recording goes on to the program's end.")
    return found + _on_the_end(name, outcome)


def _on_the_end(name: str, outcome: Outcome) -> list[str]:
    facts = outcome.facts
    if outcome.collector.shortage == "disk":
        return ["The disk filled, so the recording ends early. Free some space, or choose a region with --limit."]
    if outcome.collector.shortage == "memory":
        return ["The calls filled the memory, so the recording ends early. Choose a region with --skip and --limit."]
    if facts["ending"] == OUT_OF_ROOM:
        return [f"{name} has more threads or code than the recorder has room for, so the recording ends early."]
    if facts["ending"] == AT_MARKER or outcome.reached_limit:
        return []
    if facts["execs"]:
        return [
            f"The recording ends early: {name} became another program by exec, which ran without QEMU. Name that "
            "program itself, without a wrapper."
        ]
    if outcome.signal is None:
        return []
    note = (
        f"The recording ends early: {name} was killed by signal {outcome.signal} ({signal.strsignal(outcome.signal)})."
    )
    return [f"{note} {_NO_AVX_512}" if outcome.signal == signal.SIGILL else note]
