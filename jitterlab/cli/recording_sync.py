"""The command `record sync`."""

from typing import Annotated

from typer import Argument, Exit, Option

import jitterlab as jl
from jitterlab.cli.reporting import KeepPrivate, complain, running


def sync(
    command: Annotated[list[str], Argument(metavar="-- COMMAND...", help="The program and its arguments.")],
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="The recording to write, as Parquet.")],
    buffer: Annotated[
        str | None, Option(metavar="SIZE", help="The most memory that the calls may take (default: up to 1GiB).")
    ] = None,
    anonymize: Annotated[
        bool, Option("--anonymize", help="Leave out the host's name, its kernel and the command.")
    ] = False,
    keep_private: KeepPrivate = False,
) -> None:
    """Record a program's pthread calls. Its output and exit status are its own."""
    from jitterlab.recordings.sync.calls import describe_program

    with running("record sync", keep_private):
        recording = jl.record_sync(command, output, buffer=buffer, anonymize=anonymize)
    complain(f"jitterlab: {describe_program(recording)} The recording is in {output}.")
    for warning in recording.warnings:
        complain(f"warning: {warning}")
    raise Exit(recording.details["exit_status"])
