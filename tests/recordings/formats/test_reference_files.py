"""Real files of each tool give the figures that their list, SOURCES.tsv, states."""

import csv
import json
import re

import pytest

import jitterlab as jl

TICKS = {"unit": "1GHz"}  # so that a tick is a nanosecond
OPTIONS = {
    "v2.4-nsecs.txt": {"unit": "ns"},
    "llnl_0_counts.dat": TICKS,
    "llnl_0_times.dat": TICKS,
    "serial_0_times.dat": TICKS,
}


def total(recording, name, unit=1):
    return (recording.totals[name] / unit).tolist()


def lengths(recording):
    return recording.detours()["duration_ns"]


def buckets(recording, overflows):
    histogram = recording.histogram
    sums = histogram["count"].where(histogram["high_ns"].isna() == overflows, 0).groupby(histogram["cpu"]).sum()
    return sums.tolist()


def of_cyclictest_hist(r):
    return {
        "threads": len(r.cpus),
        "in-range samples per thread": buckets(r, False),
        "max_us": total(r, "max_ns", 1000),
        "overflows": buckets(r, True),
    }


def of_cyclictest_json(r):
    figures = {"cpus": list(r.cpus), "histogram sums": buckets(r, False), "cycles": total(r, "events")}
    return figures | {"max_us": total(r, "max_ns", 1000), "max_ns": total(r, "max_ns")}


def of_cyclictest_verbose(r):
    by_thread, unit = r.events.groupby("cpu")["duration_ns"], 1 if "nsecs" in r.path else 1000
    return {"threads": len(r.cpus), "samples": by_thread.size().tolist(), "max": (by_thread.max() / unit).tolist()}


def of_ftrace(r):
    figures = {"cpus with events": len(r.cpus), "span_s": r.span_ns / 1e9, **r.details["event_counts"]}
    for kind, name in (("irq", "irq_handler"), ("softirq", "softirq")):
        own = r.events[r.events["kind"] == kind]
        ends = (own["start_ns"] + own["duration_ns"]).groupby(own["detour"]).max()
        gross = ends - own.groupby("detour")["start_ns"].min()
        figures |= {f"{name} pairs": len(gross), f"{name} pairs gross_us": gross.sum() / 1000}
    return figures


def of_hwlatdetect(r):
    return {
        "samples": len(r.events),
        "max_us": lengths(r).max() / 1000,
        "sum of max(inner,outer)": lengths(r).sum() / 1000,
    }


def of_oslat(r):
    overflows = r.histogram[r.histogram["high_ns"].isna()].groupby("cpu")["count"].sum()
    return {
        **dict.fromkeys(("cores", "cpus"), list(r.cpus)),  # noqa: RUF024
        **dict.fromkeys(("loop iterations per core", "histogram sums"), total(r, "passes")),
        "last bucket": [overflows.get(cpu, 0) for cpu in r.cpus],
        "max_us": total(r, "max_ns", 1000),
    }


def of_osnoise_trace(r):
    if r.quantity == "wakeup":
        irq = {"irq samples": r.events["irq_ns"].count(), "irq samples max_ns": r.events["irq_ns"].max()}
        return irq | {"thread samples": len(r.events), "thread samples max_ns": lengths(r).max()}
    if r.events is None:
        noise = {"noise_us": sum(total(r, "total_ns", 1000)), "max_single_us": max(total(r, "max_ns", 1000))}
        return noise | {"period lines": r.details["periods"]}
    figures = {f"{name} n": count for name, count in r.details["event_counts"].items()}
    figures |= {f"{name} n sum_ns": length for name, length in r.details["event_totals_ns"].items()}
    return figures | {"sample_threshold n": len(lengths(r)), "sample_threshold n sum_ns": lengths(r).sum()}


def of_perf_script(r):
    return {"samples": sum(total(r, "samples")), "cpus": len(r.cpus), "span_s": r.span_ns / 1e9}


