"""The `jitterlab` command. Command modules import the library lazily, so --help is quick."""

import gc
import io
import os
import sys
import warnings
from typing import Annotated

import typer

from jitterlab.base import signals
from jitterlab.base.errors import JitterlabError
from jitterlab.base.version import __version__
from jitterlab.cli import caching, experimenting, measuring, recording, scaling, simulating
from jitterlab.cli.reporting import complain

app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for module in (simulating, measuring, scaling, recording, caching, experimenting):
    app.add_typer(module.commands)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"jitterlab {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Measure operating-system jitter, and predict what it costs a parallel program.

    Start with: jitterlab run --measure 5s
    """


@signals.unwinding()
def main() -> None:
    """Run the command, and turn every error into a message and an exit status."""
    gc.set_threshold(20_000)  # at the usual 700, the collector walks what is being imported over and over
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():  # which puts back how they are shown
            if not os.environ.get("JITTERLAB_DEBUG"):
                warnings.showwarning = lambda message, *_, **__: complain(f"warning: {message}")
            app(prog_name="jitterlab")
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        if os.environ.get("JITTERLAB_DEBUG"):
            raise
        if isinstance(error, JitterlabError):
            complain(f"error: {error}")
            sys.exit(error.exit_status)
        if isinstance(error, MemoryError):
            complain("error: there is not enough memory. Try a smaller size.")
        elif isinstance(error, OSError):
            complain(f"error: {error}")
        else:
            complain(f"error: the run failed with {type(error).__name__}: {error}. Set JITTERLAB_DEBUG=1 to see where.")
        sys.exit(1)
