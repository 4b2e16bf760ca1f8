"""The commands under `record`."""

import os
from typing import Annotated

from typer import Argument, Exit, Option, Typer

import jitterlab as jl
from jitterlab.base.errors import InputError
from jitterlab.cli import options
from jitterlab.cli.reporting import EndedEarly, KeepPrivate, check_requirements, complain, reporting, running

# Everything from the program's name on is the program's, even without `--`.
_OWN_OPTIONS_FIRST = {"allow_interspersed_args": False}
_STANDARD_ERROR = 2
Command = Annotated[list[str], Argument(metavar="-- COMMAND...", help="The program and its arguments.")]
Anonymize = Annotated[bool, Option("--anonymize", help="Leave out the host's name, its kernel and the command.")]
Skip = Annotated[int, Option(metavar="N", help="Leave out the first N instructions.")]
Limit = Annotated[int | None, Option(metavar="N", help="End the program once N instructions are recorded.")]
InspectAsJson = Annotated[bool, Option("--json", help="Print what inspect finds. The program's output goes to stderr.")]

record = Typer(
    rich_markup_mode=None, no_args_is_help=True, help="Record a program's calls or addresses, a network or a machine."
)
commands = Typer()
commands.add_typer(record, name="record")


@record.command(context_settings=_OWN_OPTIONS_FIRST)
def sync(
    command: Command,
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="The recording to write, as Parquet.")],
    buffer: Annotated[
        str | None, Option(metavar="SIZE", help="The most memory that the calls may take (default: up to 1GiB).")
    ] = None,
    anonymize: Anonymize = False,
    keep_private: KeepPrivate = False,
) -> None:
    """Record a program's synchronisation. Its output and exit status are its own."""
    from jitterlab.recordings.sync.calls import describe_program

    with running("record sync", keep_private):
        recording = jl.record_sync(command, output, buffer=buffer, anonymize=anonymize)
    complain(f"jitterlab: {describe_program(recording)} The recording is in {output}.")
    for warning in recording.warnings:
        complain(f"warning: {warning}")
    raise Exit(recording.details["exit_status"])


@record.command(context_settings=_OWN_OPTIONS_FIRST)
def program(
    command: Command,
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="The recording to write, as Parquet.")],
    skip: Skip = 0,
    limit: Limit = None,
    markers: Annotated[bool, Option("--markers", help="Record between the program's markers, or PARSEC's.")] = False,
    begin: Annotated[str | None, Option(metavar="FUNCTION", help="Begin where this function is entered.")] = None,
    end: Annotated[str | None, Option(metavar="FUNCTION", help="Stop recording where this one is entered.")] = None,
    anonymize: Anonymize = False,
    json: InspectAsJson = False,
    keep_private: KeepPrivate = False,
) -> None:
    """Record each thread's instructions, references and calls with QEMU. Its output and exit status are its own."""
    with running("record program", keep_private):
        recording = jl.record_program(
            command,
            output,
            skip=skip,
            limit=limit,
            markers=markers,
            begin=begin,
            end=end,
            anonymize=anonymize,
            stdout=_STANDARD_ERROR if json else None,
        )
        if json:
            print(jl.inspect(recording).to_json(), flush=True)
    _end_as_recorded(recording, output)


@record.command(context_settings=_OWN_OPTIONS_FIRST)
def system(
    command: Command,
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="The recording to write, as Parquet.")],
    with_: Annotated[
        list[str] | None, Option("--with", metavar="PATH", help="Copy a file or folder into the guest, at its path.")
    ] = None,
    cpus: Annotated[int, Option(metavar="N", help="The guest's CPUs.")] = 1,
    skip: Skip = 0,
    limit: Limit = None,
    markers: Annotated[bool, Option("--markers", help="Record from `jitterlab-mark begin`, or a marker, on.")] = False,
    leave_out: Annotated[
        list[str] | None, Option(metavar="PROGRAM", help="Do not record this client, or what it starts.")
    ] = None,
    kernel: Annotated[
        str | None, Option(metavar="PATH", help="A vmlinuz, or an unpacked package (default: one in /boot).")
    ] = None,
    memory: Annotated[str, Option(metavar="SIZE", help="The guest's memory.")] = "1GiB",
    disk: Annotated[str, Option(metavar="SIZE", help="The free space on its disk.")] = "4GiB",
    timeout: Annotated[str, Option(metavar="TIME", help="End a guest that takes longer, as hanging.")] = "10min",
    anonymize: Annotated[bool, Option("--anonymize", help="Leave out the host's name and the command.")] = False,
    json: InspectAsJson = False,
    keep_private: KeepPrivate = False,
) -> None:
    """Record a whole emulated Linux that runs a command. Its output and exit status are the command's."""
    with running("record system", keep_private):
        recording = jl.record_system(
            command,
            output,
            with_=with_ or (),
            cpus=cpus,
            skip=skip,
            limit=limit,
            markers=markers,
            leave_out=leave_out or (),
            kernel=kernel,
            memory=memory,
            disk=disk,
            timeout=timeout,
            anonymize=anonymize,
            stdout=_STANDARD_ERROR if json else None,
        )
        if json:
            print(jl.inspect(recording).to_json(), flush=True)
    _end_as_recorded(recording, output)


