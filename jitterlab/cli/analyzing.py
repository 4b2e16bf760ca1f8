"""The command `analyze`."""

from typing import Annotated

from typer import Argument, Option, Typer

import jitterlab as jl
from jitterlab.cli.reporting import reporting

commands = Typer()

_TABLE = "A sweep's folder, a table with a row a run, or JSON of hyperfine, Google Benchmark, JMH or pytest-benchmark."
_RESPONSE = "The column to explain (default: the time, or a sweep's slowdown if all treatments have one ideal run)."
_FACTORS = "The columns that were varied (default: the sweep's, or those that look like factors)."
_BASELINE = "Compare the others with this treatment: its number, its level, or A=off,B=4."
_DETECT = "Give the replications needed to detect this change of the mean (default: 0.02)."
_PAIRED = "Runs with the same value in this column shared their conditions. A sweep knows its own."


@commands.command()
@reporting
def analyze(
    table: Annotated[str, Argument(metavar="TABLE_OR_DIR", help=_TABLE)],
    response: Annotated[str | None, Option(metavar="COLUMN", help=_RESPONSE)] = None,
    factors: Annotated[str | None, Option(metavar="A,B", help=_FACTORS)] = None,
    baseline: Annotated[str | None, Option(metavar="TREATMENT", help=_BASELINE)] = None,
    detect: Annotated[str | None, Option(metavar="FRACTION", help=_DETECT)] = None,
    paired: Annotated[str | None, Option(metavar="COLUMN", help=_PAIRED)] = None,
    order: Annotated[int | None, Option(metavar="N", help="Count interactions of more factors as error.")] = None,
    terms: Annotated[str | None, Option(metavar="A,B,A:B", help="Count all other terms as error.")] = None,
    log: Annotated[bool, Option("--log", help="Analyse the logarithm of the response.")] = False,
) -> "jl.Result":
    """Say which factors of an experiment matter, and which treatments differ."""
    return jl.analyze(
        table,
        response,
        factors=factors,
        baseline=baseline,
        detect=detect,
        paired=paired,
        order=order,
        terms=terms,
        log=log,
    )
