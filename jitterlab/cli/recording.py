"""The commands under `record`."""

from typing import Annotated

from typer import Argument, Exit, Option, Typer

import jitterlab as jl
from jitterlab.cli import recording_sync
from jitterlab.cli.reporting import complain, running

# Everything from the program's name on is the program's, even without `--`.
_OWN_OPTIONS_FIRST = {"allow_interspersed_args": False}

record = Typer(rich_markup_mode=None, no_args_is_help=True, help="Record a program's pthread calls or its addresses.")
record.command(context_settings=_OWN_OPTIONS_FIRST)(recording_sync.sync)
commands = Typer()
commands.add_typer(record, name="record")


@record.command(context_settings=_OWN_OPTIONS_FIRST)
def memory(
    command: Annotated[list[str], Argument(metavar="-- COMMAND...", help="The program and its arguments.")],
    output: Annotated[
        str,
        Option("--output", "-o", metavar="FILE", help="The trace to write. End it in .zst, .xz or .gz to compress it."),
    ],
    skip: Annotated[int, Option(metavar="N", help="Leave out the first N instructions.")] = 0,
    limit: Annotated[int | None, Option(metavar="N", help="End the program once N instructions are recorded.")] = None,
) -> None:
    """Record a program's addresses with valgrind. Its output and exit status are its own."""
    with running("record memory", keep_private=False):
        result = jl.record_memory(command, output, skip=skip, limit=limit)
    complain(f"jitterlab: {result.headline}")
    for warning in result.warnings:
        complain(f"warning: {warning}")
    raise Exit(result.summary["exit_status"] or 0)
