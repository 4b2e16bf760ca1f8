"""`record network`: measure the costs of messages, and write them as a network's file."""

import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomli_w

from jitterlab.analysis.loggops import BATCHES, Parameters, Timings, fit
from jitterlab.base import files, guard
from jitterlab.base.errors import InputError, JitterlabError, shown
from jitterlab.base.intervals import bound_names
from jitterlab.base.units import counted, format_percent, format_time, parse_size
from jitterlab.display import privacy
from jitterlab.display.charts import Axis, Chart, Curves, Series
from jitterlab.display.result import Layout, Result

WITHIN, BETWEEN = "within-node", "between-nodes"
_WORDS = {WITHIN: "within a node", BETWEEN: "between nodes"}
_ASSUMED_PRESET = "alps"  # a current interconnect is nearer the truth between nodes than shared memory is
_LARGEST_SIZES = range(2**6, 2**26 + 1)
_EAGER_LIMIT = 2**24  # as far as ping_pong.c looks
_POOR_FIT, _BUSY_SHARE = 0.25, 0.9
_KEYS = """# LogGOPS costs from `jitterlab record network`, for --network or a scenario's cluster.network.
# L: latency. o and O: CPU time for each message and byte. g and G: NIC time, likewise. S: the largest eager message.
"""
_REMARKS = {
    WITHIN: "# Only [node] was measured. Between nodes the preset is assumed: put your own costs in its place, and\n"
    "# remove `measured`.\n",
    BETWEEN: "# Only messages between nodes were measured. Those within a node cost the same, unless you add [node].\n",
    "both": "# The first costs hold between nodes, and those under [node] within one.\n",
}


@guard.guarding()
def record_network(
    launcher: str | Sequence[str | files.PathLike], output: files.PathLike | None = None, *, largest: object = "1MiB"
) -> Result:
    """Fit LogGOPS to a ping-pong that `launcher`, such as `mpirun -np 2`, starts. `output` is the TOML file to write.

    Two ranks on one host give the costs within a node, and ranks on two hosts those between nodes. Sizes double from
    one byte to `largest`. `network=` takes the result, or the file. All nodes must share the folder of `output`, or
    else the current one.
    """
    if sys.platform != "linux":
        raise InputError("record network needs Linux. Record there, and bring the file here.")
    from jitterlab.probes.child import words_of
    from jitterlab.probes.mpi.compiler import find_mpi
    from jitterlab.probes.mpi.ping_pong import time_messages

    words = words_of(launcher)
    if (size := parse_size(largest)) not in _LARGEST_SIZES:
        raise InputError(f"largest: {shown(largest)} is out of range. Give a size from 64B to 64MiB.")
    if (program := shutil.which(words[0])) is None:
        raise InputError(
            f"{shown(words[0])}: no such program. Install an MPI or load its module, and name its launcher."
        )
    if output is not None:
        files.require_writable(output, inputs=[program, *words[1:]])
        files.require_no_record(output)
    mpi = find_mpi(words)
    timings = time_messages(words, mpi, size, Path(output or "network").absolute().parent)
    result = report(timings, {"command": privacy.command_text(words), "mpi": mpi.family, "largest_bytes": size})
    if output is not None:
        network = result.provenance["network"]
        text = f"{_KEYS}{_REMARKS[network['measured']]}\n{tomli_w.dumps(network)}"
        try:
            files.write_text(output, text)
        except JitterlabError as error:
            raise files.WriteError(f"{error} The costs were: {network}") from None
    return result


def least_report() -> Result:
    """Return a report of no real network, which shows before a run what can be asked of its summary."""
    times = np.ones((BATCHES, 7))
    return report({WITHIN: Timings(2 ** np.arange(7), times, times, times[:, 0], 1, 1.0)}, {})


