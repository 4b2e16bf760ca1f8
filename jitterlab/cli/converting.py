"""The command `convert`."""

from typing import Annotated

from typer import Argument, Option, Typer

import jitterlab as jl
from jitterlab.cli import completion, options
from jitterlab.cli.reporting import reporting

commands = Typer()


@commands.command()
@reporting
def convert(
    recording: Annotated[str, Argument(metavar="IN", help="A recording in any known format.")],
    output: Annotated[str, Argument(metavar="OUT", help="The file to write.")],
    to: Annotated[
        str | None,
        completion.choice("parquet|csv|netgauge|perfetto", "The format to write (default: told from OUT's suffix)."),
    ] = None,
    cpus: Annotated[str | None, Option(metavar="LIST", help="Keep only these CPUs, as in 0-3,8.")] = None,
    victim: Annotated[
        str | None,
        Option(metavar="TASK", help="Turn a kernel trace into the time stolen from this task: a name, a pid or idle."),
    ] = None,
    format: options.Format = None,
    unit: options.Unit = None,
    threshold: options.Threshold = None,
) -> "jl.Result":
    """Write a recording as Parquet, CSV, Netgauge text or a Perfetto trace."""
    return jl.convert(recording, output, to=to, cpus=cpus, victim=victim, format=format, unit=unit, threshold=threshold)
