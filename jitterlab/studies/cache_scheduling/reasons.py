"""Why claims do not hold, as found in the full study."""

from jitterlab.studies.claims import Claim

_BY_START: dict[str, str] = {}
_OTHERWISE = "It holds in the full study with seed 1, so it depends on the runs that were made."


def explained(claim: Claim) -> Claim:
    """Return a claim with its reason, if it does not hold."""
    if claim.holds:
        return claim
    reason = next((text for start, text in _BY_START.items() if claim.claim.startswith(start)), _OTHERWISE)
    return claim._replace(note=f"{claim.note} {reason}".strip())
