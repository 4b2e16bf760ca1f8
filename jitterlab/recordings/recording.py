"""What a noise tool saw."""

import copy
import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from jitterlab.base import files
from jitterlab.base.errors import InputError, shown
from jitterlab.base.units import counted, format_time, parse_option_time
from jitterlab.recordings import mpi_table, parquet
from jitterlab.recordings.instructions import clone, store
from jitterlab.recordings.instructions.packing.trace import PackedTrace
from jitterlab.recordings.instructions.system import System
from jitterlab.recordings.mpi_details import require_sound_details
from jitterlab.recordings.overlaps import count_overlaps, without_overlaps

Quantity = Literal["stolen", "wakeup", "sync", "activity", "program"]
Instructions = store.InstructionTrace | clone.Clone
TABLES = ("events", "sync", "mpi", "histogram", "totals")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Recording:
    """Metadata, and whichever tables the origin has; the others are None. Times are whole nanoseconds.

    - `events`: `cpu`, `duration_ns`, and where known `start_ns` (from the recording's start), `source`
      and `detour`. A detour with several causes is several rows that do not overlap and share a
      `detour` number. Detours that are given with an overlap on one CPU are joined in this way.
    - `histogram`: `cpu`, `low_ns`, `high_ns`, `count`. A bucket holds `low_ns <= x < high_ns`; an
      overflow bucket has no `high_ns`.
    - `totals`: `cpu`, and whichever the tool itself reported of `span_ns`, `total_ns`, `events`, `max_ns`,
      and `interval_ns`, the time between a thread's wake-ups.
    - `sync`: a program's synchronisation calls: `thread`, `call`, `start_ns`, `end_ns`, and more (docs/sync.md).
    - `mpi`: a message-passing program's calls, with the quantity `program` (docs/mpi-programs.md).

    A `program` of threads has `sync` and its `instructions`, which stay in its file (docs/recording-programs.md).
    Its clone has only `instructions` (docs/clones.md), and so has a whole `system` (docs/recording-systems.md).
    """

    quantity: Quantity = "stolen"
    format: str = "jitterlab"  # the tool that made it
    cpus: tuple[int, ...] = ()  # all that were watched, even those without an event
    span_ns: int | None = None  # how long each CPU was watched
    threshold_ns: int | None = None  # shorter events were not recorded
    host: str | None = None
    events: pd.DataFrame | Any = None  # or None, which a user who knows the file need not rule out for a type checker
    histogram: pd.DataFrame | None = None
    totals: pd.DataFrame | None = None
    sync: pd.DataFrame | None = None
    mpi: pd.DataFrame | None = None
    instructions: Instructions | None = None
    lost: Mapping[str, int] = field(default_factory=dict)  # counts of what is missing, by kind
    notes: tuple[str, ...] = ()  # what a user of these figures must know
    details: Mapping[str, Any] = field(default_factory=dict)  # the tool's other facts, as JSON values
    path: str | None = None  # the file that it was read from
    file_digest: str | None = None  # that file's SHA-256

    def __post_init__(self) -> None:
        if self.quantity not in get_args(Quantity):
            raise InputError(f"{shown(self.quantity)} is not a quantity. Use {', '.join(get_args(Quantity))}.")
        if self.instructions is not None and (self.quantity != "program" or not self.has_threads):
            raise InputError(f"{self.name}: instructions need the quantity program and the table sync. Give both.")
        if self.instructions is None and (self.quantity == "program") != (self.mpi is not None):
            raise InputError(f"{self.name}: the quantity program and the table mpi go together. Give both or neither.")
        if self.mpi is not None:
            require_sound_details(self.details, self.name)
            object.__setattr__(self, "mpi", mpi_table.tidy(self.mpi, self.details, self.name))
        if self.events is not None:
            object.__setattr__(self, "events", _tidy_events(self.events, self.name))
            self._remove_overlaps()
        cpus = {int(cpu) for cpu in self.cpus}
        for table in self.tables.values():
            cpus.update(table["cpu"].unique().tolist() if "cpu" in table else ())
        object.__setattr__(self, "cpus", tuple(sorted(cpus)) or (0,))
        if self.span_ns is not None and self.span_ns <= 0:
            raise InputError(f"{self.name} covers no time: its span is {self.span_ns} ns. Record for longer.")
        last_start = int(self.event_column("start_ns").max(initial=0)) if self.timed else 0
        if self.span_ns is not None and last_start > self.span_ns:
            raise InputError(
                f"{self.name} has an event at {format_time(last_start)}, after its span of "
                f"{format_time(self.span_ns)}. Correct the span, or count starts from the recording's start."
            )

    def _remove_overlaps(self) -> None:
        assert self.events is not None
        if self.timed and self.quantity in ("stolen", "activity") and (count := count_overlaps(self.events)):
            events = without_overlaps(self.events, join=self.quantity == "stolen")
            note = (
                f"{counted(count, 'event')} began within another on the same CPU. The time of an overlap counts once."
            )
            object.__setattr__(self, "events", _tidy_events(events, self.name))
            object.__setattr__(self, "notes", (*self.notes, note))

    @property
    def name(self) -> str:
        """What messages call it."""
        return self.path or "The recording"

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables that it has, by name."""
        return {name: getattr(self, name) for name in TABLES if getattr(self, name) is not None}

    @property
    def timed(self) -> bool:
        """Whether it has events, and their start times."""
        return self.events is not None and "start_ns" in self.events

    @property
    def has_calls(self) -> bool:
        """Whether it is a program's calls, from which any events are still to be worked out."""
        only_calls = self.sync is not None and self.events is None and self.histogram is None
        return only_calls and "call" in self.tables["sync"] and not self.tables["sync"].empty

    @property
    def is_clone(self) -> bool:
        """Whether it is what `fit` made of a program's or a system's instructions."""
        return isinstance(self.instructions, clone.Clone | PackedTrace) and self.instructions.facts is not None

    @property
    def system(self) -> System | None:
        """The SuperFunctions, threads and pages of what `record system` saw."""
        return self.instructions.system if isinstance(self.instructions, store.InstructionTrace) else None

    @property
    def has_threads(self) -> bool:
        """Whether it is a program of threads, which can be replayed."""
        return self.has_calls or self.is_clone or self.system is not None

    @property
    def ranks(self) -> int:
        """How many ranks a message-passing program had, or 0 for any other recording."""
        return 0 if self.mpi is None else len(self.details["communicators"][0])

    def refuse_program(self, consequence: str) -> None:
        """Where only noise will do, refuse a program's instructions or messages, and say what takes them."""
        if self.instructions is not None:
            raise InputError(
                f"{self.name} holds a program's instructions and no noise, so {consequence}. To simulate it: "
                f"jitterlab run --program {self.path or 'FILE'}"
            )
        if self.mpi is None:
            return
        fix = f"To see what noise costs it: jitterlab scale --program {self.path or 'FILE'}"
        if self.format == "steps":
            fix = f"If its rows are detours, pass --format csv. {fix}"
        what = "a program's step times" if self.format == "steps" else "a message-passing program"
        raise InputError(f"{self.name} holds {what} and no noise, so {consequence}. {fix}")

    @property
    def sources(self) -> list[str]:
        """The names of its sources, sorted. There are none unless the events were attributed."""
        if self.events is None or "source" not in self.events:
            return []
        return list(self.events["source"].cat.categories)

    @property
    def warnings(self) -> list[str]:
        """Its notes, and a sentence on what it lacks."""
        lacking = ", ".join(f"{what}: {count:,}" for what, count in self.lost.items() if count)
        return [*self.notes, *([f"{self.name} is incomplete ({lacking})."] if lacking else [])]

    def event_column(self, name: str) -> np.ndarray[Any, np.dtype[np.int64]]:
        """Return one of the events' whole-number columns."""
        assert self.events is not None
        return self.events[name].to_numpy(np.int64)

    def detours(self) -> pd.DataFrame:
        """Return the events as the interrupted program saw them, with the pieces of each detour joined."""
        if self.events is None:
            raise InputError(f"{self.name} has no single events, only {' and '.join(self.tables)}.")
        columns = [name for name in ("cpu", "start_ns", "duration_ns") if name in self.events]
        if "detour" not in self.events:
            return self.events[columns]
        joins = {name: "sum" if name == "duration_ns" else "min" for name in columns[1:]}
        return self.events.groupby(["cpu", "detour"], sort=False).agg(joins).reset_index()[columns]

    def above(self, threshold: object) -> "Recording":
        """Return what a tool with this higher threshold would have recorded.

        A program's calls are all kept, and any threshold, lower too, becomes what a call may take without jitter.
        """
        limit = int(parse_option_time("threshold", threshold))
        if self.instructions is not None:
            self.refuse_program("a threshold has nothing to cut. Leave it out")
        if self.has_calls:
            return replace(self, threshold_ns=limit)
        if limit <= (self.threshold_ns or 0):
            return self
        if self.mpi is not None:
            raise InputError(f"threshold: {self.name} holds a program, and no detours to cut. Leave it out.")
        if self.events is None and self.histogram is None:
            raise InputError(f"{self.name} has only totals, so no threshold can be applied. Leave it out.")
        events, histogram, notes = self.events, self.histogram, self.notes
        if events is not None:
            lengths = events["duration_ns"]
            if "detour" in events:
                lengths = lengths.groupby([events["cpu"], events["detour"]]).transform("sum")
            events = events[lengths >= limit]
        if histogram is not None:
            split = histogram[(histogram["low_ns"] < limit) & (histogram["high_ns"].fillna(limit + 1) > limit)]
            if split["high_ns"].isna().any() and split["count"].any():
                raise InputError(f"The threshold lies in the overflow bucket of {self.name}. Give a lower one.")
            if split["count"].any():
                limit = int(split["high_ns"].max())
                notes += (f"The threshold was raised to {format_time(limit)}, the edge of a bucket.",)
            histogram = histogram[histogram["low_ns"] >= limit].reset_index(drop=True)
        totals = None
        if self.totals is not None:  # the tool's own sums include what has just been cut
            totals = self.totals.filter(regex="^(cpu|span_ns|interval_ns|max_at_most_ns|.*max_ns)$").copy()
            for name in totals.filter(like="max_"):
                totals[name] = totals[name].astype("Int64").where(totals[name] >= limit)
        return replace(self, events=events, histogram=histogram, totals=totals, threshold_ns=limit, notes=notes)

    def metadata(self) -> dict[str, Any]:
        """Return all that is stored besides the tables."""
        plain = ("quantity", "format", "cpus", "span_ns", "threshold_ns", "host", "notes")
        return {name: getattr(self, name) for name in plain} | {"lost": dict(self.lost), "details": dict(self.details)}

    def digest(self) -> str:
        """Return a SHA-256 digest of the content, the same wherever it was read from."""
        content = hashlib.sha256(json.dumps(self.metadata(), sort_keys=True, default=int).encode())
        for table in self.tables.values():
            content.update(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())
        if self.instructions is not None:
            content.update(files.digest(self.instructions.path).encode())
        return content.hexdigest()

    def save(self, path: files.PathLike) -> None:
        """Write the recording as Parquet, whole or not at all."""
        if self.instructions is None:
            parquet.write(path, self.metadata(), self.tables)
        elif isinstance(self.instructions, clone.Clone | PackedTrace):
            clone.write(path, self.metadata(), self.instructions.arrays)
        else:
            store.write(path, self.metadata(), self.instructions, self.sync)

    def __repr__(self) -> str:
        span = f", {format_time(self.span_ns)}" if self.span_ns else ""
        tables = (
            ", ".join(f"{name}: {len(table):,} rows" for name, table in self.tables.items())
            or "a clone" * self.is_clone
            or "a whole system" * (self.system is not None)
        )
        size = counted(self.ranks, "rank") if self.ranks else f"{len(self.cpus)} CPUs"
        return f"<Recording of {self.quantity}, {size}{span}, {tables}>"


