"""Why a claim does not hold. These came after the runs and change no claim. One that quotes no run is only likely."""

import re
from collections.abc import Sequence

from jitterlab.base.units import format_percent
from jitterlab.studies.claims import Claim
from jitterlab.studies.schedtask import published, runs
from jitterlab.studies.schedtask.figures import Figures
from jitterlab.studies.schedtask.scenarios import BASELINE


def _points(change: float) -> str:
    return f"{100 * change:+z.1f} points"


def _data(figures: Figures, technique: str, without: Sequence[str] = ()) -> str:
    programs = [program for program in figures.varied if program not in without]
    usual, hidden = (figures.mean("gain", technique, each, programs) for each in (runs.USUAL, runs.NO_DATA_STALLS))
    which = "all programs" if len(programs) == len(published.PROGRAMS) else ", ".join(programs)
    return (
        f"A thread that moves leaves its data behind. In the shorter runs of {which}, {technique} gains "
        f"{format_percent(usual)}, and with data stalls hidden {format_percent(hidden)}."
    )


def _reasons(figures: Figures) -> dict[str, str]:
    """Return the reasons by a pattern of the claim's words. The first that matches counts."""
    sizes = (figures.across("icache_hit_change", "schedtask", name) for name in runs.ICACHES.values())
    similar, busiest = (figures.across("icache_hit", runs.STEALING[rule]) for rule in ("similar", "busiest"))
    none, same = (figures.across("idle_share", runs.STEALING[rule]) for rule in ("none", "same"))
    wasted = format_percent(figures.mean("scheduling_share", "flexsc", programs=published.SINGLE_THREADED))
    offload = format_percent(figures.mean("gain", "selective-offload"))
    icache, dcache = (_points(figures.mean(f"{cache}cache_hit_change", "slicc")) for cache in "id")
    itlb = format_percent(1 - figures.mean("itlb_hit", BASELINE))
    return {
        "best thresholds": (
            f"With the best of {len(runs.THRESHOLDS)} pairs of thresholds for each program, SLICC gains "
            f"{format_percent(figures.best_slicc())}. {_data(figures, 'schedtask')}"
        ),
        "gain of slicc|over slicc": (
            "The stand-ins have no long path of code that every thread follows, which SLICC is made for. Its moves "
            f"change i-cache hits by {icache} and d-cache hits by {dcache}. See the table slicc_thresholds."
        ),
        "7: gain of flexsc(, single|$)": (
            f"At its fitted cost, Linux's scheduler takes {wasted} of the single-threaded programs' time, and a loss "
            "of 98% would need nearly all."
        ),
        "gain of flexsc, multi": _data(figures, "flexsc", without=published.SINGLE_THREADED),
        "gain of flexsc": _data(figures, "flexsc"),
        "gain of disaggregate-os": _data(figures, "disaggregate-os"),
        "gain of selective-offload": "Likely: the assumed data. Its two cores a thread have twice the private caches.",
        "rank of|is first": (
            f"In Figure 7 SelectiveOffload, on twice the cores, gains {offload}. {_data(figures, 'schedtask')}"
        ),
        "gain of schedtask|raises d-cache": _data(figures, "schedtask"),
        "idle share of (disaggregate-os|slicc)": "Likely: ours sends a thread to the least loaded core that will do.",
        "idle share of schedtask": "Likely: ours steals any work before it idles, and the devices answer quickly.",
        "iTLB": f"The stand-ins' code has few pages: under Linux only {itlb} of their fetches miss the iTLB.",
        "dTLB": "Likely: a thread's own pages miss wherever it moves.",
        "serve an interrupt": "Likely: its handler stays warm on the same few cores.",
        "fairness": "Likely: the runs are short beside the queues of the programs with most threads.",
        "none [<>] same": f"Stealing only the same work changes the idle share by just {_points(same - none)}.",
        "without stealing": "Likely: cores are given out after one cold epoch, and the gate keeps them so.",
        "busiest|heatmap|tau": (
            f"What is stolen hardly matters: with similar work, i-cache hits are {_points(similar - busiest)} from "
            "those with the busiest core's."
        ),
        "i-cache:": f"From 16 to 64 KiB, SchedTask changes i-cache hits by {', '.join(map(_points, sizes))}.",
        "hierarchy:": "Likely: a slower second level raises the cost of moved data too.",
        "cores:": "Likely: moved data costs much the same on any number of cores.",
        "prefetcher:": "Likely: the stand-ins call from one region into another at random, which cannot be learnt.",
    }


def explained(claims: Sequence[Claim], figures: Figures) -> list[Claim]:
    """Return the claims, with a note on each predicted one that does not hold."""
    reasons = _reasons(figures)

    def reason(claim: Claim) -> str:
        return next((text for words, text in reasons.items() if re.search(words, claim.claim)), "No reason was found.")

    return [each if each.holds or each.basis != "predicted" else each._replace(note=reason(each)) for each in claims]
