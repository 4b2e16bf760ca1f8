"""The command `place`."""

from typing import Annotated

from typer import Argument, Option, Typer

import jitterlab as jl
from jitterlab.cli.reporting import reporting

commands = Typer()


@commands.command()
@reporting
def place(
    programs: Annotated[
        list[str], Argument(metavar="PROGRAM...", help="Traces, profiles in .toml files, or built-in profiles.")
    ],
    machine: Annotated[
        str | None, Option(metavar="PRESET", help="A preset or a scenario file (default: this machine).")
    ] = None,
    cpus: Annotated[str | None, Option(metavar="LIST", help="This machine's CPUs (default: all allowed).")] = None,
    command: Annotated[
        list[str] | None, Option(metavar="NAME=COMMAND", help="What a program's taskset line runs. Repeatable.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change the machine, as in machine.memory.latency=95ns. Repeatable."),
    ] = None,
    time_slice: Annotated[str, Option(metavar="TIME", help="A turn, where programs share a core.")] = "4ms",
    effort: Annotated[float, Option(metavar="FACTOR", help="Search this many times as long.")] = 1.0,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="Write the taskset lines as a shell script.")
    ] = None,
    format: Annotated[str | None, Option(metavar="NAME", help="The traces' format (default: by content).")] = None,
    seed: Annotated[int, Option(metavar="N", help="The random seed of the search.")] = 1,
) -> "jl.Result":
    """Find which programs should share a cache, and print taskset lines."""
    from jitterlab.base.toml import parse_assignments
    from jitterlab.predict.placement.programs import parse_commands

    return jl.place(
        programs,
        machine,
        cpus=cpus,
        commands=parse_commands(command or ()),
        changes=parse_assignments(assignments or ()),
        time_slice=time_slice,
        effort=effort,
        output=output,
        format=format,
        seed=seed,
    )
