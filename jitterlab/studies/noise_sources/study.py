"""The paper's table recomputed, and its synthetic daemons simulated and then found again."""

from dataclasses import replace
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import jitterlab as jl
from jitterlab.display.charts import Axis, Bars, Chart, Curves, Series
from jitterlab.studies.claims import Claim, SetApart, predicted, study_result

_SECONDS, _QUICK_SECONDS = 770, 210  # the paper gives no length: 770 s is its timer's count at 100 Hz
_BAND = ("2ms", "3ms")  # where the paper zooms in
_PERIOD_TOLERANCE, _LENGTH_TOLERANCE = 0.02, 0.05
_DAEMONS: dict[str, dict[str, dict[str, str]]] = {
    "1": {},
    "2A": {"dummy1": {"period": "10s", "duration": "2300us"}},
    "2B": {"dummy1": {"period": "10s", "duration": "2300us"}, "dummy2": {"period": "10.5s", "duration": "2300us"}},
    "2C": {name: {"period": "10s", "duration": "1100us", "offset": "5s"} for name in ("dummy1", "dummy2")},
}
_ASSUMPTIONS = [
    "The paper's traces are not available. The machine is the default preset, which is calibrated on its table, with "
    "an assumed run of 770 s.",
    "Experiments 2A to 2C test the analysis: the daemons are put into a simulation and looked for in its recording. "
    "In 2C they are assumed to start together.",
]
_SET_APART = [
    SetApart(
        "1: standard deviations",
        "contradicted",
        "Experiment 1, table",
        "In every row with several events, it is more than the row's own shortest and longest allow.",
    ),
    SetApart(
        "1: peaks at 11-13 and 100-110 us",
        "underspecified",
        "Experiment 1, zooms",
        "The table gives each source's range and mean, and no shape.",
    ),
    SetApart(
        "user-level and master histograms match",
        "underspecified",
        "Methodology",
        "The text gives no measure of the match, and a simulation's trace is perfect. Measure it on a real machine "
        "with: jitterlab measure --attribute",
    ),
    SetApart(
        "2C: what two daemons of one period look like",
        "underspecified",
        "Experiment 2C",
        "The text gives neither their offset nor the outcome. One detour of twice the length follows from our "
        "assumption that they start together.",
    ),
]


class _Check(NamedTuple):
    """Something that was put into the simulation, beside what the analysis made of it."""

    check: str
    expected: float
    found: float
    passes: bool


def run(*, quick: bool, seed: int) -> jl.Result:
    """Return the claims, the paper's table beside ours, and what each experiment found."""
    seconds = _QUICK_SECONDS if quick else _SECONDS
    # Each experiment has its own seed, as each of the paper's was its own run.
    recordings = {
        name: _record(daemons, seconds, len(_DAEMONS) * seed + number)
        for number, (name, daemons) in enumerate(_DAEMONS.items())
    }
    found = {name: jl.inspect(recording, band=_BAND) for name, recording in recordings.items()}
    table = _table(found["1"].tables["sources"])
    checks = {
        "2A": _one_daemon(recordings["1"], recordings["2A"], found["2A"]),
        "2B": _two_periods(recordings["1"], recordings["2B"], found["2B"]),
        "2C": _back_to_back(recordings["2C"], found["2C"]),
    }
    claims = [*_table_claims(table), _daemons_claim([checks["2A"], checks["2B"]])]
    daemons = pd.concat(
        result.tables["sources"].query("source in ['dummy1', 'dummy2']").assign(experiment=name)
        for name, result in found.items()
    )
    tables = {"sources": table, "daemons": daemons.set_index("experiment").reset_index()}
    tables["checks"] = pd.DataFrame([check for each in checks.values() for check in each])
    provenance = {"seed": seed, "quick": quick, "span_ns": seconds * 10**9, "daemons": _DAEMONS}
    charts = _charts(table, recordings)
    return study_result("noise-sources", claims, tables, charts, _ASSUMPTIONS, provenance, set_apart=_SET_APART)


def _record(daemons: dict[str, dict[str, str]], seconds: int, seed: int) -> jl.Recording:
    sources = {f"noise.{name}": {"kind": "periodic"} | daemon for name, daemon in daemons.items()}
    return (
        jl.Scenario.preset("default").update({"machine.cores": 1, "seed": seed} | sources).record_noise(f"{seconds}s")
    )


def _table(simulated: pd.DataFrame) -> pd.DataFrame:
    """Return the published rows, what `inspect` makes of their counts and totals, and the simulated shares."""
    with (resources.files("jitterlab.simulation.presets") / "noise-sources-table.csv").open() as text:
        paper = pd.read_csv(text, comment="#", index_col="source")
    events = (
        (1000 * paper["total_us"] / paper["events"]).repeat(list(paper["events"])).rename("duration_ns").reset_index()
    )
    ours = jl.inspect(jl.Recording(events=events)).tables["sources"].set_index("source")
    columns = {
        "events": paper["events"],
        "published_mean_ns": 1000 * paper["mean_us"],
        "recomputed_mean_ns": ours["mean_ns"],
        "published_share": paper["percent"] / 100,
        "recomputed_share": ours["share"],
        "simulated_share": simulated.set_index("source")["share"].reindex(paper.index, fill_value=0),
    }
    return pd.DataFrame(columns, index=paper.index).reset_index()


