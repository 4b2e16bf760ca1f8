"""Run each technique in each setting, and pair it with the baseline. Figures share their runs."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import jitterlab as jl
from jitterlab.studies.claims import trials_of
from jitterlab.studies.schedtask import published, scenarios
from jitterlab.studies.schedtask.scenarios import BASELINE, Scale

MAIN, USUAL, BAGS, UNSCALED = "main", "usual", "bags", "unscaled"
_OFFLOAD = "selective-offload"

# Each of these maps the levels of a figure to the names of their runs.
LOADS = {1: "1X", 2: USUAL, 4: "4X", 8: "8X"}
ICACHES = {16: "16KiB i-cache", 32: USUAL, 64: "64KiB i-cache"}
HIERARCHIES = {1: "config 1", 2: "config 2", 3: USUAL}
CORES = {8: "8 cores", 16: "16 cores", 24: "24 cores", 32: USUAL}
OPTIONS = {"call_graph": "prefetcher", "trace_cache": "trace cache"}
STEALING = {"none": "steal none", "same": "steal same", "similar": "schedtask", "busiest": "steal busiest"}
WIDTHS = {bits: "schedtask" if bits == 512 else f"{bits} bits" for bits in published.HEATMAP_GAINS}
EXACT = "exact ranking"
THRESHOLDS = {  # by dilution and matched lines. They show how much SLICC's defaults hold it back
    pair: "slicc" if pair == (jl.Slicc().dilution, jl.Slicc().matched) else "slicc {} {}".format(*pair)
    for pair in itertools.product((10, 20, 40, 60), (4, 8))
}

SENSITIVITIES = {  # with the published gains
    "load": (LOADS, published.LOAD_GAINS),
    "icache_kib": (ICACHES, published.ICACHE_GAINS),
    "config": (HIERARCHIES, published.HIERARCHY_GAINS),
    "cores": (CORES, published.CORE_GAINS),
}
SETTINGS: dict[str, dict[str, Any]] = {
    **{name: {"workload.load": load} for load, name in LOADS.items()},
    **{name: {"machine.memory.caches.l1i.size": f"{size}KiB"} for size, name in ICACHES.items()},
    HIERARCHIES[1]: scenarios.two_levels(18),
    HIERARCHIES[2]: scenarios.two_levels(8),
    **{name: scenarios.with_cores(cores) for cores, name in CORES.items()},
    **{name: {f"machine.memory.{key}": {}} for key, name in OPTIONS.items()},
}
del SETTINGS[USUAL]
VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {  # a technique, and its changed keys
    **{name: ("schedtask", {"stealing": rule}) for rule, name in STEALING.items()},
    **{name: ("schedtask", {"heatmap_bits": bits}) for bits, name in WIDTHS.items()},
    EXACT: ("schedtask", {"ranking": "exact"}),
    **{name: ("slicc", {"dilution": misses, "matched": lines}) for (misses, lines), name in THRESHOLDS.items()},
}
del VARIANTS["schedtask"], VARIANTS["slicc"]


class Design(NamedTuple):
    """The `programs` of the comparison and the `bags` run at the `main` scale, and `varied` in all other settings.

    For `unscaled`, Linux and SchedTask run again with the paper's own periods.
    """

    main: Scale
    others: Scale
    programs: Sequence[str]
    varied: Sequence[str]
    bags: Sequence[str]
    unscaled: Sequence[str]


# The others have SuperFunctions of up to millions of instructions. A scheduler without time slices gives those all the
# cores at first, so a short run would measure only them.
_BRIEF = ("find", "apache", "mailsrvio")
FULL = Design(scenarios.LONG, scenarios.SHORT, published.PROGRAMS, _BRIEF, published.BAGS, _BRIEF[:2])
QUICK = Design(scenarios.QUICK, scenarios.QUICK, _BRIEF, ("apache",), ("apache+mailsrvio",), ())


class _Runner(NamedTuple):
    """Runs sweeps at one scale, into one store."""

    scale: Scale
    seed: int
    store: Path
    recordings: Mapping[str, Path]

    def sweep(
        self, base: jl.Scenario, programs: Sequence[str], schedulers: Mapping[str, object], **more: Any
    ) -> pd.DataFrame:
        """Return a row for each program under each scheduler. `more` may add `factors`, and `exclude` their rows."""
        workloads = [scenarios.workload(program, base, self.recordings) for program in programs]
        lists: dict[str, list[Any]] = {"workload": workloads, "scheduler": [*schedulers.values()]}
        base = base.update({key: levels[0] for key, levels in lists.items()})
        factors = {key: levels for key, levels in lists.items() if len(levels) > 1} | more.pop("factors", {})
        done = jl.sweep(
            base, factors=factors, replications=1, seed=self.seed, out=self.store, jobs=-1, retry_failed=True, **more
        )
        rows = trials_of(done)
        names = pd.DataFrame(
            itertools.product(schedulers, programs), columns=["technique", "program"], index=rows.index
        )
        return pd.concat([names, rows.drop(columns=[*factors]).select_dtypes("number").astype(float)], axis=1)

    def compare(self, setting: str, changes: Mapping[str, Any], programs: Sequence[str]) -> pd.DataFrame:
        """Run Linux and the five techniques on the changed machine, which for SelectiveOffload has twice the cores."""
        base = scenarios.machine(self.scale).update(changes)
        kinds = sorted((BASELINE, *published.TECHNIQUES), key=_OFFLOAD.__eq__)  # last, as its rows will be
        schedulers = {kind: scenarios.scheduler(kind, self.scale) for kind in kinds}
        *others, offload = schedulers.values()
        usual, twice = base.cores, 2 * base.cores
        exclude = [{"machine.cores": usual, "scheduler": offload}, {"machine.cores": twice, "scheduler": others}]
        rows = self.sweep(base, programs, schedulers, factors={"machine.cores": [usual, twice]}, exclude=exclude)
        return rows.assign(setting=setting)


def _load_kernels() -> None:
    """Simulate a moment, so that every sweep's workers fork with the kernels, and none compiles or loads its own."""
    jl.simulate(scenarios.machine(Scale(1, 1)).update(scenarios.with_cores(min(CORES))))


