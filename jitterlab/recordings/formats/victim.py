"""Turn a kernel trace's activity into the time stolen from one task."""

from dataclasses import replace

import numpy as np

from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.recordings.recording import Recording


def stolen_from(recording: Recording, victim: str | int) -> Recording:
    """Return all else that ran on the CPUs that a task used. For "idle", that is everything on every CPU."""
    events = recording.events
    if recording.quantity != "activity" or events is None or "source" not in events or not recording.timed:
        raise InputError(f"{recording.name} is not a kernel trace with tasks in it. Leave --victim out.")
    own = events["source"] == str(victim)
    if not own.any() and str(victim).isdecimal() and "pid" in events:
        own = events["pid"].eq(int(victim)).fillna(False).astype(bool)
    if not own.any() and victim != "idle":
        hint = suggest(victim, [*recording.sources, "idle"], "names")
        raise InputError(f"{shown(victim)} never ran in {recording.name}. {hint}")
    cpus = tuple(events["cpu"][own].unique().tolist()) or recording.cpus
    others = events[~own & events["cpu"].isin(cpus) & (events["duration_ns"] > 0)]
    previous_end = (others["start_ns"] + others["duration_ns"]).groupby(others["cpu"]).shift(fill_value=-1)
    leads = others["start_ns"] > previous_end
    others = others.assign(detour=leads.astype(np.int64).groupby(others["cpu"]).cumsum() - 1)
    note = (
        f"Stolen time here is all else that ran on the CPUs of {shown(victim)}, as if it had wanted them "
        "throughout. It lacks what a kernel cannot see: firmware, a hypervisor, and the cost of entering a handler."
    )
    totals = None if recording.totals is None else recording.totals[recording.totals["cpu"].isin(cpus)]
    return replace(
        recording, quantity="stolen", cpus=cpus, events=others, totals=totals, notes=(*recording.notes, note)
    )
