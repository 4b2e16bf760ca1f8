"""The commands `cache` and `place`."""

from typing import Annotated

from typer import Argument, Option, Typer

import jitterlab as jl
from jitterlab.cli.reporting import reporting

commands = Typer()


@commands.command()
@reporting
def cache(
    trace: Annotated[str, Argument(metavar="TRACE", help="An address trace, or a file of record program.")],
    l1: Annotated[str | None, Option(metavar="SPEC", help="A first level for instructions and data.")] = None,
    l1i: Annotated[str | None, Option(metavar="SPEC", help="A first level for instructions.")] = None,
    l1d: Annotated[str | None, Option(metavar="SPEC", help="A first level for data.")] = None,
    l2: Annotated[str | None, Option(metavar="SPEC", help="The second level.")] = None,
    l3: Annotated[str | None, Option(metavar="SPEC", help="The third level.")] = None,
    format: Annotated[
        str | None, Option(metavar="NAME", help="Such as din, xdin or lackey (default: told from the content).")
    ] = None,
    all_sizes: Annotated[
        bool, Option("--all-sizes", help="List every size at which the curve changes, not eight to each doubling.")
    ] = False,
    profile: Annotated[
        str | None, Option(metavar="FILE", help="Also write a profile that misses as the trace does, as TOML.")
    ] = None,
    misses: Annotated[
        str | None, Option(metavar="LEVEL", help="Also list a level's misses in order, as the table `misses`.")
    ] = None,
) -> "jl.Result":
    """Count a trace's cache misses by level and kind, and for caches of all sizes.

    SPEC is size,ways,line[,POLICY][,PREFETCHER][,write-through][,no-allocate], as in 32KiB,8,64 or
    1MiB,16,64,srrip,stride. The policies are lru, fifo, random, plru and srrip, and the prefetchers next-line and
    stride.
    """
    return jl.cache(
        trace, l1=l1, l1i=l1i, l1d=l1d, l2=l2, l3=l3, format=format, all_sizes=all_sizes, profile=profile, misses=misses
    )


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