def _table_claims(table: pd.DataFrame) -> list[Claim]:
    percent = 100 * table.set_index("source")[["published_share", "recomputed_share", "simulated_share"]]
    published, recomputed, simulated = (percent[column] for column in percent)
    # The paper cuts its figures off after two decimals, so they are good to one unit of the last.
    shares = (published - recomputed).abs() <= 0.01
    means = (table["published_mean_ns"] - table["recomputed_mean_ns"]).abs() <= 10
    rows = (shares.to_numpy() & means.to_numpy()).sum()
    return [
        Claim("1: rows whose share and mean follow from the totals", len(table), rows, 0, "recomputed"),
        Claim("1: simulated share of timer (%)", published["timer"], simulated["timer"], 3, "calibrated"),
    ]


def _daemons_claim(experiments: list[list[_Check]]) -> Claim:
    """The paper's one finding about synthetic daemons is that its method shows them."""
    failed = [check.check for checks in experiments for check in checks if not check.passes]
    passing = sum(all(check.passes for check in checks) for checks in experiments)
    note = f"Failed: {'; '.join(failed)}." if failed else "It tests the analysis, not the model: see the table checks."
    return predicted("2A, 2B: experiments whose daemons are found", len(experiments), passing, 0, note)


def _near(check: str, expected: float, found: Any, tolerance: float) -> _Check:
    value = np.nan if pd.isna(found) else float(found)
    return _Check(check, expected, value, abs(value - expected) <= tolerance * expected)


def _source(result: jl.Result, name: str) -> "pd.Series[Any]":
    return result.tables["sources"].set_index("source").reindex([name]).iloc[0]


def _long_periods(recording: jl.Recording) -> "pd.Series[float]":
    """Return the periods over 1 s, in seconds and the costliest first, that are found with the names taken away."""
    periods = jl.inspect(replace(recording, events=recording.detours())).tables["periods"]["period_ns"] / 1e9
    return periods[periods > 1].reset_index(drop=True)


def _against_plain(experiment: str, plain: jl.Recording, recording: jl.Recording) -> list[_Check]:
    changes = jl.compare(plain, recording).tables["sources"].set_index("source")["change"]
    added = changes.index.isin(list(_DAEMONS[experiment]))
    new, changed = (changes[added] == "new").sum(), (changes[~added] != "same").sum()
    return [
        _near(f"{experiment}: daemons that compare calls new", len(_DAEMONS[experiment]), new, 0),
        _near(f"{experiment}: other sources that changed", 0, changed, 0),
    ]


def _one_daemon(plain: jl.Recording, recording: jl.Recording, result: jl.Result) -> list[_Check]:
    daemon = _source(result, "dummy1")
    return [
        _near("2A: period (s)", 10, daemon["period_ns"] / 1e9, _PERIOD_TOLERANCE),
        _near("2A: period without names (s)", 10, _long_periods(recording).get(0), _PERIOD_TOLERANCE),
        _near("2A: length (us)", 2300, daemon["mean_ns"] / 1e3, _LENGTH_TOLERANCE),
        _near("2A: daemon's part of 2-3 ms (%)", 100, _band_percent(result), _LENGTH_TOLERANCE),
        *_against_plain("2A", plain, recording),
    ]


def _two_periods(plain: jl.Recording, recording: jl.Recording, result: jl.Result) -> list[_Check]:
    unnamed = _long_periods(recording).head(2).sort_values(ignore_index=True)
    checks = []
    for place, (name, period) in enumerate((("dummy1", 10), ("dummy2", 10.5))):
        checks += [
            _near(f"2B: period of {name} (s)", period, _source(result, name)["period_ns"] / 1e9, _PERIOD_TOLERANCE),
            _near(f"2B: period {place + 1} without names (s)", period, unnamed.get(place), _PERIOD_TOLERANCE),
        ]
    band = _near("2B: daemons' part of 2-3 ms (%)", 100, _band_percent(result), _LENGTH_TOLERANCE)
    return [*checks, band, *_against_plain("2B", plain, recording)]


def _back_to_back(recording: jl.Recording, result: jl.Result) -> list[_Check]:
    pairs = result.tables["back_to_back"]
    together = pairs[pairs["first"].isin(_DAEMONS["2C"]) & pairs["then"].isin(_DAEMONS["2C"])]
    lengths = recording.detours()["duration_ns"]
    return [
        *(
            _near(f"2C: length of {name} (us)", 1100, _source(result, name)["mean_ns"] / 1e3, _LENGTH_TOLERANCE)
            for name in _DAEMONS["2C"]
        ),
        _near("2C: period without names (s)", 10, _long_periods(recording).get(0), _PERIOD_TOLERANCE),
        _near("2C: the pair is found back to back", 1, len(together) > 0, 0),
        _near("2C: detour, the sum of both (us)", 2200, lengths[lengths > 10**6].median() / 1e3, _LENGTH_TOLERANCE),
    ]


def _band_percent(result: jl.Result) -> float:
    band = result.tables["band"]
    return 100 * float(band.loc[band["source"].str.startswith("dummy"), "share"].sum())


def _charts(table: pd.DataFrame, recordings: dict[str, jl.Recording]) -> dict[str, Chart]:
    axis = Axis("share of the stolen time", "percent", log=True)
    charts: dict[str, Chart] = {
        "sources": Bars("The paper's table", axis, table["source"].tolist(), table["recomputed_share"])
    }
    edges = np.geomspace(1e3, 5e6, 120)
    counts = {name: np.histogram(each.detours()["duration_ns"], edges)[0] for name, each in recordings.items()}
    for name in list(recordings)[1:]:
        series = [
            Series(f"experiment {name}", edges[:-1], counts[name].clip(0.5), "steps"),
            Series("no daemon", np.sqrt(edges[:-1] * edges[1:]), counts["1"].clip(0.5), "reference"),
        ]
        charts[f"experiment_{name.lower()}"] = Curves(
            f"Experiment {name}", Axis("length", "time", log=True), Axis("detours", log=True), series
        )
    return charts
