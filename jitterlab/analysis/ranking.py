"""Rank the recordings of many nodes."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from jitterlab.analysis import outliers
from jitterlab.analysis.observed import require_room
from jitterlab.analysis.thresholds import at_threshold, common_threshold, has_lengths, threshold_warnings
from jitterlab.base.errors import InputError
from jitterlab.base.files import PathLike
from jitterlab.base.limits import MemoryLimitError
from jitterlab.base.progress import progress
from jitterlab.base.units import Nanoseconds, counted, format_percent, format_time
from jitterlab.display.charts import Axis, Bars, Chart
from jitterlab.display.result import Layout, Result
from jitterlab.recordings.figures import Figures, worst_of
from jitterlab.recordings.pieces import on_cpus
from jitterlab.recordings.recording import Recording, digests

_NAMED_IN_HEADLINE = 3
_EXPLAINED_BY = 16  # nodes, whose median is the typical one
_CHARTED = 40
_BYTES_AN_EVENT = 40


@dataclass
class _Node:
    file: str
    recording: Recording | None = None
    status: str = "ok"
    note: str | None = None  # what sets an outlier apart, or why there are no figures
    figures: Figures = field(default_factory=dict)
    outlier: bool | None = None
    shares_host: bool = False  # with another recording


def rank(
    items: Sequence[Recording | PathLike], load: Callable[[Recording | PathLike], Recording], deadline_ns: int | None
) -> Result:
    """Return a row for each recording, the noisiest first. One that cannot be used is a row that says why."""
    nodes = _read_all(items, load)
    read = [node.recording for node in nodes if node.recording is not None]
    if not read:
        raise InputError(f"None of the {counted(len(nodes), 'file')} can be read as noise. The first: {nodes[0].note}")
    require_room(read, _BYTES_AN_EVENT, "Ranking")
    quantity = Counter(recording.quantity for recording in read).most_common(1)[0][0]
    ranked, threshold_ns = _level(nodes, quantity)
    _judge(ranked, deadline_ns)

    shares = [outliers.level(node.figures, "noise") for node, _ in ranked]
    key = "max_ns" if np.isnan(shares).all() else "noise"
    nodes.sort(key=lambda node: -np.nan_to_num(outliers.level(node.figures, key), nan=-1))
    typical = pd.Series([outliers.level(node.figures, key) for node, _ in ranked]).median()

    def column(name: str) -> "pd.Series[float]":
        return pd.Series([node.figures.get(name) for node, _ in ranked], dtype=float)

    verdicts = [node.outlier for node in nodes if node.outlier is not None]
    worst_cpu = column("worst_cpu_noise_fraction").max(skipna=False)
    summary = {
        "quantity": quantity,
        "recordings": len(nodes),
        "unusable": len(nodes) - len(ranked),
        "outliers": sum(verdicts) if verdicts else None,
        **({"outliers_at_most": None} if 0 < len(verdicts) < len(ranked) else {}),
        "threshold_ns": threshold_ns or None,
        **worst_of([node.figures for node, _ in ranked], all_read=len(ranked) == len(nodes)),
        "worst_cpu_noise_fraction": worst_cpu if len(ranked) == len(nodes) else None,
        "median_noise_fraction": column("noise_fraction").dropna().median(),
    }
    warnings = _warnings(nodes, [recording for _, recording in ranked], threshold_ns)
    findings = pd.DataFrame([(node.file, node.note) for node in nodes if node.note], columns=["file", "finding"])
    tables = {"recordings": _table(nodes), "findings": findings}
    layout = Layout("recordings", _charts(nodes, key, typical), hidden=["events"])
    return Result(summary, tables, warnings, {"inputs": digests(read)}, _headline(nodes, key, typical), layout)


def _read_all(items: Sequence[Recording | PathLike], load: Callable[[Recording | PathLike], Recording]) -> list[_Node]:
    nodes = []
    with progress("Reading", len(items)) as advance:
        for number, item in enumerate(items, 1):
            node = _Node((item.path or f"recording {number}") if isinstance(item, Recording) else str(item))
            try:
                node.recording = load(item)
            except MemoryLimitError:
                raise
            except (InputError, OSError) as error:
                node.status, node.note = "unreadable", str(error)
            nodes.append(node)
            advance(number)
    hosts = Counter(node.recording and node.recording.host for node in nodes)
    for node in nodes:
        node.shares_host = hosts[node.recording and node.recording.host] > 1
    return nodes


def _level(nodes: list[_Node], quantity: str) -> tuple[list[tuple[_Node, Recording]], int]:
    """Return the nodes that can be compared, each with its recording at the common threshold, and that threshold."""
    alike = [node.recording for node in nodes if node.recording and node.recording.quantity == quantity]
    threshold_ns = Nanoseconds(common_threshold(alike))
    usable = []
    for node in nodes:
        if (recording := node.recording) is None:
            continue
        try:
            if recording.quantity != quantity:
                raise InputError(f"It holds the quantity {recording.quantity}, and most others hold {quantity}.")
            usable.append((node, recording.above(threshold_ns) if has_lengths(recording) else recording))
        except InputError as error:
            node.status, node.note = "incomparable", str(error)
    cut = at_threshold([recording for _, recording in usable], threshold_ns)
    return [(node, each) for (node, _), each in zip(usable, cut, strict=True)], max(r.threshold_ns or 0 for r in cut)


def _judge(ranked: list[tuple[_Node, Recording]], deadline_ns: int | None) -> None:
    judged = [outliers.Node(recording, deadline_ns) for _, recording in ranked]
    found = outliers.findings(judged)
    for (node, _), own in zip(ranked, judged, strict=True):
        finding = found.get(own)
        node.figures = own.figures
        if own.figures["noise_fraction"] is not None:
            worst = max(own.rows, key=lambda row: row["noise_fraction"] or 0)
            node.figures = own.figures | {
                "worst_cpu": worst["cpu"],
                "worst_cpu_noise_fraction": worst["noise_fraction"],
            }
        node.outlier = finding is not None if own in found else None
        node.note = finding and _explained(own, finding)


def _explained(node: outliers.Node, finding: outliers.Finding) -> str:
    """Say which source, or else which lengths, or else which figure sets an outlier apart."""
    key, cpu = finding.key, finding.cpu
    where = "" if cpu is None or len(node.rows) == 1 else f" on CPU {cpu}"
    sides = [(node, cpu), *finding.peers[:: math.ceil(len(finding.peers) / _EXPLAINED_BY)]] if key == "noise" else []
    recordings = [each.recording if own is None else on_cpus(each.recording, [own]) for each, own in sides]
    for breakdown in (outliers.time_by_source, outliers.time_by_decade) if recordings else ():
        parts, *others = map(breakdown, recordings)
        if parts is not None and (usual := [other for other in others if other is not None]):
            return outliers.largest_excess(parts, usual, where)
    return f"{_phrase(key, finding.own)}{where}, against {_amount(key, finding.typical)} on a typical node"


def _amount(key: str, value: float) -> str:
    return format_percent(value) if key == "noise" else format_time(value, 3)


def _phrase(key: str, value: float) -> str:
    words = {"noise": "{} of the time taken", "max_ns": "a longest event of {}", "p99_ns": "a p99 of {}"}
    return words[key].format(_amount(key, value))


def _table(nodes: list[_Node]) -> pd.DataFrame:
    always = ("noise_fraction", "events", "p99_ns", "max_ns")
    optional = ("worst_cpu", "worst_cpu_noise_fraction", "noise_fraction_at_least", "busy_fraction", "deadline_misses")
    keys = [*always, *(key for key in optional if any(node.figures.get(key) is not None for node in nodes))]
    table = pd.DataFrame(
        {"file": node.file, "host": node.recording and node.recording.host, "status": node.status}
        | {key: node.figures.get(key) for key in keys}
        | {"outlier": node.outlier}
        for node in nodes
    )
    return table.astype({key: "float64" if "fraction" in key else "Int64" for key in keys} | {"outlier": "boolean"})


def _label(node: _Node) -> str:
    host = node.recording and node.recording.host
    return host if host and not node.shares_host else Path(node.file).name


def _headline(nodes: list[_Node], key: str, typical: float) -> str:
    ranked = [node for node in nodes if node.status == "ok"]
    marked = [node for node in ranked if node.outlier]
    among = counted(len(ranked), "recording")
    if marked:
        names = ", ".join(map(_label, marked[:_NAMED_IN_HEADLINE])) + (", ..." * (len(marked) > _NAMED_IN_HEADLINE))
        first = f"{len(marked):,} of {among} stand{'s' * (len(marked) == 1)} out: {names}."
        return f"{first} What sets {_label(marked[0])} apart is {marked[0].note}."
    if np.isnan(typical):
        return f"There is no figure to rank the {among} by."
    worst = f"The worst is {_label(ranked[0])}, with {_phrase(key, outliers.level(ranked[0].figures, key))}"
    if all(node.outlier is None for node in ranked):
        return f"{worst}. Outliers can be told only among {outliers.FEWEST_RECORDINGS} comparable recordings or more."
    judged = counted(sum(node.outlier is not None for node in ranked), "recording")
    return f"None of the {judged} stands out. {worst}; the median is {_amount(key, typical)}."


def _warnings(nodes: list[_Node], ranked: list[Recording], threshold_ns: int) -> list[str]:
    alike = defaultdict(list)
    for recording in ranked:
        for warning in recording.warnings:
            alike[warning.replace(recording.name, "")].append(warning)
    warnings = [first + (f" (Likewise {len(rest):,} more.)" if rest else "") for first, *rest in alike.values()]
    if len(warnings) > 10:
        warnings[10:] = [f"There are {len(warnings) - 10:,} more warnings. Inspect a file alone to see its own."]
    if unusable := len(nodes) - len(ranked):
        warnings.append(f"{counted(unusable, 'file')} could not be ranked; the table of findings says why.")
    warnings += threshold_warnings([node.recording for node in nodes if node.recording and node.figures], threshold_ns)
    if uncut := sum((recording.threshold_ns or 0) < threshold_ns for recording in ranked):
        warnings.append(f"Totals cannot be cut, so {counted(uncut, 'recording')} can be judged only among their like.")
    return warnings


def _charts(nodes: list[_Node], key: str, typical: float) -> dict[str, Chart]:
    known = [node for node in nodes if not np.isnan(outliers.level(node.figures, key))]
    top = sorted(known, key=lambda node: not node.outlier)[:_CHARTED]
    if not top:
        return {}
    axis = Axis("time taken", "percent") if key == "noise" else Axis("longest event", "time")
    labels = [_label(node) + " (outlier)" * bool(node.outlier) for node in top]
    values = [outliers.level(node.figures, key) for node in top]
    charts: dict[str, Chart] = {
        "recordings": Bars("The noisiest recordings", axis, labels, values, reference=("median", typical))
    }
    worst = [node.figures.get("worst_cpu_noise_fraction") for node in known]
    if key == "noise" and None not in worst and any(node.recording and len(node.recording.cpus) > 1 for node in known):
        labels = [f"{label}, CPU {node.figures['worst_cpu']}" for label, node in zip(labels, top, strict=True)]
        values = [node.figures["worst_cpu_noise_fraction"] for node in top]
        median = ("median", float(np.median(np.array(worst))))
        charts["worst_cpus"] = Bars("The noisiest CPU of each", axis, labels, values, reference=median)
    return charts
