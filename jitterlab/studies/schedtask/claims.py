"""The claims of schedtask. Where the paper has only words, the figure and its tolerance are our reading of them."""

import itertools
from collections.abc import Iterable, Iterator

from jitterlab.studies.claims import Claim, SetApart, predicted
from jitterlab.studies.schedtask import published, runs
from jitterlab.studies.schedtask.figures import Figures, mean_gain
from jitterlab.studies.schedtask.scenarios import BASELINE

_GAIN = 0.05  # under half of SchedTask's published lead
_IDLE = 0.03
_OURS, _THROUGHPUT = "schedtask", "throughput_gain"


def _effect(claim: str, theirs: float, ours: float) -> Claim:
    """A difference holds within half of itself, so that no effect at all does not."""
    return predicted(claim, theirs, ours, abs(theirs) / 2)


def _share(claim: str, cases: Iterable[bool]) -> Claim:
    """Something is published as true in every case."""
    outcomes = list(cases)
    return predicted(claim, 1, sum(outcomes) / len(outcomes), 0)


def claims(figures: Figures) -> list[Claim]:
    """Return them all, in the paper's order."""
    return [
        claim for part in (_baseline, _comparison, _loads, _stealing, _heatmaps, _report) for claim in part(figures)
    ]


def _baseline(figures: Figures) -> Iterator[Claim]:
    errors = [
        abs(figures.each(f"{category}_share", BASELINE)[program] - share)
        for program, shares in published.BREAK_UP.items()
        for category, share in shares.items()
        if program in figures.programs
    ]
    yield predicted("Fig 4: mean error of the published shares", 0, sum(errors) / len(errors), 0.10)
    similarity = figures.mean("epoch_similarity", BASELINE, figures.longest)
    yield predicted("4.4: similarity of epochs", published.EPOCH_SIMILARITY, similarity, 0, relation="over")
    linux, own = (figures.mean("scheduling_share", technique) for technique in (BASELINE, _OURS))
    yield predicted("6.1: share of the time in Linux's scheduler", published.SCHEDULING_SHARE, linux, 0.01)
    yield Claim("6.1: share of the time in TMigrate", published.SCHEDULING_SHARE, own, 0.01, "calibrated")
    table_mean = mean_gain(published.LOAD_GAINS[2][_OURS].values())
    yield Claim(
        "Table 4: SchedTask's mean at 2X, from its row", published.TABLE_4_MEAN, table_mean, 0.005, "recomputed"
    )


def _comparison(figures: Figures) -> Iterator[Claim]:
    for technique, gain in reversed(published.PERFORMANCE.items()):
        if technique != "flexsc":
            yield predicted(f"Fig 7: gain of {technique}", gain, figures.mean("gain", technique), _GAIN)
    single, multi = figures.single, [name for name in figures.programs if name not in figures.single]
    ours = figures.mean("gain", "flexsc", programs=multi)
    yield predicted("Fig 7: gain of flexsc, multi-threaded", published.FLEXSC_MULTI, ours, _GAIN)
    yield _share("Fig 7: single-threaded programs that flexsc slows", figures.each("gain", "flexsc")[single] < 0)
    yield predicted("Fig 7: rank of schedtask", 1, figures.rank("gain", runs.MAIN), 0)
    lead = published.PERFORMANCE[_OURS] - published.PERFORMANCE["slicc"]
    yield _effect(
        "Fig 7: lead of schedtask over slicc", lead, figures.mean("gain", _OURS) - figures.mean("gain", "slicc")
    )
    for technique, idle in published.LOAD_IDLE[2].items():
        claim = predicted(f"Fig 8: idle share of {technique}", idle, figures.mean("idle_share", technique), _IDLE)
        if technique == "selective-offload":
            claim = claim._replace(basis="calibrated", note="A thread keeps its core in a call because of this figure.")
        if technique != "flexsc":  # which cannot idle, by its rule
            yield claim
    for cache in "id":
        changes = (figures.mean(f"{cache}cache_hit_{side}_change", _OURS) for side in ("application", "os"))
        yield _share(
            f"Fig 8: schedtask raises {cache}-cache hits of application and OS", (each > 0 for each in changes)
        )
    yield _share("6.1: schedtask raises both TLBs' hits", (figures.mean(f"{s}tlb_hit_change", _OURS) > 0 for s in "id"))
    delay = figures.mean("interrupt_delay", _OURS)
    yield predicted("6.1: change of the time to serve an interrupt", published.INTERRUPT_DELAY, delay, _GAIN)
    yield predicted("6.1: Jain's fairness of schedtask", published.FAIRNESS, figures.mean("fairness", _OURS), 0.02)


def _difference(figures: Figures, claim: str, name: str, high: int, low: int) -> Claim:
    """SchedTask gains so much more at one level of a setting than at another."""
    settings, gains = runs.SENSITIVITIES[name]
    theirs = figures.published(gains[high][_OURS]) - figures.published(gains[low][_OURS])
    ours = figures.across(_THROUGHPUT, _OURS, settings[high]) - figures.across(_THROUGHPUT, _OURS, settings[low])
    return _effect(claim, theirs, ours)


def _loads(figures: Figures) -> Iterator[Claim]:
    yield _difference(figures, "Table 4: gain of schedtask at 8X less that at 1X", "load", 8, 1)
    idle = {technique: figures.across("idle_share", technique, runs.LOADS[1]) for technique in published.TECHNIQUES}
    theirs, ours = (
        (each["disaggregate-os"] + each["slicc"]) / 2 - each[_OURS] for each in (published.LOAD_IDLE[1], idle)
    )
    yield _effect("Table 4: idleness at 1X of the two that never steal, less schedtask's", theirs, ours)
    worst = max(figures.across("idle_share", name, runs.LOADS[8]) for name in ("disaggregate-os", "slicc", _OURS))
    yield predicted("Table 4: the most that one of those three idles at 8X", 0.01, worst, _IDLE)


