"""What was found behind the claims that do not hold, and what limits some that do."""

from jitterlab.studies.claims import Claim

# By the start of a claim's text. The first that fits is taken.
_WHEN_FAILING: dict[str, str] = {}
_ALWAYS: dict[str, str] = {}


def explained(claim: Claim) -> Claim:
    """Return a claim with the reason that is known for it."""
    reasons = _ALWAYS | ({} if claim.holds else _WHEN_FAILING)
    reason = next((text for start, text in reasons.items() if claim.claim.startswith(start)), "")
    return claim._replace(note=f"{claim.note} {reason}".strip())