def _end_as_recorded(recording: "jl.Recording", output: str) -> None:
    from jitterlab.analysis.instructions.report import describe_recording
    from jitterlab.analysis.systems.report import describe

    complain(
        f"jitterlab: {(describe if recording.system else describe_recording)(recording)} The recording is in {output}."
    )
    for warning in recording.warnings:
        complain(f"warning: {warning}")
    raise Exit(recording.details["exit_status"] or 0)


@record.command(context_settings=_OWN_OPTIONS_FIRST)
@reporting
def mpi(
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="The recording to write, as Parquet.")],
    command: Annotated[
        list[str] | None, Argument(metavar="-- LAUNCHER...", help="Such as: mpirun -np 8 ./app", show_default=False)
    ] = None,
    anonymize: Anonymize = False,
    recover: Annotated[
        str | None, Option(metavar="DIR", help="Run nothing, and read the logs that a killed recorder has left.")
    ] = None,
    json: options.Json = False,
) -> "jl.Result":
    """Record an MPI program's calls, and inspect them. Its exit status is its own, and so is its output."""
    from jitterlab.probes.mpi.recorder import least_recording
    from jitterlab.recordings.recording import with_file

    if bool(command) == (recover is not None):
        raise InputError("Give either a command, as in: record mpi -o FILE -- mpirun -np 8 ./app, or --recover DIR.")
    check_requirements(lambda: jl.inspect(least_recording()).summary)
    if recover is not None:
        recording = jl.recover_mpi(recover, output, anonymize=anonymize)
    else:  # with --json, standard output is for that alone
        recording = jl.record_mpi(command or [], output, anonymize=anonymize, stdout=_STANDARD_ERROR if json else None)
    complain(f"jitterlab: The recording is in {output}.")
    result = jl.inspect(with_file(recording, output) if os.path.isfile(output) else recording)  # not of a pipe
    if status := recording.details.get("exit_status"):
        raise EndedEarly(result, status)
    return result


@record.command(context_settings=_OWN_OPTIONS_FIRST)
def memory(
    command: Command,
    output: Annotated[
        str,
        Option("--output", "-o", metavar="FILE", help="The trace to write. End it in .zst, .xz or .gz to compress it."),
    ],
    skip: Skip = 0,
    limit: Limit = None,
) -> None:
    """Record a program's addresses as text, with QEMU or else valgrind. Its output and exit status are its own."""
    with running("record memory", keep_private=False):
        result = jl.record_memory(command, output, skip=skip, limit=limit)
    complain(f"jitterlab: {result.headline}")
    for warning in result.warnings:
        complain(f"warning: {warning}")
    raise Exit(result.summary["exit_status"] or 0)


@record.command(context_settings=_OWN_OPTIONS_FIRST)
@reporting
def network(
    launcher: Annotated[list[str], Argument(metavar="-- LAUNCHER...", help="Without a program, as in: mpirun -np 2")],
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="The file for --network to write, as TOML.")],
    largest: Annotated[str, Option(metavar="SIZE", help="The largest message to fit.")] = "1MiB",
) -> "jl.Result":
    """Fit the LogGOPS costs of messages to a ping-pong, within a node and between two."""
    from jitterlab.predict.network import least_report

    check_requirements(lambda: least_report().summary)
    result = jl.record_network(launcher, output, largest=largest)
    complain(f"jitterlab: The network is in {output}.")
    return result


@record.command()
@reporting
def machine(
    output: Annotated[str | None, Option("--output", "-o", metavar="FILE", help="The scenario to write.")] = None,
    cpus: Annotated[
        str | None, Option(metavar="LIST", help="The CPUs to describe, as in 0-3,8 (default: all).")
    ] = None,
) -> "jl.Result":
    """Measure this machine's clock, caches and memory with a pointer chase."""
    from jitterlab.predict.machine import least_report

    check_requirements(lambda: least_report().summary)
    result = jl.record_machine(output, cpus=cpus)
    if output is not None:
        complain(f"jitterlab: The machine is in {output}.")
    return result
