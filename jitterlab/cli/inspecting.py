"""The commands `inspect` and `compare`."""

from typing import Annotated

from typer import Argument, Option, Typer

import jitterlab as jl
from jitterlab.cli import options
from jitterlab.cli.reporting import reporting

commands = Typer()


@commands.command()
@reporting
def inspect(
    files: Annotated[list[str], Argument(metavar="FILE...", help="A recording; or several, or a folder, to rank.")],
    deadline: Annotated[str | None, Option(metavar="TIME", help="Count the events that are longer.")] = None,
    band: Annotated[
        str | None, Option(metavar="LOW-HIGH", help="List the sources behind these lengths, as in 100us-110us.")
    ] = None,
    format: options.Format = None,
    unit: options.Unit = None,
    threshold: options.Threshold = None,
) -> "jl.Result":
    """Show a recording's sources, periods and tail, or rank many nodes."""
    return jl.inspect(files, deadline=deadline, band=band, format=format, unit=unit, threshold=threshold)


@commands.command()
@reporting
def compare(
    before: Annotated[str, Argument(metavar="BEFORE", help="The earlier recording.")],
    after: Annotated[str, Argument(metavar="AFTER", help="The later recording.")],
    format: options.Format = None,
    unit: options.Unit = None,
    threshold: options.Threshold = None,
) -> "jl.Result":
    """Show which sources are new, gone, worse or better, and how the tail changed."""
    return jl.compare(before, after, format=format, unit=unit, threshold=threshold)