def _stealing(figures: Figures) -> Iterator[Claim]:
    gain = {rule: figures.across(_THROUGHPUT, name) for rule, name in runs.STEALING.items()}
    hit = {rule: figures.across("icache_hit", name) for rule, name in runs.STEALING.items()}
    yield _share(
        "Fig 9: steps up in throughput, none < same < similar",
        (gain["none"] < gain["same"], gain["same"] < gain["similar"]),
    )
    yield _share(
        "Fig 9: steps down in i-cache hits, same > similar > busiest",
        (hit["same"] > hit["similar"], hit["similar"] > hit["busiest"]),
    )
    idle = figures.across("idle_share", runs.STEALING["none"])
    yield _effect("Fig 9: idle share without stealing", published.IDLE_WITHOUT_STEALING, idle)
    lead = published.PERFORMANCE[_OURS] - published.BUSIEST_GAIN
    yield _effect("Fig 9: lead of similar over busiest", lead, gain["similar"] - gain["busiest"])


def _heatmaps(figures: Figures) -> Iterator[Claim]:
    taus = [figures.across("heatmap_tau", name) for name in runs.WIDTHS.values()]
    yield _share("Fig 11: doublings of the width that raise tau", (a < b for a, b in itertools.pairwise(taus)))
    ours, theirs = {bits: figures.across("gain", name) for bits, name in runs.WIDTHS.items()}, published.HEATMAP_GAINS
    yield _effect("6.5: gain at 512 bits less that at 128", theirs[512] - theirs[128], ours[512] - ours[128])
    yield predicted("6.5: gain at 2048 bits less that at 512", theirs[2048] - theirs[512], ours[2048] - ours[512], 0.01)
    exact = figures.across("gain", runs.EXACT) - ours[512]
    yield _effect(
        "6.5: gain with the exact ranking less that at 512", published.EXACT_RANKING_GAIN - theirs[512], exact
    )


def _report(figures: Figures) -> Iterator[Claim]:
    settings = [name for name in (*runs.SETTINGS, runs.BAGS) if name != runs.LOADS[1]]
    yield _share("report: settings in which schedtask is first", (figures.rank("gain", each) == 1 for each in settings))
    yield predicted(
        "bags: gain of schedtask", published.BAG_GAINS[_OURS], figures.mean("gain", _OURS, runs.BAGS), _GAIN
    )
    yield _effect(
        "bags: gain of slicc less that on single programs",
        published.BAG_GAINS["slicc"] - published.PERFORMANCE["slicc"],
        figures.mean("gain", "slicc", runs.BAGS) - figures.mean("gain", "slicc"),
    )
    yield _difference(figures, "i-cache: gain at 16 KiB less that at 64", "icache_kib", 16, 64)
    yield _difference(figures, "hierarchy: gain with a slow shared L2 less that with a fast one", "config", 1, 2)
    yield _difference(figures, "cores: gain on 16 less that on 8", "cores", 16, 8)
    usual = figures.across(_THROUGHPUT, _OURS)
    (lower, fewer), (alike, same) = (
        (published.OPTION_GAINS[key][_OURS] - published.TABLE_4_MEAN, figures.across(_THROUGHPUT, _OURS, name) - usual)
        for key, name in runs.OPTIONS.items()
    )
    yield _effect("prefetcher: change of schedtask's gain", lower, fewer)
    yield predicted("trace cache: change of schedtask's gain", alike, same, _GAIN)
    both = runs.OPTIONS["call_graph"], runs.USUAL
    misses = [1 - figures.across("icache_hit", BASELINE, setting) for setting in both]
    yield predicted(
        "prefetcher: i-cache misses saved under Linux", published.PREFETCH_MISSES_SAVED, 1 - misses[0] / misses[1], 0.05
    )
    speeds = [figures.each("retired_per_second", BASELINE, setting) for setting in both]
    yield _effect("prefetcher: its own gain under Linux", published.PREFETCH_GAIN, mean_gain(speeds[0] / speeds[1] - 1))


def set_apart(figures: Figures) -> list[SetApart]:
    """Return what the paper contradicts itself on, or gives too little to predict."""
    return [
        SetApart(
            "gain of flexsc, single-threaded",
            "contradicted",
            "2.1 and 6.1",
            "One section has it slow them by 63% at most, and the other by 98% on average. Its mean of -75% follows.",
            published.FLEXSC_SINGLE,
            figures.mean("gain", "flexsc", programs=figures.single),
        ),
        SetApart(
            "rank of schedtask at 1X",
            "contradicted",
            "6.3 and Table 4",
            "The text puts SelectiveOffload first, and the table SchedTask.",
            ours=figures.rank(_THROUGHPUT, runs.LOADS[1]),
        ),
        SetApart(
            "i-cache hit rate under Linux",
            "underspecified",
            "2.2",
            "It does not say what one access is. Ours is an instruction. The same goes for the size of any change.",
            published.ICACHE_HIT,
            figures.mean("icache_hit", BASELINE),
        ),
        SetApart(
            "migrations of schedtask in a billion instructions",
            "underspecified",
            "6.2",
            "The text gives no count, and a technique that moves threads at each call cannot fail to pass Linux.",
            ours=figures.mean("migrations_per_billion", _OURS),
        ),
    ]
