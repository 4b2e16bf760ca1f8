"""What `inspect` finds in a recording of a whole system, as plain values that its clone can keep."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jitterlab.analysis.instructions.line_sets import LINE_BYTES, bytes_in
from jitterlab.analysis.systems.footprints import Footprints, footprints_of
from jitterlab.recordings.excerpt import rows_in
from jitterlab.recordings.instructions.packing.trace import PackedTrace
from jitterlab.recordings.instructions.store import InstructionTrace
from jitterlab.recordings.instructions.system import CATEGORIES, NOBODY, SCHEDULER, System
from jitterlab.recordings.parquet import naming_damage

EPOCH_NS = 3_000_000  # SchedTask's (Kallurkar and Sarangi, 2017, section 4.4)
_MOST_OVERLAPS = 16  # types
_COLUMNS: dict[str, dict[str, type]] = {
    "categories": {"category": str, "instructions": int, "share": float, "share_without_scheduler": float},
    "superfunctions": {"type": str, "category": str, "count": int, "instructions": int, "share": float}
    | {"mean_length": int, "code_bytes": int, "data_bytes": int},
    "threads": {"thread": int, "name": str, "process": int, "is_kernel": bool, "instructions": int, "share": float}
    | {"calls": int, "wakeups": int},
    "wakeups": {"waker": str, "through": str, "woken": str, "count": int, "median_wait_ns": float},
    "overlaps": {"type": str, "other": str, "common_bytes": int, "common_pages": int, "share": float},
    "epochs": {"start_ns": int, "instructions": int, "similarity": float},
}
_SIZES = ("cpus", "span_ns", "code_bytes", "footprint_bytes")


class Facts(NamedTuple):
    """The `sizes` of the whole, and the tables."""

    sizes: dict[str, int]
    tables: dict[str, pd.DataFrame]

    def plain(self) -> dict[str, Any]:
        """Return them as JSON can hold them."""
        return {"sizes": self.sizes, **{name: table.to_dict("list") for name, table in self.tables.items()}}


def facts_of(trace: InstructionTrace) -> Facts:
    """Return those of a recording, or those that a clone keeps of its recording."""
    if isinstance(trace, PackedTrace) and trace.facts is not None:
        with naming_damage(trace.path):
            tables = _tidy({name: pd.DataFrame(trace.facts[name]) for name in _COLUMNS})
            if any(tables[name].empty for name in ("categories", "superfunctions")):
                raise ValueError("it lacks its recording's figures")
            return Facts({name: int(trace.facts["sizes"][name]) for name in _SIZES}, tables)
    system = trace.system
    assert system is not None
    footprints, names, stints = footprints_of(trace), type_names(system), system.stints
    types = _superfunctions(system, names, footprints)
    tables = {
        "categories": _categories(types),
        "superfunctions": types,
        "threads": _threads(system),
        "wakeups": _wakeups(system, names),
        "overlaps": _overlaps(footprints.code, types["type"].head(_MOST_OVERLAPS)),
        "epochs": _epochs(system),
    }
    pages = pd.factorize(footprints.data["page"])[0]
    np.bitwise_or.at(lines := np.zeros(len(pages), np.int64), pages, footprints.data["lines"].to_numpy())
    code_bytes = LINE_BYTES * footprints.code["line"].nunique()
    sizes = (stints["cpu"].nunique(), system.end_ns - int(stints["start_ns"].min()), code_bytes, bytes_in(lines))
    return Facts(dict(zip(_SIZES, sizes, strict=True)), _tidy(tables))


def _tidy(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    return {name: tables[name][[*kinds]].astype(kinds).reset_index(drop=True) for name, kinds in _COLUMNS.items()}


def type_names(system: System) -> "pd.Series[str]":
    """Return each type's name. Where several have one, such as two programs, the later ones are numbered."""
    names = system.types["name"]
    before = names.groupby(names).cumcount()
    return names.where(before == 0, names + " #" + (before + 1).astype(str))


def _superfunctions(system: System, names: "pd.Series[str]", footprints: Footprints) -> pd.DataFrame:
    table = system.stints.groupby("type").agg(count=("function", "nunique"), instructions=("instructions", "sum"))
    lines = np.bitwise_count(footprints.data["lines"].to_numpy().view(np.uint64))
    table = table.rename_axis(None).assign(
        type=names,
        category=system.types["category"],
        share=table["instructions"] / table["instructions"].sum(),
        mean_length=(table["instructions"] / table["count"]).round(),
        code_bytes=LINE_BYTES * footprints.code["type"].value_counts(),
        data_bytes=LINE_BYTES * np.bincount(footprints.data["type"], lines, len(names))[table.index],
    )
    return table.sort_values("instructions", ascending=False, kind="stable")


