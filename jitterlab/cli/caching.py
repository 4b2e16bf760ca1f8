"""The command `cache`."""

from typing import Annotated

from typer import Argument, Option, Typer

import jitterlab as jl
from jitterlab.cli.reporting import reporting

commands = Typer()


@commands.command()
@reporting
def cache(
    trace: Annotated[str, Argument(metavar="TRACE", help="An address trace, which may be compressed.")],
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
