"""A paper's claims beside our figures, and the trials that those come from."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import pandas as pd

from jitterlab.base.errors import JitterlabError
from jitterlab.display.charts import Chart
from jitterlab.display.result import Layout, Result

# recomputed: arithmetic on the paper's own tables. calibrated: a parameter was fitted to reach it, so it
# is evidence of nothing. predicted: it came out of the mechanisms, with nothing fitted to it.
Basis = Literal["recomputed", "calibrated", "predicted"]


class Claim(NamedTuple):
    """It holds if ours is within `tolerance` of the published value. The tolerance is fixed beforehand."""

    claim: str
    published: float
    ours: float
    tolerance: float
    basis: Basis
    note: str = ""  # why it does not hold, or what was assumed

    @property
    def holds(self) -> bool:
        return bool(abs(self.ours - self.published) <= self.tolerance)


def predicted(claim: str, published: float, ours: float, tolerance: float, note: str = "") -> Claim:
    """Return a claim to which nothing was fitted."""
    return Claim(claim, published, float(ours), tolerance, "predicted", note)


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
) -> Result:
    """Return a study's result, with the claims first and its own tables after them."""
    table = pd.DataFrame(claims)
    table.insert(5, "holds", [claim.holds for claim in claims])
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
    layout = Layout(study, dict(charts), fractions, details=list(tables))
    return Result(summary, {"claims": table, **tables}, list(warnings), provenance, headline, layout)
