"""The options and the output that every reporting command shares."""

import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import Annotated, Any

import typer
from typer import Option

import jitterlab as jl
from jitterlab.base.errors import InputError, JitterlabError
from jitterlab.cli import options

REQUIREMENT_NOT_MET, INTERRUPTED = 3, 130
KeepPrivate = Annotated[
    bool, Option("--keep-private", help="Keep full paths, arguments and environment values in what is saved.")
]

# The parameters by which commands name files of their own to write
_OUTPUTS = {"output": "the output", "timeline": "--timeline", "export_goal": "--export-goal", "profile": "--profile"}
_WRITE_PARQUET = ("fit", "measure", "convert", "mpi")
_requirements: ContextVar[tuple[str, ...]] = ContextVar("requirements", default=())


class EndedEarly(Exception):
    """Raised by a command that has a result to show, and must then exit with another status than 0."""

    def __init__(self, result: "jl.Result", status: int) -> None:
        self.result, self.status = result, status


def complain(message: str) -> None:
    """Print a message on standard error, with any control character in it made harmless."""
    with suppress(OSError):  # the terminal may be gone
        print("".join(c if c.isprintable() else ascii(c)[1:-1] for c in message), file=sys.stderr)


def _report(
    run: Callable[[], "jl.Result"],
    name: str,
    outputs: dict[str, str | None],
    own_folder: str | None,
    *,
    json: options.Json = False,
    html: Annotated[str | None, Option(metavar="FILE", help="Write a report that stands alone.")] = None,
    out: Annotated[str | None, Option(metavar="DIR", help="Write the tables as CSV, and the plots.")] = None,
    plot_format: options.PlotFormat = "png",
    require: Annotated[
        list[str] | None,
        Option(metavar="CHECK", help="Exit with 3 unless, say, 'max_ns<=200us'. Repeatable."),
    ] = None,
    keep_private: KeepPrivate = False,
) -> None:
    from jitterlab.base import files, guard, rescue
    from jitterlab.display.folder import make_folder, require_folder
    from jitterlab.display.requirements import Requirement
    from jitterlab.display.result import require_plot_format

    # Whatever can be refused is refused before the work is done.
    for text in require or ():
        Requirement.parse(text)
    require_plot_format(plot_format)
    with _folder_if_used(out or own_folder), running(name, keep_private):
        if own_folder is not None:  # the other outputs may lie in it
            make_folder(own_folder)
        if out is not None:
            guard.current().folder = require_folder(out, name)
        for option, path in (outputs | {"--html": html}).items():
            if path is not None:
                files.require_writable(path, option=option)
                if option == "--html" or name not in _WRITE_PARQUET:
                    files.require_no_record(path)
        if out is not None:
            guard.require_not_output(os.path.join(out, "result.json"), "--out")
        if sys.stderr.isatty():
            from jitterlab.base.compiled import announce_compiling

            announce_compiling()
        token = _requirements.set(tuple(require or ()))
        try:
            result, status = run(), 0
        except EndedEarly as early:
            rescue.rescue_unsaved()  # at once, since SIGKILL follows SIGTERM
            result, status = early.result, early.status
        finally:
            _requirements.reset(token)
        _show(result, json, html, out, plot_format)
        for failure in (failures := result.unmet(*require or ())):
            complain(f"requirement: {failure}")
    raise typer.Exit(status or (REQUIREMENT_NOT_MET if failures else 0))


def _show(result: "jl.Result", json: bool, html: str | None, out: str | None, plot_format: str) -> None:
    """Files come first, since a closed pipe ends the printing. Each output is tried, whatever became of the others."""
    from jitterlab.base import files
    from jitterlab.display import terminal

    def write(output: Callable[[], None]) -> None:
        try:
            output()
        except JitterlabError as error:
            errors.append(error)

    errors: list[JitterlabError] = []
    try:
        if html is not None:
            write(lambda: files.write_text(html, result.to_html()))
        if out is not None:
            write(lambda: save_in_or_below(out, lambda folder: result.save(folder, plot_format)))
    finally:
        try:
            if json:
                print(result.to_json(), flush=True)
            else:
                terminal.show(result, sys.stdout)
        finally:
            for error in errors[:-1]:
                complain(f"error: {error}")
            if errors:
                raise errors[-1]


def save_in_or_below(out: str, save: Callable[[str], None]) -> None:
    """Save a result. Its files' names are known only after the work, so if one is taken it goes into a subfolder."""
    from jitterlab.base.rescue import spare_name

    try:
        save(out)
    except InputError as error:
        save(spare := os.path.join(out, spare_name()))
        raise InputError(f"{error} This result was saved in {spare} instead.") from None


@contextmanager
def _folder_if_used(folder: str | None) -> Iterator[None]:
    """Remove a folder that a failed command has made and left empty."""
    is_new = folder is not None and not os.path.lexists(folder)
    try:
        yield
    finally:
        if folder is not None and is_new:
            with suppress(OSError):
                os.rmdir(folder)


@contextmanager
def running(name: str, keep_private: bool) -> Iterator[None]:
    """Guard a command's files. If it does not come to its end, what it has measured is saved all the same."""
    from jitterlab.base import guard, rescue
    from jitterlab.display import privacy

    with guard.guarding(name), privacy.keep_private() if keep_private else nullcontext():
        try:
            yield
        except BaseException:
            if name != "validate":  # whose recordings are of its own daemons
                rescue.rescue_unsaved()
            raise


def check_requirements(summary: Callable[[], Mapping[str, Any]]) -> None:
    """Refuse a --require that a summary with these keys could not answer. A command calls this before it measures."""
    from jitterlab.display.requirements import Requirement

    if texts := _requirements.get():
        example = summary()
        for text in texts:
            Requirement.parse(text).failure(example)


def reporting(command: Callable[..., "jl.Result"]) -> Callable[..., None]:
    """Give a command that returns a `Result` the shared options. Its own are left to it, but for `json`."""
    own = inspect.signature(command).parameters
    shared = dict(list(inspect.signature(_report).parameters.items())[4:])

    def with_output(**arguments: Any) -> None:
        _report(
            lambda: command(**{name: arguments[name] for name in own}),
            command.__name__,
            {option: arguments[name] for name, option in _OUTPUTS.items() if name in own},
            arguments["out"] if "out" in own else None,
            **{name: arguments[name] for name in shared if name not in own or name == "json"},
        )

    parameters = [*own.values(), *(parameter for name, parameter in shared.items() if name not in own)]
    with_output.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_output.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    with_output.__name__, with_output.__doc__ = command.__name__, command.__doc__
    return with_output
