"""Why claims do not hold, as examples/benchmarks/linux_doe_ablations.py finds."""

from jitterlab.studies.claims import Claim

_BY_START = {
    "1: share": "The timer's cost is fitted to two rounded means, and over their rounding its share is 93% to 98%.",
    "2: effect": "Programs that both reread the whole L3 cost each other about 20%, and the published shares imply "
    "0.35%. Rereading a third of it, or hiding 90% of each stall, still leaves 5% to 6%.",
}


def explained(claim: Claim) -> Claim:
    """Return a claim with its reason, if it does not hold."""
    reason = next((text for start, text in _BY_START.items() if claim.claim.startswith(start)), "")
    return claim if claim.holds else claim._replace(note=f"{claim.note} {reason}".strip())
