"""What the usual remedies for noise would gain at scale."""

from functools import partial
from typing import NamedTuple

import pandas as pd

from jitterlab.analysis.outliers import FEWEST_RECORDINGS, find_outliers
from jitterlab.base.units import counted, format_percent
from jitterlab.noise.replay import Replay
from jitterlab.recordings.known_sources import category
from jitterlab.simulation.plan import Plan
from jitterlab.simulation.replications import Variant

_NEEDS_NAMES = "unknown: the noise has no named sources; record it with measure --attribute"


class Remedy(NamedTuple):
    """The machine after a remedy. Without a variant, the remedy cannot be judged, and `note` says why."""

    note: str
    variant: Variant | None = None


def _listed(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _sources_of(plan: Plan, *categories: str) -> list[str] | None:
    """Return the sources of some categories, or None if all the noise is of unknown origin."""
    noise = plan.noise
    named = {name: origin for name, origin in zip(noise.names, noise.origins, strict=True) if origin is not None}
    if noise.names and not named:
        return None
    return [name for name, origin in named.items() if category(origin) in categories]


def _tickless(plan: Plan) -> Remedy:
    ticks = _sources_of(plan, "tick")
    if ticks is None:
        return Remedy(_NEEDS_NAMES)
    note = f"without {_listed(ticks)}" if ticks else "no source is named like a tick"
    return Remedy(note, Variant(plan, partial(plan.noise.without, *ticks)))


def _reserve(plan: Plan) -> Remedy:
    noise, ranks = plan.noise, plan.scenario.cores
    assert plan.scenario.cluster is not None
    leaving, has_housekeeping = _sources_of(plan, "daemon", "device"), noise.sample.has_housekeeping
    if leaving is None and not has_housekeeping:
        return Remedy(_NEEDS_NAMES)
    names_ranks = not plan.scenario.cluster.cores_per_node and any(each.cores for each in plan.scenario.noise.values())
    if names_ranks or min(noise.node_cores, ranks) < 2:
        return Remedy("unknown: set cluster.cores_per_node to 2 or more")
    working = ranks - ranks // noise.node_cores  # a node that is not full has a spare core already
    gone = _listed(["the housekeeping CPU"] * has_housekeeping + (leaving or [])) or "any source leaving"
    if plan.sized:  # a program keeps its grid, so it takes more nodes, and each rank's work pays for those
        variant = Variant(plan, partial(noise.reserving, ranks, *leaving or ()), ranks / working)
        return Remedy(f"{format_percent(ranks / working - 1)} more work for each rank, without {gone}", variant)
    smaller = Plan(plan.scenario.update({"cluster.ranks": working, "noise": {}}))
    variant = Variant(smaller, partial(noise.reserving, working, *leaving or ()), ranks / working)
    return Remedy(f"{counted(working, 'rank')} share the work, without {gone}", variant)


def _drop_outliers(plan: Plan) -> Remedy | None:
    sources, dropped, many = dict(plan.scenario.noise), [], False
    for name, source in sources.items():
        if (
            isinstance(source, Replay)
            and source.enabled
            and len(recordings := source._recordings()) >= FEWEST_RECORDINGS
        ):
            flags, many = find_outliers(recordings), True
            kept = [each for each, outlier in zip(recordings, flags, strict=True) if not outlier]
            labels = [each.host or each.path or f"recording {number}" for number, each in enumerate(recordings, 1)]
            dropped += [label for label, outlier in zip(labels, flags, strict=True) if outlier]
            left_out = [part for part in source.without if any(part in each.sources for each in kept)]
            sources[name] = Replay.of(source.to_dict() | {"file": None, "recording": kept, "without": left_out})
    if not many:
        return None
    note = f"without {_listed(dropped)}" if dropped else "no node is an outlier"
    others = plan.scenario.update({"noise": sources})
    return Remedy(note, Variant(plan, others._noise_model))


def usual_remedies(plan: Plan) -> dict[str, Remedy]:
    """Return the remedies that apply to a plan, by name."""
    remedies = {
        "align the noise": Remedy("every rank's detours come at the same times", Variant(plan, plan.noise.aligned)),
        "tickless kernel": _tickless(plan),
        "reserve a core": _reserve(plan),
        "leave out outliers": _drop_outliers(plan),
    }
    return {name: remedy for name, remedy in remedies.items() if remedy is not None}


def with_notes(table: pd.DataFrame, remedies: dict[str, Remedy]) -> pd.DataFrame:
    """Complete the table of the remedies that were run with those that cannot be judged, and with each one's note."""
    unknown = [name for name, remedy in remedies.items() if remedy.variant is None]
    table = table.set_index("remedy").reindex([*table["remedy"], *unknown]).reset_index()
    return table.assign(note=[remedies[name].note for name in table["remedy"]])
