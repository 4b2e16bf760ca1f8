"""The command `reproduce`."""

from typing import Annotated

from typer import Argument, Option, Typer

import jitterlab as jl
from jitterlab.cli import completion
from jitterlab.cli.reporting import reporting

commands = Typer()


@commands.command()
@reporting
def reproduce(
    study: Annotated[
        str,
        Argument(
            metavar="STUDY",
            help="noise-sources, linux-doe, jitter-unit, cache-scheduling or schedtask.",
            autocompletion=completion.studies,
        ),
    ],
    quick: Annotated[bool, Option("--quick", help="Give every claim, from shorter runs.")] = False,
    seed: Annotated[int, Option(metavar="N", help="The random seed.")] = 1,
    store: Annotated[
        str | None, Option(metavar="DIR", help="Keep a long study's finished runs here, and resume from them.")
    ] = None,
) -> "jl.Result":
    """Set a paper's claims beside what jitterlab finds."""
    return jl.reproduce(study, quick=quick, seed=seed, store=store)
