"""The command `fit`."""

from typing import Annotated

from typer import Argument, Option, Typer

import jitterlab as jl
from jitterlab.cli import options
from jitterlab.cli.reporting import reporting

commands = Typer()


@commands.command()
@reporting
def fit(
    file: Annotated[str, Argument(metavar="FILE", help="A recording with events or a histogram.")],
    source: Annotated[str | None, Option(metavar="NAME", help="Fit only this source's events.")] = None,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="SCENARIO", help="Write a scenario, checked against replay.")
    ] = None,
    seed: options.Seed = None,
    format: options.Format = None,
    unit: options.Unit = None,
    threshold: options.Threshold = None,
) -> "jl.Result":
    """Fit distributions to the lengths of a recording's events, and test them."""
    seed = 1 if seed is None else seed
    return jl.fit(file, source=source, output=output, seed=seed, format=format, unit=unit, threshold=threshold)
