"""The JSON of hyperfine, Google Benchmark, JMH and pytest-benchmark, as a row a run with its `time` in seconds."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from jitterlab.base.errors import InputError, shown
from jitterlab.base.units import counted, parse_time_unit

IN_ONE_PROCESS = ("Google Benchmark", "pytest-benchmark")
_ABSENT = "none"  # the level of a parameter in a benchmark that does not have it
_SETTING = re.compile(r"(min_time|min_warmup_time|iterations|repeats):.*|(real|manual|process)_time")
_TO_KEEP_RUNS = {
    "Google Benchmark": "Run without --benchmark_report_aggregates_only.",
    "pytest-benchmark": "Run with --benchmark-json, or add --benchmark-save-data.",
}
_AGGREGATE_SUFFIX = re.compile(r"_(mean|median|stddev|cv|BigO|RMS)$")
_NAMED_OBJECT = re.compile(r"^UNSERIALIZABLE\[<(?:built-in )?(?:function|class) '?([\w.]+)(?:'| at \w+)?>\]$")
_NOT_COUNTERS = {"family_index", "per_family_instance_index", "repetitions", "repetition_index", "threads", "real_time"}


class Run(NamedTuple):
    levels: dict[str, str]
    figures: dict[str, float]
    failure: str | None = None


class Benchmarks(NamedTuple):
    tool: str
    frame: pd.DataFrame
    factors: list[str]
    warnings: list[str]
    response: str
    process: str | None  # the column that tells which runs of a treatment shared a process


def read_benchmarks(path: str, text: str) -> Benchmarks:
    """Read any tool's JSON. The rows are in the order that they ran, with a `status` and a `reason` as in a sweep."""
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: the JSON is damaged ({error.msg}). Mend that line.") from None
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}: the JSON cannot be read ({error}). Export it again.") from None
    tool, reader, entries = _recognise(path, document)
    warnings: list[str] = []
    try:
        runs = reader(entries, warnings)
    except KeyError as error:
        raise InputError(f"{path}: an entry has no {error}. Export it again with {tool}.") from None
    except (TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise InputError(f"{path}: an entry cannot be read ({error}). Export it again.") from None
    if not runs:
        raise InputError(f"{path} holds no single run. {_TO_KEEP_RUNS.get(tool, 'Export it again.')}")

    frame = pd.DataFrame([run.figures for run in runs], dtype=float)
    frame["status"] = ["ok" if run.failure is None else "failed" for run in runs]
    frame["reason"] = [run.failure or "" for run in runs]
    factors = []
    for name in dict.fromkeys(name for run in runs for name in run.levels):
        texts = [run.levels.get(name, _ABSENT) for run in runs]
        if len({text for text, run in zip(texts, runs, strict=True) if run.failure is None}) > 1:
            factors.append(f"{name} (parameter)" if name in frame else name)
            frame[factors[-1]] = pd.Categorical(texts)
    if tool in IN_ONE_PROCESS:
        warnings.append(
            f"{tool} times every run in one process. What differs from one process to the next, such as the layout "
            "of memory, is not in the intervals."
        )
    if tool == "JMH":
        rates = all(entry["mode"] == "thrpt" for entry in entries)
        return Benchmarks(tool, frame, factors, warnings, "throughput" if rates else "time", "fork")
    return Benchmarks(tool, frame, factors, warnings, "time", None)


def _recognise(path: str, document: Any) -> tuple[str, Callable[[Any, list[str]], list[Run]], list[Any]]:
    """Return the tool that wrote a document, the reader of its entries, and those."""
    if isinstance(document, list):
        if document and all(isinstance(entry, dict) and "primaryMetric" in entry for entry in document):
            return "JMH", _jmh, document
    elif isinstance(document.get("results"), list):
        return "hyperfine", _hyperfine, document["results"]
    elif isinstance(document.get("benchmarks"), list):
        if "machine_info" in document:
            return "pytest-benchmark", _pytest, document["benchmarks"]
        return "Google Benchmark", _google, document["benchmarks"]
    raise InputError(
        f"{path} is JSON, but not from hyperfine --export-json, Google Benchmark, JMH or pytest-benchmark. "
        "Save the runs as CSV."
    )


def _with_parameters(levels: dict[str, str], parameters: dict[str, Any] | None) -> dict[str, str]:
    """Add a benchmark's parameters to the levels that its tool gives it."""
    named = {f"{name} (parameter)" if name in levels else name: value for name, value in (parameters or {}).items()}
    return levels | {name: str(value) for name, value in named.items()}


def _jmh(entries: list[dict[str, Any]], warnings: list[str]) -> list[Run]:
    """Return a run for each iteration, with the `time` of one operation and the `throughput` in a second."""
    classes = {entry["benchmark"].rpartition(".")[0] for entry in entries}
    runs, fork = [], 0
    for entry in entries:
        name = entry["benchmark"].rpartition(".")[2] if len(classes) == 1 else entry["benchmark"]
        metric, threads = entry["primaryMetric"], int(entry.get("threads", 1))
        levels = {"benchmark": name, "mode": str(entry["mode"]), "threads": str(threads)}
        levels = _with_parameters(levels, entry.get("params"))
        above, below = metric["scoreUnit"].split("/")
        seconds = parse_time_unit(below if above == "ops" else above) / 1e9
        for iterations in metric["rawData"] if "rawData" in metric else metric["rawDataHistogram"]:
            fork += 1
            for score in iterations:
                if isinstance(score, list):  # the mode `sample` gives pairs of a time and its count
                    score = sum(time * count for time, count in score) / sum(count for _, count in score)
                # A throughput is summed over the threads, and a time is not.
                time = threads * seconds / float(score) if above == "ops" else float(score) * seconds
                runs.append(Run(levels, {"time": time, "throughput": threads / time, "fork": fork}))
    return runs


def _pytest(entries: list[dict[str, Any]], warnings: list[str]) -> list[Run]:
    """Return a run for each round, with the time of one call."""
    modules = {entry["fullname"].partition("[")[0].rpartition("::")[0] for entry in entries}
    runs = []
    for entry in entries:
        name = entry["name" if len(modules) == 1 else "fullname"].partition("[")[0]
        parameters = {key: _NAMED_OBJECT.sub(r"\1", str(value)) for key, value in (entry.get("params") or {}).items()}
        levels = _with_parameters({"benchmark": name}, parameters)
        runs += [Run(levels, {"time": float(time)}) for time in entry["stats"].get("data", ())]
    return runs


def _hyperfine(results: list[dict[str, Any]], warnings: list[str]) -> list[Run]:
    parameters = [{name: str(value) for name, value in entry.get("parameters", {}).items()} for entry in results]
    runs = []
    for entry, levels, command in zip(results, parameters, _commands(results, parameters), strict=True):
        own = _with_parameters({"command": command}, levels)
        runs += [Run(own, {"time": float(time)}) for time in entry["times"]]
        if failed := sum(code != 0 for code in entry.get("exit_codes", ())):
            warnings.append(
                f"{shown(entry['command'])} ended with an error in {counted(failed, 'run')}. "
                "Those times are kept, since hyperfine was told to ignore failures."
            )
    return runs


def _commands(results: list[dict[str, Any]], parameters: list[dict[str, str]]) -> list[str]:
    """Name the command that each entry came from, before hyperfine put the parameters in.

    Every setting of the parameters lists the commands in the same order.
    """
    seen: Counter[str] = Counter()
    entries = defaultdict(list)
    for index, levels in enumerate(parameters):
        setting = repr(sorted(levels.items()))
        entries[seen[setting]].append(index)
        seen[setting] += 1
    names = [""] * len(results)
    for position, indices in entries.items():
        templates = Counter(_template(str(results[index]["command"]).strip(), parameters[index]) for index in indices)
        name = templates.most_common(1)[0][0]
        name = f"{name} ({position + 1})" if name in names else name
        for index in indices:
            names[index] = name
    return names


def _template(command: str, levels: dict[str, str]) -> str:
    names = {value: name for name, value in levels.items() if value}
    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(pattern, lambda match: f"{{{names[match[0]]}}}", command) if names else command


def _google(entries: list[dict[str, Any]], warnings: list[str]) -> list[Run]:
    runs, settings = [], []
    for entry in entries:
        # Before version 1.5, only its name marked an aggregate.
        older = "aggregate" if _AGGREGATE_SUFFIX.search(entry["name"]) else "iteration"
        if entry.get("run_type", older) == "aggregate":
            continue
        levels, setting = _split_name(entry.get("run_name", entry["name"]))
        settings.append(setting)
        if entry.get("error_occurred") or entry.get("skipped"):
            runs.append(Run(levels, {}, str(entry.get("error_message") or entry.get("skip_message") or "skipped")))
            continue
        seconds = parse_time_unit(entry["time_unit"]) / 1e9
        counters = {key: value for key, value in entry.items() if type(value) in (int, float)}
        figures = {key: float(value) for key, value in counters.items() if key not in _NOT_COUNTERS}
        times = {"time": float(entry["real_time"]) * seconds, "cpu_time": float(entry["cpu_time"]) * seconds}
        runs.append(Run(levels, figures | times))

    variants = defaultdict(set)
    for run, setting in zip(runs, settings, strict=True):
        variants[repr(run.levels)].add(setting)
    if any(len(found) > 1 for found in variants.values()):  # only the settings tell some benchmarks apart
        for run, setting in zip(runs, settings, strict=True):
            run.levels["benchmark"] += setting
    return runs


def _split_name(name: str) -> tuple[dict[str, str], str]:
    """Split a name such as Copy/size:64/8/real_time/threads:2 into its levels and its timing settings."""
    family, *parts = name.split("/")
    levels, setting, position = {"benchmark": family, "threads": "1"}, "", 0
    for part in parts:
        if _SETTING.fullmatch(part):
            setting += "" if part.startswith("repeats:") else f"/{part}"
        elif argument := re.fullmatch(r"(?:(.*[^:]):)?(-?[0-9]+)", part):
            position += 1
            key = argument[1] or f"arg{position}"
            levels["benchmark (parameter)" if key == "benchmark" else key] = argument[2]
        else:
            levels["benchmark"] += f"/{part}"
    return levels, setting
