"""Why claims do not hold, as found in the full study."""

from jitterlab.studies.claims import Claim

_ANY_MOVE = (
    "Most of the gain is mcf-like's, in any mapping that keeps it from the streams. With the stated classes, every "
    "policy finds one."
)
_FFT = (
    "fft holds the most cache and misses just under the threshold, so the hybrid shelters it and runs it at the same "
    "time as stream. By misses the two share a core, and take turns at the memory bandwidth."
)
_BY_START = {
    "8: mean IPC gain of mcf": "It hangs on how strong a poison lucas is, and on the machine's cache, which the paper "
    "leaves open. If lucas-like hides 70% of its stalls, this is 100%.",
    "8: largest change": "gcc-like has the largest working set of its class, and loses it beside the streams. In "
    "512 KiB it changes by 2%.",
    "11:": "The order by misses settles after a few decisions. If the lost Figure 10 deals the cores to the caches in "
    "turn, and not back and forth, they change at 71% of the decisions.",
    "15: gain by": _ANY_MOVE,
    "15, real": _FFT,
    "4.3, real": _FFT,
}
_OTHERWISE = "It holds in the full study with seed 1, so it depends on the runs that were made."


def explained(claim: Claim) -> Claim:
    """Return a claim with its reason, if it does not hold."""
    if claim.holds:
        return claim
    reason = next((text for start, text in _BY_START.items() if claim.claim.startswith(start)), _OTHERWISE)
    return claim._replace(note=f"{claim.note} {reason}".strip())
