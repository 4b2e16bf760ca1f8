"""The result of inspecting a message-passing program."""

from jitterlab.analysis.mpi.totals import totals
from jitterlab.base.units import counted
from jitterlab.display.result import Layout, Result
from jitterlab.recordings.recording import Recording, digests


def report(recording: Recording) -> Result:
    """Return what each rank and each function did."""
    assert recording.mpi is not None
    ranks, calls = totals(recording.mpi, recording.ranks)
    summary = {"format": recording.format, "quantity": "program", "ranks": recording.ranks}
    summary |= {name: ranks[name].sum() for name in ("messages", "message_bytes")}
    summary |= {"calls": calls["count"].sum(), "lost": sum(recording.lost.values())}
    summary |= {"exit_status": recording.details.get("exit_status")}
    headline = f"{counted(recording.ranks, 'rank')} sent {counted(ranks['messages'].sum(), 'message')}."
    provenance = {"inputs": digests([recording]), "host": recording.host}
    return Result(
        summary, {"ranks": ranks, "calls": calls}, recording.warnings, provenance, headline, Layout("program")
    )
