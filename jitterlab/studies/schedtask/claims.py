"""The claims of schedtask. Where the paper has only words, the figure and its tolerance are our reading of them."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping

from jitterlab.studies.claims import Claim, predicted
from jitterlab.studies.schedtask import published, runs
from jitterlab.studies.schedtask.figures import Figures, mean_gain
from jitterlab.studies.schedtask.scenarios import BASELINE

_GAIN = 0.05  # under half of SchedTask's published lead
_LOSS = 0.10  # of FlexSC's, which are several times larger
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
    ]
    yield Claim("Fig 4: largest error of a published share", 0, max(errors), 0.03, "calibrated")
    hit = figures.each("icache_hit", BASELINE)
    furthest = max(hit, key=lambda rate: abs(rate - published.ICACHE_HIT))
    yield Claim("baseline: i-cache hit rate furthest from 85%", published.ICACHE_HIT, furthest, 0.05, "calibrated")
    for who, technique in (("Linux's scheduler", BASELINE), ("TMigrate", _OURS)):
        share = figures.mean("scheduling_share", technique)
        yield Claim(f"share of the time in {who}", published.SCHEDULING_SHARE, share, 0.01, "calibrated")
    similarity, tolerance = figures.mean("epoch_similarity", BASELINE), 1 - published.EPOCH_SIMILARITY
    yield Claim(
        "similarity of epochs", 1, similarity, tolerance, "calibrated", "The stand-ins are built without phases."
    )
    table_mean = mean_gain(published.LOAD_GAINS[2][_OURS].values())
    yield Claim(
        "Table 4: SchedTask's mean at 2X, from its row", published.TABLE_4_MEAN, table_mean, 0.005, "recomputed"
    )


def _comparison(figures: Figures) -> Iterator[Claim]:
    for technique, gain in reversed(published.PERFORMANCE.items()):
        tolerance = _LOSS if technique == "flexsc" else _GAIN
        yield predicted(f"Fig 7: gain of {technique}", gain, figures.mean("gain", technique), tolerance)
    yield predicted("Fig 7: rank of schedtask", 1, figures.rank("gain", figures.main), 0)
    lead = published.PERFORMANCE[_OURS] - published.PERFORMANCE["slicc"]
    yield _effect(
        "Fig 7: lead of schedtask over slicc", lead, figures.mean("gain", _OURS) - figures.mean("gain", "slicc")
    )
    yield _effect(
        "Fig 7: that lead, with slicc's best thresholds", lead, figures.across("gain", _OURS) - figures.best_slicc()
    )
    single, multi = published.SINGLE_THREADED, published.PROGRAMS[len(published.SINGLE_THREADED) :]
    yield _share("Fig 7: single-threaded programs that flexsc slows", figures.each("gain", "flexsc")[list(single)] < 0)
    for sort, programs, gain, tolerance in (
        ("single", single, published.FLEXSC_SINGLE, _LOSS),
        ("multi", multi, published.FLEXSC_MULTI, _GAIN),
    ):
        ours = figures.mean("gain", "flexsc", programs=programs)
        yield predicted(f"Fig 7: gain of flexsc, {sort}-threaded", gain, ours, tolerance)
    for technique, idle in published.LOAD_IDLE[2].items():
        claim = predicted(f"Fig 8: idle share of {technique}", idle, figures.mean("idle_share", technique), _IDLE)
        if technique == "selective-offload":
            claim = claim._replace(basis="calibrated", note="A thread keeps its core in a call because of this figure.")
        yield claim
    for cache in "id":
        changes = (figures.mean(f"{cache}cache_hit_{side}_change", _OURS) for side in ("application", "os"))
        yield _share(
            f"Fig 8: schedtask raises {cache}-cache hits of application and OS", (each > 0 for each in changes)
        )
    for side, theirs in (("i", published.ITLB_GAIN), ("d", published.DTLB_GAIN)):
        if not math.isnan(ours := figures.mean(f"{side}tlb_hit_change", _OURS)):  # sampled caches cannot tell
            yield _effect(f"schedtask: change of the {side}TLB hit rate", theirs, ours)
    delay = figures.mean("interrupt_delay", _OURS)
    yield predicted("schedtask: change of the time to serve an interrupt", published.INTERRUPT_DELAY, delay, _GAIN)
    yield predicted("schedtask: Jain's fairness", published.FAIRNESS, figures.mean("fairness", _OURS), 0.02)
    usual = figures.mean("migrations_per_billion", BASELINE)
    often = (figures.mean("migrations_per_billion", technique) > 10 * usual for technique in published.TECHNIQUES)
    yield _share("Fig 10: techniques that migrate ten times as often as Linux", often)


def _loads(figures: Figures) -> Iterator[Claim]:
    yield from _settings(figures, "Table 4", runs.LOADS, published.LOAD_GAINS)
    for load, technique in itertools.product((1, 8), ("disaggregate-os", "slicc", _OURS)):
        idle = figures.across("idle_share", technique, runs.LOADS[load])
        tolerance = _LOSS if published.LOAD_IDLE[load][technique] > 0.2 else _IDLE
        yield predicted(
            f"Table 4: idle share of {technique} at {load}X", published.LOAD_IDLE[load][technique], idle, tolerance
        )


def _settings(
    figures: Figures, source: str, settings: Mapping[int, str], gains: Mapping[int, Mapping[str, Mapping[str, float]]]
) -> Iterator[Claim]:
    for level, setting in settings.items():
        if setting != runs.USUAL:
            ours = figures.across(_THROUGHPUT, _OURS, setting)
            yield predicted(
                f"{source}: gain of schedtask, {setting}", figures.published(gains[level][_OURS]), ours, _GAIN
            )
    first = (figures.rank(_THROUGHPUT, setting, figures.varied) == 1 for setting in settings.values())
    yield _share(f"{source}: settings in which schedtask is first", first)


def _stealing(figures: Figures) -> Iterator[Claim]:
    gain = {rule: figures.across(_THROUGHPUT, name) for rule, name in runs.STEALING.items()}
    idle = {rule: figures.across("idle_share", name) for rule, name in runs.STEALING.items()}
    hit = {rule: figures.across("icache_hit", name) for rule, name in runs.STEALING.items()}
    yield _share(
        "Fig 9: steps up in throughput, none < same < similar",
        (gain["none"] < gain["same"], gain["same"] < gain["similar"]),
    )
    yield _share(
        "Fig 9: steps down in idleness, none > same > similar",
        (idle["none"] > idle["same"], idle["same"] > idle["similar"]),
    )
    yield _share(
        "Fig 9: steps down in i-cache hits, same > similar > busiest",
        (hit["same"] > hit["similar"], hit["similar"] > hit["busiest"]),
    )
    yield _effect("Fig 9: idle share without stealing", published.IDLE_WITHOUT_STEALING, idle["none"])
    lead = published.PERFORMANCE[_OURS] - published.BUSIEST_GAIN
    yield _effect("Fig 9: lead of similar over busiest", lead, gain["similar"] - gain["busiest"])


def _heatmaps(figures: Figures) -> Iterator[Claim]:
    taus = [figures.across("heatmap_tau", name) for name in runs.WIDTHS.values()]
    yield _share("Fig 11: doublings of the width that raise tau", (a < b for a, b in itertools.pairwise(taus)))
    ours, theirs = {bits: figures.across("gain", name) for bits, name in runs.WIDTHS.items()}, published.HEATMAP_GAINS
    yield _effect("heatmap: gain at 512 bits less that at 128", theirs[512] - theirs[128], ours[512] - ours[128])
    yield predicted(
        "heatmap: gain at 2048 bits less that at 512", theirs[2048] - theirs[512], ours[2048] - ours[512], 0.01
    )
    exact = figures.across("gain", runs.EXACT) - ours[512]
    yield _effect(
        "heatmap: gain with the exact ranking less that at 512", published.EXACT_RANKING_GAIN - theirs[512], exact
    )


def _report(figures: Figures) -> Iterator[Claim]:
    for technique, gain in reversed(published.BAG_GAINS.items()):
        yield predicted(f"bags: gain of {technique}", gain, figures.mean("gain", technique, runs.BAGS), _GAIN)
    yield predicted("bags: rank of schedtask", 1, figures.rank("gain", runs.BAGS), 0)
    for source, settings, gains, high, low in (
        ("i-cache", runs.ICACHES, published.ICACHE_GAINS, 16, 64),
        ("hierarchy", runs.HIERARCHIES, published.HIERARCHY_GAINS, 1, 2),
        ("cores", runs.CORES, published.CORE_GAINS, 16, 8),
    ):
        yield from _settings(figures, source, settings, gains)
        theirs = figures.published(gains[high][_OURS]) - figures.published(gains[low][_OURS])
        ours = figures.across(_THROUGHPUT, _OURS, settings[high]) - figures.across(_THROUGHPUT, _OURS, settings[low])
        yield _share(f"{source}: schedtask gains more with {settings[high]} than {settings[low]}", [ours > 0])
        yield _effect(f"{source}: by how much", theirs, ours)
    for option, setting in runs.OPTIONS.items():
        ours = figures.across(_THROUGHPUT, _OURS, setting)
        yield predicted(f"{setting}: gain of schedtask", published.OPTION_GAINS[option][_OURS], ours, _GAIN)
        yield predicted(f"{setting}: rank of schedtask", 1, figures.rank(_THROUGHPUT, setting), 0)
    prefetcher = runs.OPTIONS["call_graph"]
    misses = [1 - figures.across("icache_hit", BASELINE, setting) for setting in (prefetcher, runs.USUAL)]
    yield predicted(
        "prefetcher: i-cache misses saved under Linux", published.PREFETCH_MISSES_SAVED, 1 - misses[0] / misses[1], 0.05
    )
    speeds = [
        figures.each("retired_per_second", BASELINE, setting)[list(figures.varied)]
        for setting in (prefetcher, runs.USUAL)
    ]
    yield _effect("prefetcher: its own gain under Linux", published.PREFETCH_GAIN, mean_gain(speeds[0] / speeds[1] - 1))