def with_file(recording: Recording, path: files.PathLike) -> Recording:
    """Return it with its file's path and digest. Unlike `replace`, this does not check every event again."""
    named = copy.copy(recording)
    vars(named).update(path=str(path), file_digest=files.digest(path))
    return named


def digests(recordings: Iterable[Recording]) -> dict[str, str]:
    """Return, for a result's provenance, the digest of each recording's file, or else of its content."""
    return {
        each.path or f"recording {number}": each.file_digest or each.digest()
        for number, each in enumerate(recordings, 1)
    }


def _tidy_events(events: pd.DataFrame, name: str) -> pd.DataFrame:
    """Check the columns, give them their types and order, and sort the rows by start."""
    if "duration_ns" not in events:
        raise InputError(f"{name}: its events have no column duration_ns. Add it.")
    # Columns that are tidy already are shared, not copied: a large trace fills most of the memory allowed.
    tidy = events.copy(deep=False)
    tidy.index = pd.RangeIndex(len(tidy))
    if "cpu" not in tidy:
        tidy.insert(0, "cpu", 0)
    whole = [column for column in ("cpu", "start_ns", "duration_ns", "detour") if column in tidy]
    for column in whole:
        values = tidy[column]
        if len(values) and not (pd.api.types.is_numeric_dtype(values) and values.between(0, 2**62).fillna(False).all()):
            raise InputError(f"{name}: the events' {column} has a value that is negative, missing or no number.")
        if values.dtype != np.int64:
            tidy[column] = (values.round() if len(values) else values).astype(np.int64)
    if "source" in tidy:
        tidy["source"] = _tidy_sources(tidy["source"])
    if "start_ns" in tidy and ((starts := tidy["start_ns"].to_numpy())[1:] < starts[:-1]).any():
        tidy = tidy.sort_values("start_ns", kind="stable", ignore_index=True)
    order = whole + [column for column in tidy.columns if column not in whole]
    return tidy if order == list(tidy.columns) else tidy[order]


def _tidy_sources(sources: "pd.Series[Any]") -> "pd.Series[Any]":
    """Return the names as categories that are all in use, and sorted."""
    if sources.isna().any():
        sources = sources.astype(object).fillna("unattributed")
    named = sources.astype("category")
    used = np.zeros(len(named.cat.categories), bool)
    used[named.cat.codes.to_numpy()] = True
    if not used.all():
        named = named.cat.remove_unused_categories()
    named = named.cat.rename_categories(str)
    return named.cat.reorder_categories(sorted(named.cat.categories))
