"""Turn a sweep's table into a `Result`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jitterlab.base import files
from jitterlab.base.intervals import Estimate, bound_names, columns
from jitterlab.base.units import counted
from jitterlab.display.charts import Axis, Chart, Curves, Series
from jitterlab.display.folder import require_folder
from jitterlab.display.result import Layout, Result
from jitterlab.display.text import cell, written_table
from jitterlab.doe.designs import Design
from jitterlab.experiments.shards import Shard
from jitterlab.experiments.treatments import Treatments
from jitterlab.probes.timed_run import CUT_OFF

_COUNTS = ("trials", "ran", "reused", "failed", "timed_out", "treatments", "resolution")
EXAMPLE_SUMMARY = dict.fromkeys(_COUNTS, 0) | {"design": "full", "shard": "1/2"}  # to check --require before any trial
_NOUNS = {"slowdown": "slowdown", "runtime_ns": "wall time"}
_AT_LEAST = "runtime_at_least_ns"
_MOST_POINTS, _MOST_NAMED, _MOST_LISTED = 5000, 16, 5
_ROWS_SHOWN, _WIDEST_TABLE = 25, 104


def _column(results: pd.DataFrame, name: str) -> "pd.Series[float]":
    return results[name].astype(float) if name in results else pd.Series(np.nan, results.index)


def _means(results: pd.DataFrame, treatments: Treatments, response: str) -> pd.DataFrame:
    """Return each treatment's levels, its number of good trials, and their mean with Student's interval.

    Under a recording, that takes in the interval for the recorded machine, which the first trial holds.
    Which trials fail can depend on how slow they are, so the others are no fair sample: such a mean is unknown.
    """
    from scipy.special import stdtrit

    values, treatment = _column(results, response), results["treatment"]
    groups = values.groupby(treatment).agg(["count", "mean", "sem"])
    count, mean, error = (groups[name].to_numpy() for name in groups)
    failed = (results["status"] == "failed").groupby(treatment).sum().to_numpy(int)
    mean = np.where(failed > 0, np.nan, mean)
    half_width = stdtrit(np.maximum(count - 1, 1), 0.975) * error
    figures = {"trials": count} | ({"failed": failed} if failed.any() else {})
    recorded_low, recorded_high = (_column(results, name).groupby(treatment).first() for name in bound_names(response))
    low, high = mean - half_width, mean + half_width
    if (replayed := recorded_low.notna().to_numpy() & (failed == 0)).any():
        low = np.where(replayed, np.fmin(low, recorded_low), low)
        high = np.where(replayed, np.maximum(np.fmax(high, mean), recorded_high), high)
    figures |= columns(response, Estimate(mean, low, high))
    if CUT_OFF in results:
        least = values.fillna(_column(results, CUT_OFF))
        bounded = (failed > 0) & least.notna().groupby(treatment).all().to_numpy()
        figures[_AT_LEAST] = np.where(bounded, least.groupby(treatment).mean(), np.nan)
    table = treatments.table()
    table = table[table["treatment"].isin(groups.index)].reset_index(drop=True)
    return pd.concat([table, pd.DataFrame(figures)], axis=1)


def _treatment_axis(means: pd.DataFrame, factors: list[str]) -> tuple[Axis, ArrayLike]:
    """Name a few treatments by their levels, and many by number alone."""
    if len(means) > _MOST_NAMED or not 0 < len(factors) <= 3:
        return Axis("treatment", "count"), means["treatment"]
    levels = means[factors].astype(str).replace({"True": "true", "False": "false"}).agg(", ".join, axis=1)
    names = [f"{number}: {own}" for number, own in zip(means["treatment"], levels, strict=True)]
    return Axis(f"treatment: {', '.join(factors)}", categories=names), np.arange(len(means))


def _charts(results: pd.DataFrame, means: pd.DataFrame, response: str, factors: list[str]) -> dict[str, Chart]:
    if response not in results and _AT_LEAST not in means:
        return {}
    noun = _NOUNS[response]
    axis = Axis(noun, "time" if response.endswith("_ns") else "percent")
    mean, low, high = (means[name] for name in columns(response, Estimate(*np.zeros((3, 1)))))
    treatments, places = _treatment_axis(means, factors)
    series = [Series("mean", places, mean, "points", low, high)]
    if _AT_LEAST in means:
        series.append(Series("at least (timed out)", places, means[_AT_LEAST], "points"))
    title = f"Mean {noun} of each treatment, with 95% interval"
    charts: dict[str, Chart] = {"treatments": Curves(title, treatments, axis, series)}
    if "run" in results and response in results:
        good = results[results["status"] == "ok"].iloc[:: len(results) // _MOST_POINTS + 1]
        times = good[response].astype(float)
        excess = times / times.groupby(good["treatment"]).transform("median") - 1
        axis = Axis("wall time over its treatment's median", "percent")
        points = [Series("one trial", good["run"], excess, "points")]
        charts["drift"] = Curves("Drift: trials in the order that they ran", Axis("run", "count"), axis, points)
    return charts


def _without_mean(means: pd.DataFrame, response: str) -> str:
    """Name the treatments with failed trials."""
    lacking, noun = means[means["failed"] > 0], _NOUNS[response]
    if len(lacking) > 1:
        listed = ", ".join(map(str, lacking["treatment"][:_MOST_LISTED])) + ", ..." * (len(lacking) > _MOST_LISTED)
        return f"The mean {noun} of {len(lacking):,} treatments ({listed}) is unknown, since trials of them failed."
    row = lacking.iloc[0]
    share = f"{int(row['failed']):,} of its {counted(int(row['failed'] + row['trials']), 'trial')}"
    start = f"The mean {noun} of treatment {int(row['treatment'])} is"
    if pd.notna(least := row.get(_AT_LEAST)):
        return f"{start} at least {cell(response, least)}: {share} timed out."
    return f"{start} unknown: {share} failed."


def _headline(summary: dict[str, Any], means: pd.DataFrame, response: str) -> str:
    failed = f", {summary['failed']:,} failed" if summary["failed"] else ""
    start = f"Shard {summary['shard']} has " if summary["shard"] else ""
    counts = (
        f"{start}{counted(summary['trials'], 'trial')} of {counted(summary['treatments'], 'treatment')}: "
        f"{summary['ran']:,} ran, {summary['reused']:,} reused{failed}."
    )
    if summary["shard"] or (summary["failed"] == summary["trials"] and _AT_LEAST not in means):
        return counts
    sentences = [_without_mean(means, response)] if failed else []
    known, noun = means.dropna(subset=response), _NOUNS[response]
    if len(known) > 1:
        least, most = known.iloc[known[response].argmin()], known.iloc[known[response].argmax()]
        ends = [f"{cell(response, row[response])} (treatment {int(row['treatment'])})" for row in (least, most)]
        if least[response] == most[response]:
            every = "Every other treatment" if failed else "Every treatment"
            sentences.append(f"{every} has the same mean {noun}, {cell(response, most[response])}.")
        else:
            sentences.append(
                f"{'Among the others it' if failed else f'The mean {noun}'} goes from {ends[0]} to {ends[1]}."
            )
    elif len(known) and failed:
        only = known.iloc[0]
        sentences.append(f"That of treatment {int(only['treatment'])} is {cell(response, only[response])}.")
    return " ".join([*sentences, counts])


def _without_effect(results: pd.DataFrame, treatments: Treatments) -> list[str]:
    """Return the factors whose levels all gave the same figures, trial for trial, whatever the others were."""
    figures = results.drop(columns=["treatment", *treatments.factors])
    digests = pd.util.hash_pandas_object(figures, index=False).to_numpy().reshape(len(treatments), -1).sum(axis=1)
    found = []
    for column, name in enumerate(treatments.factors):
        others = np.unique(np.delete(treatments.rows, column, axis=1), axis=0, return_inverse=True)[1].ravel()
        groups = pd.Series(digests).groupby(others)
        if groups.ngroups < len(treatments) and groups.nunique().max() == 1:
            found.append(name)
    return found


def _warnings(results: pd.DataFrame, design: Design, summary: dict[str, Any]) -> list[str]:
    found, of_all = [], f"of {counted(len(results), 'trial')}"
    if timed_out := summary["timed_out"]:
        found.append(f"{timed_out:,} {of_all} timed out. To get their treatments' means, give a longer timeout.")
    if failed := summary["failed"] - timed_out:
        found.append(f"{failed:,} {of_all} failed. They stay failed until you give --retry-failed.")
    if "host" in results and results["host"].nunique() > 1:
        found.append(f"The trials ran on {results['host'].nunique()} machines; see the column host.")
    if design.kind == "plackett-burman":
        found.append("A Plackett-Burman design screens main effects. Each includes parts of the others' interactions.")
    elif design.resolution == 3:
        found.append("At resolution 3, a main effect includes interactions of two factors; see the table aliases.")
    return found


def describe(
    results: pd.DataFrame,
    treatments: Treatments,
    design: Design,
    *,
    ran: int,
    warnings: list[str],
    provenance: dict[str, Any],
) -> Result:
    """Return the result of `sweep`."""
    response = "runtime_ns" if "command" in provenance["config"] else "slowdown"
    failures = results[results["status"] == "failed"]
    shard = provenance["shard"]
    summary: dict[str, Any] = {
        "trials": len(results),
        "ran": ran,
        "reused": len(results) - ran,
        "failed": len(failures),
        "timed_out": int(_column(results, CUT_OFF).count()),
    }
    layout = {"treatments": results["treatment"].nunique(), "design": design.kind, "resolution": design.resolution}
    summary |= layout | {"shard": shard and f"{shard[0]}/{shard[1]}"}
    means = _means(results, treatments, response)
    tables = {"results": results, "treatments": means}
    if design.aliases:
        tables["aliases"] = pd.DataFrame(
            {"term": list(design.aliases), "aliases": [", ".join(each) for each in design.aliases.values()]}
        )
    by_reason = failures.groupby("reason", as_index=False, sort=False)
    tables["failures"] = by_reason.agg(trials=("treatment", "size"), first_treatment=("treatment", "first"))
    headings, _, rows = written_table(means, _ROWS_SHOWN)
    width = sum(max(map(len, column)) + 2 for column in zip(headings, *rows, strict=True))
    details = ["results", "aliases", *(["treatments"] if shard or width > _WIDEST_TABLE else [])]
    if response == "slowdown" and design.kind == "full" and not shard and failures.empty:
        inert = _without_effect(results, treatments)
        warnings = warnings + [f"{name} has no effect here: every level gave the same results." for name in inert]
    charts = _charts(results, means, response, list(treatments.factors))
    return Result(
        summary,
        tables,
        [*warnings, *_warnings(results, design, summary)],
        provenance,
        _headline(summary, means, response),
        Layout("sweep", charts, details=details, plain=provenance["factors"]),
    )


def check_overview(out: files.PathLike, plot_format: str) -> None:
    """Refuse, before any trial, a folder in which the overview would replace a user's file."""
    if Path(out).is_dir():
        require_folder(out, "sweep", ("treatments.csv", "failures.csv", f"treatments.{plot_format}"))


def save_overview(result: Result, out: files.PathLike, plot_format: str) -> None:
    """Write the plots and the small tables beside the table of trials, which `sweep` has written."""
    shard = result.provenance["shard"]
    small = {name: table for name, table in result.tables.items() if name != "results"}
    replace(result, tables=small).save(Shard(*shard).folder(Path(out)) if shard else out, plot_format)
