"""What was found behind the claims that do not hold, and what limits some that do.

The ablations are those of examples/benchmarks/jitter_unit_ablations.py, on six of the programs.
"""

from jitterlab.studies.claims import Claim

_TOO_LITTLE_JITTER = "The published jitter of ferret, raytrace and fluidanimate is too little to cause their slowdowns."
_RATES = "At the published rate most programs would slow down far more than published, so the fit stops below it."
_OWN_DELAYS = "A unit makes up only its own thread's delays, and not those that the thread waited for."
_DVFS = f"{_OWN_DELAYS} Passing those on takes ocean and the two waters from 27% to 16.5%."
_CHANCE = "It changes a slowdown by less than the runs differ"

# By the start of a claim's text. The first that fits is taken.
_WHEN_FAILING = {
    "baseline: Parsec": _TOO_LITTLE_JITTER,
    "baseline: programs with slowdown": _TOO_LITTLE_JITTER,
    "baseline: programs with rate": _RATES,
    "baseline: programs with mean": "A program that meets few events, or none, has a mean that is mostly chance.",
    "Table 8, simulated": _RATES,
    "DVFS": _DVFS,
    "both": _DVFS,
    "OS cache: programs": "Linux's futex calls and scheduler fit in the OS cache, which also lends lines to programs.",
    "OS cache: part removed": "The kernel's instructions remain. Even one of 1 MiB removes only a third for ocean.",
    "spread": "The runs are short, so single long delays show. None of the controllers that were tried removes that.",
    "power": f"{_OWN_DELAYS} Passing those on takes the largest from 26% to 44%, and three of six programs over 20%.",
    "reactivity": f"{_CHANCE}. With free transitions and no feedback, 1 is nowhere worse than 2.",
    "pinning": f"{_CHANCE}, since the handlers work in 45 KiB. With 128 KiB, five of six programs lose.",
}
_ALWAYS = {"DVFS: Parsec": "Parsec's baseline is 2.4 points below the published one."}


def explained(claim: Claim) -> Claim:
    """Return a claim with the reason that is known for it."""
    reasons = _ALWAYS if claim.holds else _WHEN_FAILING
    reason = next((text for start, text in reasons.items() if claim.claim.startswith(start)), "")
    return claim._replace(note=f"{claim.note} {reason}".strip())
