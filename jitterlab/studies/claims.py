"""A paper's claims beside our figures, and the trials that those come from."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import pandas as pd

from jitterlab.base.errors import JitterlabError
from jitterlab.display.charts import Chart
from jitterlab.display.result import Layout, Result

# recomputed: arithmetic on the paper's own tables or formulas. calibrated: a parameter was fitted to reach it, so it
# is evidence of nothing. predicted: it came out of the mechanisms, with nothing fitted to it, and could have failed.
Basis = Literal["recomputed", "calibrated", "predicted"]
# How the paper words its figure. All but the first are one-sided.
Relation = Literal["about", "over", "at least", "under", "at most"]


class Claim(NamedTuple):
    """It holds if ours stands in `relation` to the published value, give or take a `tolerance` fixed beforehand.

    A figure that we could not find (NaN) holds in no relation.
    """

    claim: str
    published: float
    ours: float
    tolerance: float
    basis: Basis
    note: str = ""  # why it does not hold, or what was assumed
    relation: Relation = "about"

    @property
    def holds(self) -> bool:
        excess = self.ours - self.published
        by_relation = {
            "about": abs(excess) <= self.tolerance,
            "over": excess > -self.tolerance,
            "at least": excess >= -self.tolerance,
            "under": excess < self.tolerance,
            "at most": excess <= self.tolerance,
        }
        return bool(by_relation[self.relation])


class SetApart(NamedTuple):
    """What the paper contradicts itself on, or gives too little to predict. It is no claim, and is not counted."""

    statement: str
    why: Literal["contradicted", "underspecified"]
    passage: str  # the sections, tables or figures that show it
    note: str  # what they say or lack, in our own words
    published: float = math.nan
    ours: float = math.nan  # for the reader to see: it is not judged


def predicted(
    claim: str, published: float, ours: float, tolerance: float, note: str = "", relation: Relation = "about"
) -> Claim:
    """Return a claim to which nothing was fitted."""
    return Claim(claim, published, float(ours), tolerance, "predicted", note, relation)


def trials_of(sweep: Result) -> pd.DataFrame:
    """Return a sweep's trials, by treatment and replication, unless one failed."""
    table = sweep.tables["results"]
    for reason in table["reason"][table["status"] != "ok"]:
        raise JitterlabError(f"A trial of the study failed: {reason}")
    return table


def study_result(
    study: str,
    claims: Sequence[Claim],
    tables: Mapping[str, pd.DataFrame],
    charts: Mapping[str, Chart],
    warnings: Sequence[str],
    provenance: dict[str, Any],
    fractions: Sequence[str] = (),
    set_apart: Sequence[SetApart] = (),
) -> Result:
    """Return a study's result, with the claims first, then what is set apart, then its own tables."""
    table = pd.DataFrame(claims)
    table.insert(5, "holds", [claim.holds for claim in claims])
    table.insert(1, "relation", table.pop("relation"))
    predictions = table[table["basis"] == "predicted"]
    summary = {
        "study": study,
        "claims": len(table),
        "holding": table["holds"].sum(),
        "predicted": len(predictions),
        "predicted_holding": predictions["holds"].sum(),
    }
    headline = (
        f"{summary['holding']} of the {len(table)} claims of {study} hold, and "
        f"{summary['predicted_holding']} of the {len(predictions)} that were predicted."
    )
    shown = {"claims": table}
    if set_apart:
        shown["set_apart"] = pd.DataFrame(set_apart)
        headline += f" Not counted: {len(set_apart)} that the paper contradicts or gives too little to predict."
    layout = Layout(study, dict(charts), fractions, details=list(tables))
    return Result(summary, {**shown, **tables}, list(warnings), provenance, headline, layout)