def run_all(design: Design, seed: int, store: Path, recordings: Mapping[str, Path]) -> pd.DataFrame:
    """Return a row a run, with its `setting`, `technique`, `program`, measures and gains."""
    _load_kernels()
    scale, runner = design.others, _Runner(design.others, seed, store, recordings)
    longer = runner._replace(scale=design.main)
    parts = [longer.compare(MAIN, {}, design.programs), runner.compare(USUAL, {}, design.varied)]
    variants = {name: scenarios.scheduler(kind, scale) | keys for name, (kind, keys) in VARIANTS.items()}
    parts.append(runner.sweep(scenarios.machine(scale), design.varied, variants).assign(setting=USUAL))
    parts.append(longer.compare(BAGS, {"workload.load": 1}, design.bags))
    parts += [runner.compare(setting, changes, design.varied) for setting, changes in SETTINGS.items()]
    if design.unscaled:
        pair = {kind: scenarios.scheduler(kind, scenarios.UNSCALED) for kind in (BASELINE, "schedtask")}
        parts.append(
            runner.sweep(scenarios.machine(scenarios.UNSCALED), design.unscaled, pair).assign(setting=UNSCALED)
        )
    return with_gains(pd.concat(parts, ignore_index=True))


def with_gains(runs: pd.DataFrame) -> pd.DataFrame:
    """Add each run's changes from the baseline of its setting and program.

    `gain` counts the instructions of SuperFunctions, and `throughput_gain` the schedulers' too. A bag's `gain` is in
    weighted throughput.
    """
    keys = ["setting", "program"]
    base = runs[keys].merge(runs[runs["technique"] == BASELINE], on=keys, how="left").set_axis(runs.index)
    ratios = {
        "gain": "instructions_per_second",
        "events_gain": "events_per_second",
        "throughput_gain": "retired_per_second",
        "interrupt_delay": "interrupt_response_ns",
    }
    added = {name: runs[key] / base[key] - 1 for name, key in ratios.items()}
    alone = _alone(runs)
    added["gain"] = (_weighted(runs, alone) / _weighted(base, alone) - 1).fillna(added["gain"])
    added |= {f"{key}_change": runs[key] - base[key] for key in runs if "_hit" in str(key) and _is_figure(str(key))}
    kept = [key for key in runs if _is_figure(str(key)) and key not in ("treatment", "replication", "replications")]
    return pd.concat([runs[["setting", *(key for key in kept if key != "setting")]], pd.DataFrame(added)], axis=1)


def _alone(runs: pd.DataFrame) -> "pd.Series[float]":
    """Return the instructions a second of each program's own code and calls, when Linux runs nothing else."""
    rows = runs[(runs["setting"] == MAIN) & (runs["technique"] == BASELINE)].set_index("program")
    return rows["instructions_per_second"] * (rows["application_share"] + rows["system_call_share"])


def _weighted(runs: pd.DataFrame, alone: "pd.Series[float]") -> "pd.Series[float]":
    """Return each bag's sum of its programs' speeds over their speeds alone, and NaN for a run that is no bag."""
    speeds = runs.reindex(columns=[f"instructions_per_second[{program}]" for program in alone.index])
    return speeds.set_axis(alone.index, axis=1).div(alone).sum(axis=1, min_count=1)


def _is_figure(key: str) -> bool:
    """Tell a figure from the bounds of its interval, which one replication leaves unknown."""
    return not key.removesuffix("_ns").endswith(("_low", "_high"))
