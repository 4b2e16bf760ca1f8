import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from jitterlab.analysis.attribution import split_by_cause

_SPANS = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 8), st.sampled_from("abc")), max_size=12)


def _laid_out(spans):
    gaps, lengths = (np.array([span[part] for span in spans], np.int64) for part in (0, 1))
    sources = [span[2] for span in spans]
    return pd.DataFrame({"start_ns": np.cumsum(gaps + lengths) - lengths, "duration_ns": lengths, "source": sources})


def _by_nanosecond(table, labels):
    rows = zip(table["start_ns"], table["duration_ns"], labels, strict=True)
    return {time: label for start, length, label in rows for time in range(start, start + length)}


@given(_SPANS, _SPANS)
def test_each_nanosecond_of_a_detour_goes_to_what_ran_then_or_to_unattributed(detours, activity):
    detours, activity = _laid_out(detours), _laid_out(activity)
    ran = _by_nanosecond(activity, activity["source"])
    stolen = _by_nanosecond(detours, detours.index)
    pieces = split_by_cause(detours, activity)
    found = _by_nanosecond(pieces, zip(pieces["detour"], pieces["source"], strict=True))
    assert found == {time: (detour, ran.get(time, "unattributed")) for time, detour in stolen.items()}
    assert pieces["duration_ns"].sum() == detours["duration_ns"].sum()
