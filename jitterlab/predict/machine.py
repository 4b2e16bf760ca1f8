"""`record machine`: measure this machine's caches and memory, and write them as a scenario's machine."""

import sys
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import tomli_w

from jitterlab.analysis.plateaus import Plateau, plateaus
from jitterlab.base import files, guard
from jitterlab.base.errors import InputError, JitterlabError
from jitterlab.base.limits import require_memory
from jitterlab.base.units import format_size, format_time
from jitterlab.display.charts import Axis, Curves, Series
from jitterlab.display.result import Layout, Result
from jitterlab.parts.memory.modules import MOST_PREFETCHES
from jitterlab.probes import cpus as host_cpus
from jitterlab.probes.topology import HostCache, Topology, read_topology

_SMALLEST, _FINE_UNTIL, _LARGEST = 2**12, 2**26, 2**30
_PAGES = np.round(2 ** np.arange(6, 14.1, 0.5)).astype(int)  # 64 MiB of the usual pages
_AS_STATED = 1.5  # a size that is measured within this factor of Linux's is that
_LEAST_TLB_CYCLES, _TLB_WAYS = 4, 8
_HEADER = """# This machine, from `jitterlab record machine`. Use it as: jitterlab run FILE --program RECORDING
# Not measured: the core's width, window, store_buffer and mispredict_penalty, and memory's bandwidth.
"""


class Timings(NamedTuple):
    """What the loops took, in nanoseconds."""

    cycle: float
    chase: "pd.Series[float]"  # by footprint
    page_walks: "pd.Series[float]"  # by pages: a load on small pages, less one on huge pages
    overlapped: float
    streamed: float
    transfer: float | None


@guard.guarding()
def record_machine(output: files.PathLike | None = None, *, cpus: object = None) -> Result:
    """Measure the clock, the caches, the TLB and main memory by chasing pointers. `output` is the scenario to write.

    It describes the `cpus`, by default all that this process may use. The result's `provenance["machine"]` is the
    table that `Scenario(machine=...)` takes.
    """
    if sys.platform != "linux":
        raise InputError("record machine needs Linux. Record there, and bring the file here.")
    if output is not None:
        files.require_writable(output)
        files.require_no_record(output)
    topology = read_topology(host_cpus.choose_cpus(cpus, None))
    result = describe(topology, _measure(topology))
    if output is not None:
        scenario = {"machine": result.provenance["machine"], "scheduler": {"kind": "eevdf"}}
        try:
            files.write_text(output, f"{_HEADER}\n{tomli_w.dumps(scenario)}")
        except JitterlabError as error:
            raise files.WriteError(f"{error} The machine was: {scenario['machine']}") from None
    return result