def report(timings: Mapping[str, Timings], provenance: dict[str, Any]) -> Result:
    """Fit each path. The summary's plain keys are those between nodes, or within one if there was only one."""
    costs: dict[str, dict[str, Any]] = {}
    rows, tables, sentences, warnings = {}, [], [], []
    for path, measured in timings.items():
        parameters, *bounds = fit(measured)
        tables.append(table := _sizes(path, measured, parameters))
        worst = table.iloc[int(np.argmax(table["misfit"].abs()))]
        rows[path] = _figures(parameters, *bounds) | {"S": measured.largest_eager, "misfit": abs(worst["misfit"])}
        costs[path] = {key: f"{value:f}".rstrip("0").rstrip(".") + "ns" for key, value in parameters._asdict().items()}
        costs[path] |= {"S": _EAGER_LIMIT if measured.largest_eager is None else measured.largest_eager}
        sentences.append(_sentence(path, parameters))
        warnings += _warnings(path, measured, worst)
    which = "both" if len(timings) == 2 else next(iter(timings))
    main = rows.get(BETWEEN) or rows[WITHIN]
    summary = {"measured": which} | main
    summary |= {f"node_{key}": rows[WITHIN][key] if WITHIN in rows else None for key in main}
    network: dict[str, Any] = {"measured": which} | costs.get(BETWEEN, {"preset": _ASSUMED_PRESET})
    network |= {"node": costs[WITHIN]} if WITHIN in costs else {}
    if which == WITHIN:
        sentences.append(f"All ranks were on one host, so between nodes the preset {_ASSUMED_PRESET} is assumed.")
    elif which == BETWEEN:
        sentences.append("No host had two ranks, so the same is assumed within a node.")
    sizes = pd.concat(tables, ignore_index=True)
    charts = {
        "ping-pong": _chart(sizes, "Half a round trip", "measured_ns", "modelled_ns"),
        "overhead": _chart(sizes, "CPU time at each end", "cpu_ns", "modelled_cpu_ns"),
    }
    layout = Layout("Network", charts, fractions=("misfit", "node_misfit"), details=["sizes"] * (which == "both"))
    return Result(summary, {"sizes": sizes}, warnings, provenance | {"network": network}, " ".join(sentences), layout)


def _figures(parameters: Parameters, low: Parameters, high: Parameters) -> dict[str, Any]:
    return {
        name: value
        for key, *values in zip(Parameters._fields, parameters, low, high, strict=True)
        for name, value in zip((f"{key}_ns", *bound_names(f"{key}_ns")), values, strict=True)
    }


def _sizes(path: str, timings: Timings, parameters: Parameters) -> pd.DataFrame:
    measured, modelled = np.median(timings.one_way, axis=0), parameters.one_way(timings.sizes)
    return pd.DataFrame(
        {
            "path": path,
            "bytes": timings.sizes,
            "measured_ns": measured,
            "modelled_ns": modelled,
            "misfit": modelled / measured - 1,
            "cpu_ns": np.median(timings.overhead, axis=0).clip(0),
            "modelled_cpu_ns": parameters.overhead(timings.sizes),
        }
    )


def _sentence(path: str, parameters: Parameters) -> str:
    small = format_time(2 * parameters.o + parameters.L, 3)
    stream = f", and bytes flow at {1 / parameters.G:.3g} GB/s" if parameters.G else ""
    return f"{_WORDS[path].capitalize()} a small message takes {small}{stream}."


def _warnings(path: str, timings: Timings, worst: "pd.Series[Any]") -> list[str]:
    where, found = _WORDS[path].capitalize(), []
    if abs(worst["misfit"]) > _POOR_FIT:
        found.append(
            f"{where}, one line fits badly: at {counted(int(worst['bytes']), 'byte')} it gives "
            f"{format_time(worst['modelled_ns'], 3)} for a measured {format_time(worst['measured_ns'], 3)}. "
            "It fits best at the ends, so give your program's usual size as --largest."
        )
    if timings.cpu_share < _BUSY_SHARE:
        found.append(
            f"{where}, a rank ran for only {format_percent(timings.cpu_share)} of the time. If other work took its "
            "CPU, record again on an idle machine."
        )
    if timings.largest_eager is None:
        found.append(f"{where}, every message up to {_EAGER_LIMIT >> 20} MiB was eager, so the file has that as S.")
    return found


def _chart(sizes: pd.DataFrame, title: str, measured: str, modelled: str) -> Chart:
    series = []
    for path, rows in sizes.groupby("path", sort=False):
        series.append(Series(f"measured {_WORDS[str(path)]}", rows["bytes"], rows[measured], "points"))
        series.append(Series(f"modelled {_WORDS[str(path)]}", rows["bytes"], rows[modelled]))
    return Curves(title, Axis("bytes in a message", "count", log=True), Axis("time", "time", log=True), series)