def of_perf_timehist(r):
    rows = r.details["event_counts"]["sched_switch"]
    return {"rows": rows, "cpus": list(r.cpus), "non-idle run_ms": lengths(r).sum() / 1e6}


def of_rtla_hist(r):
    maxima = r.totals[[name for name in ("irq_max_ns", "max_ns") if name in r.totals]]
    sums = [count for count in buckets(r, False) for _ in maxima.columns]
    return {"columns": maxima.size, "column sums": sums, "max_us": (maxima.to_numpy(float).ravel() / 1000).tolist()}


def of_rtla_top(r):
    longest = max(total(r, "max_ns", 1000))
    if r.quantity == "wakeup":
        counts = {"cpus": len(r.cpus), "total count": sum(total(r, "events"))}
        return counts | {"max irq_us": max(total(r, "irq_max_ns", 1000)), "max thread_us": longest}
    sums = {"last frame: runtime_us": sum(total(r, "span_ns", 1000)), "noise_us": sum(total(r, "total_ns", 1000))}
    return sums | {"cpus": list(r.cpus), "max_single_us": longest}


def of_ftq(r):
    if "times" in r.path:
        return {"samples": len(r.events), "max - min": r.events["start_ns"].max()}
    return {"samples": len(r.events), "max": r.details["best_count"], "sum": r.details["total_count"]}


def of_fwq(r):
    return {"samples": len(r.events), "min cycles": r.details["best_ticks"], "sum": r.details["total_ticks"]}


def of_netgauge(r):
    rounding = {"abs": len(r.events) / 2}
    return {
        "detours": len(r.events),
        "sum_ns": pytest.approx(lengths(r).sum(), **rounding),
        "max_ns": pytest.approx(lengths(r).max(), abs=0.5),
        "last start_ns": pytest.approx(r.events["start_ns"].max(), abs=0.5),
    }


def of_sysjitter(r):
    if r.events is not None:
        return {"interruptions": len(r.events), "sum_ns": lengths(r).sum(), "max_ns": lengths(r).max()}
    sums = {"int_max(ns)": total(r, "max_ns"), "int_total(ns)": total(r, "total_ns")}
    return sums | {"core_i": list(r.cpus), "int_n": buckets(r, False)}


FIGURES = {name[3:].replace("_", "-"): function for name, function in list(globals().items()) if name.startswith("of_")}
# Facts of a file's layout, and raw figures that a recording does not keep.
NOT_KEPT = {"rtla-top": {"frames"}, "ftq": {"min count", "min tick", "max", "sum"}, "fwq": {"max"}}


def stated_figures(answer):
    """Read "a=1 b=2 (how); c=[3, 4]" as a, "a b" and c."""
    figures = {}
    for part in re.split(r"; |, (?=[a-z])", re.sub(r" \([^()]*\)", "", answer)):
        pairs = re.findall(r"\s*([^=]+)=(\[.*?\]|[\d.]+)", part)
        for position, (name, value) in enumerate(pairs):
            figures[f"{pairs[0][0]} {name}" if position else name] = json.loads(value)
    if "min tick" in figures:
        figures["max - min"] = figures["max"] - figures["min tick"]
    return figures


@pytest.mark.parametrize("folder", FIGURES)
def test_each_file_gives_its_figures(reference, folder):
    with open(reference / "recordings" / "SOURCES.tsv", newline="") as listing:
        listed = list(csv.DictReader(listing, delimiter="\t"))
    assert {row["file"].split("/")[0] for row in listed} == set(FIGURES)
    for row in (row for row in listed if row["file"].startswith(f"{folder}/")):
        path = reference / "recordings" / row["file"]
        found = FIGURES[folder](jl.read(path, **OPTIONS.get(path.name, {})))
        stated = stated_figures(row["right_answer"])
        assert stated.keys() - found.keys() <= NOT_KEPT.get(folder, set()), path.name
        for name in stated.keys() & found.keys():
            expected = pytest.approx(stated[name], rel=1e-12) if isinstance(found[name], float) else stated[name]
            assert found[name] == expected, f"{path.name}: {name}"
