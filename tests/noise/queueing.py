"""Invented detours that would overlap, made to wait for one another as real ones do."""

import numpy as np


def queued(events):
    """Return the events in order, each begun only once the one before it on its CPU has ended."""
    events = events.round().astype({"start_ns": np.int64, "duration_ns": np.int64})
    events = events.sort_values("start_ns", kind="stable", ignore_index=True)
    cpus = events.get("cpu", np.zeros(len(events)))
    earlier = events["duration_ns"].groupby(cpus).cumsum() - events["duration_ns"]
    return events.assign(start_ns=earlier + (events["start_ns"] - earlier).groupby(cpus).cummax())