def _measure(topology: Topology) -> Timings:
    from jitterlab.probes import pointer_chase

    largest = min(
        max(1 << (max(each.size for each in topology.sharers) * 3 // 2).bit_length(), 2 * _FINE_UNTIL), _LARGEST
    )
    require_memory(2 * largest, "Chasing pointers", "Free some memory.")
    powers = [
        *np.arange(np.log2(_SMALLEST), np.log2(_FINE_UNTIL), 1 / 3),
        *range(_FINE_UNTIL.bit_length() - 1, largest.bit_length()),
    ]
    sizes = [round(2**power / pointer_chase.LINE) * pointer_chase.LINE for power in powers]
    first, allowed = topology.cpus[0][0], host_cpus.allowed_cpus()
    host_cpus.pin({first})
    try:
        huge = pointer_chase.Arena(largest, huge=True)
        small = pointer_chase.Arena(int(_PAGES[-1]) * pointer_chase.PAGE, huge=False)
        pages = [count for count in _PAGES.tolist() if count * pointer_chase.PAGE <= largest]
        # Each is measured in two passes, so that a neighbour's burst spoils neither figure alone.
        cycles, chases, walks = [], [], []
        for _ in range(2):
            cycles.append(pointer_chase.cycle_ns())
            chases.append([huge.latency_ns(size) for size in sizes])
            walks.append([[arena.page_latency_ns(count) for arena in (small, huge)] for count in pages])
        overlapped, streamed = huge.overlapped_ns(), huge.streamed_ns()
    finally:
        host_cpus.pin(set(allowed))
    transfer = pointer_chase.transfer_ns(first, topology.cpus[1][0]) if len(topology.cpus) > 1 else None
    page_walks = pd.Series(np.min(walks, axis=0) @ [1, -1], pages)
    return Timings(min(cycles), pd.Series(np.min(chases, axis=0), sizes), page_walks, overlapped, streamed, transfer)


def least_report() -> Result:
    """Return a report of no real machine, which shows before a run what can be asked of its summary."""
    chase = pd.Series([1.0, 9.0], [_SMALLEST, _LARGEST])
    topology = Topology([(0,)], {HostCache(1, "data", _SMALLEST, 1, 64): 1}, None, [])
    return describe(topology, Timings(1.0, chase, chase * 0, 1.0, 1.0, None))


def describe(topology: Topology, timings: Timings) -> Result:
    """Turn the timings into a machine. Linux gives each cache's ways, line and sharers."""
    from jitterlab.probes.pointer_chase import PAGE

    stated = [cache for cache in topology.sharers if cache.holds != "instructions"]
    *levels, memory = plateaus(timings.chase.index, timings.chase, len(stated) + 1)
    if not levels:
        raise JitterlabError("Loads took as long at every footprint, so no cache shows. Measure on an idle machine.")
    hit_ns, warnings = levels[0].latency, list(topology.warnings)
    caches = {each.name: each._asdict() for each in topology.sharers if each.holds == "instructions"}
    rows: list[tuple[Any, ...]] = []
    for cache, level in zip(stated, levels, strict=False):
        size, cycles = _size(cache, level), (level.latency - hit_ns) / timings.cycle
        caches[cache.name] = cache._asdict() | {"size": size, "latency": round(cycles, 1)}
        rows.append((cache.name, size, cache.size, level.latency, level.latency / timings.cycle))
        if size != cache.size:
            warnings.append(
                f"Linux gives {format_size(cache.size)} for the {cache.name}, and one core gets {format_size(size)} of "
                "it, which is the size written. Other machines on this host, or a partition, may hold the rest."
            )
    warnings += [f"The {cache.name} does not show in the timings, and is left out." for cache in stated[len(levels) :]]
    rows.append(("memory", None, None, memory.latency, memory.latency / timings.cycle))
    for cache, sharers in topology.sharers.items():
        if cache.name in caches:
            caches[cache.name]["shared_by"] = "all" if sharers == len(topology.cpus) > 1 else sharers
    ahead = min(max(round(memory.latency / timings.streamed), 1), MOST_PREFETCHES)
    caches[stated[min(len(levels), 2) - 1].name]["prefetcher"] = {"kind": "stride", "degree": ahead}
    table: dict[str, Any] = {"latency": f"{round(memory.latency - hit_ns)}ns", "page": PAGE, "caches": caches}
    if timings.transfer is not None:
        table["transfer"] = f"{round(timings.transfer)}ns"
    elif len(topology.cpus) > 1:
        warnings.append("Two threads never ran together, so there is no `transfer`. Measure on an idle machine.")
    if tlb := _tlb(timings):
        table["tlbs"] = {"tlb": tlb}
    else:
        warnings.append("Huge pages were no quicker, or are switched off. So the latencies include any TLB misses.")
    core = {
        "load_latency": round(hit_ns / timings.cycle),
        "miss_buffers": max(round(memory.latency / timings.overlapped), 1),
    }
    machine = {
        "cores": len(topology.cpus),
        "frequency": f"{1 / timings.cycle:.3f}GHz",
        "pipeline": core,
        "memory": table,
    }
    summary = {
        "frequency_hz": 1e9 / timings.cycle,
        "memory_latency_ns": memory.latency,
        "transfer_ns": timings.transfer,
    }
    summary |= {"miss_buffers": core["miss_buffers"], "tlb_entries": tlb.get("entries")}
    tables = {
        "levels": pd.DataFrame(rows, columns=["level", "size_bytes", "stated_bytes", "latency_ns", "cycles"]),
        "chase": timings.chase.rename_axis("footprint_bytes").reset_index(name="latency_ns"),
    }
    loads = ", ".join(f"{format_time(row[3], 3)} from {'the ' * bool(row[1])}{row[0]}" for row in rows)
    headline = f"At {1 / timings.cycle:.3g} GHz, a load takes {loads}."
    layout = Layout("Machine", {"chase": _chart(timings.chase, rows)}, details=["chase"])
    return Result(summary, tables, warnings, {"machine": machine}, headline, layout)


def _size(cache: HostCache, level: Plateau) -> int:
    assert level.size is not None
    if level.size > cache.size / _AS_STATED:  # more is that of the levels above, where it is exclusive
        return cache.size
    one_set = cache.ways * cache.line
    return max(round(level.size / one_set), 1) * one_set


def _tlb(timings: Timings) -> dict[str, Any]:
    """Return the last TLB: it ends where a page walk costs half of what it does at the most pages."""
    walks = timings.page_walks
    penalty = float(walks.iloc[-3:].median())
    if penalty < _LEAST_TLB_CYCLES * timings.cycle:
        return {}
    entries = int(walks.index[walks < penalty / 2].max()) if (walks < penalty / 2).any() else int(walks.index[0])
    return {
        "holds": "data",
        "entries": entries // _TLB_WAYS * _TLB_WAYS,
        "ways": _TLB_WAYS,
        "penalty": round(penalty / timings.cycle),
    }


def _chart(chase: "pd.Series[float]", rows: list[tuple[Any, ...]]) -> Curves:
    edges = [chase.index[0], *(row[1] for row in rows[:-1]), chase.index[-1]]
    steps = Series("the machine written", np.repeat(edges, 2)[1:-1] / 1024, np.repeat([row[3] for row in rows], 2))
    series = [Series("measured", chase.index / 1024, chase, "points"), steps]
    return Curves(
        "A pointer chase", Axis("footprint, KiB", "count", log=True), Axis("time of a load", "time", log=True), series
    )