def _categories(types: pd.DataFrame) -> pd.DataFrame:
    order = ["application", *(name for name in CATEGORIES if name != "application")]
    counts = types.groupby("category")["instructions"].sum().reindex(order, fill_value=0)
    others = counts.drop(SCHEDULER)
    columns = {"instructions": counts, "share": counts / counts.sum(), "share_without_scheduler": others / others.sum()}
    return pd.DataFrame(columns, counts.index).reset_index()


def _threads(system: System) -> pd.DataFrame:
    """Interrupts and the scheduler are no thread's own."""
    own = system.stints[system.is_own]
    is_call = (system.types["category"] == "system call").to_numpy()[own["type"].to_numpy()]
    counts = own.groupby("thread")["instructions"].sum()
    table = system.threads.loc[counts.index].assign(
        instructions=counts,
        share=counts / system.stints["instructions"].sum(),
        calls=own[is_call].groupby("thread")["function"].nunique().reindex(counts.index, fill_value=0),
        wakeups=(own["woken_by"] != NOBODY).groupby(own["thread"]).sum(),
    )
    return table.rename_axis("thread").reset_index().sort_values("instructions", ascending=False, kind="stable")


def _wakeups(system: System, names: "pd.Series[str]") -> pd.DataFrame:
    """Threads go by name, since a server has hundreds that are alike."""
    stints, is_own = system.stints, system.is_own
    woken = stints[is_own & (stints["woken_by"] != NOBODY)]
    rows, threads = woken["woken_by"].to_numpy(), np.append(system.threads["name"].to_numpy(object), "")
    wakers, is_recorded = stints.iloc[rows.clip(0)], rows >= 0
    categories = system.types["category"].to_numpy(object)[wakers["type"]]
    waker = np.where(is_own[rows.clip(0)], threads[wakers["thread"]], "(" + categories + ")")
    table = pd.DataFrame(
        {
            "waker": np.where(is_recorded, waker, "(not recorded)"),
            "through": np.where(is_recorded, names.to_numpy(object)[wakers["type"]], ""),
            "woken": threads[woken["thread"]],
            "wait": (woken["start_ns"] - woken["woken_ns"]).clip(lower=0).to_numpy(),
        }
    )
    table = table.groupby(["waker", "through", "woken"]).agg(count=("wait", "size"), median_wait_ns=("wait", "median"))
    return table.sort_values("count", ascending=False, kind="stable").reset_index()


def _overlaps(code: pd.DataFrame, names: "pd.Series[str]") -> pd.DataFrame:
    code = code[code["type"].isin(names.index)]

    def in_common(unit: str) -> np.ndarray[Any, np.dtype[np.int64]]:
        places, units = pd.factorize(code[unit])
        uses = np.zeros((len(names), len(units)))
        uses[names.index.get_indexer(pd.Index(code["type"])), places] = 1
        return np.asarray(uses @ uses.T, np.int64)

    lines, count = in_common("line"), len(names)
    table = pd.DataFrame({"type": names.to_numpy().repeat(count), "other": np.tile(names, count)}).assign(
        common_bytes=LINE_BYTES * lines.ravel(),
        common_pages=in_common("page").ravel(),
        share=(lines / lines.diagonal()[:, None]).ravel(),
    )
    return table[~np.eye(count, dtype=bool).ravel()]


def _epochs(system: System) -> pd.DataFrame:
    """The cosine of each epoch's mix of types and the one's before. Those in which nothing ran are passed over."""
    is_counted = (system.types["category"] != SCHEDULER).to_numpy()[system.stints["type"].to_numpy()]
    stints, lengths = system.stints[is_counted], system.durations_ns[is_counted].clip(1)
    starts = stints["start_ns"].to_numpy() - system.stints["start_ns"].min()
    spans = (starts + lengths - 1) // EPOCH_NS - starts // EPOCH_NS + 1
    epochs, rows = rows_in(starts // EPOCH_NS, spans), np.repeat(np.arange(len(starts)), spans)
    within = np.minimum((starts + lengths)[rows], (epochs + 1) * EPOCH_NS) - np.maximum(starts[rows], epochs * EPOCH_NS)
    counts = pd.Series(stints["instructions"].to_numpy()[rows] * (within / lengths[rows]))
    numbers, places = np.unique(epochs, return_inverse=True)
    mix = counts.groupby([places, stints["type"].to_numpy()[rows]]).sum()
    place, kind = (mix.index.get_level_values(level).to_numpy(np.int64) for level in (0, 1))
    before = mix.reindex(pd.MultiIndex.from_arrays([place - 1, kind]), fill_value=0).to_numpy()
    norms = np.sqrt(np.bincount(place, mix**2))
    cosines = np.bincount(place, mix * before) / norms / np.append(np.nan, norms[:-1])
    columns = {"instructions": np.bincount(place, mix).round(), "similarity": np.minimum(cosines, 1)}
    return pd.DataFrame({"start_ns": numbers * EPOCH_NS, **columns})
