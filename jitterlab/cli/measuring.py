"""The commands that record noise, and those that read a recording."""

from typing import Annotated

from typer import Argument, Option, Typer

import jitterlab as jl
from jitterlab.cli import options
from jitterlab.cli.reporting import INTERRUPTED, EndedEarly, check_requirements, complain, reporting

commands = Typer()


@commands.command()
@reporting
def measure(
    cpus: Annotated[str | None, Option(metavar="LIST", help="The CPUs, as in 0-3,8 (default: all).")] = None,
    duration: Annotated[str, Option(metavar="TIME", help="How long to measure.")] = "10s",
    threshold: Annotated[str, Option(metavar="TIME", help="The shortest detour to record.")] = "1us",
    attribute: Annotated[bool, Option("--attribute", help="Name the causes, from a kernel trace. Needs root.")] = False,
    anonymize: Annotated[
        bool, Option("--anonymize", help="Leave out the host's name, its kernel and the names of users' tasks.")
    ] = False,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="Save the recording as Parquet.")
    ] = None,
) -> "jl.Result":
    """Measure the time that is stolen from this machine's CPUs."""
    from jitterlab.base.rescue import save_or_rescue

    check_requirements(_example_summary)
    recording = jl.measure(duration, cpus=cpus, threshold=threshold, attribute=attribute, anonymize=anonymize)
    if output is not None:
        try:
            save_or_rescue(recording.save, output)
        except jl.JitterlabError as error:  # the measurement cannot be made again, so its figures are still shown
            complain(f"error: {error}")
            raise EndedEarly(jl.inspect(recording), error.exit_status) from None
    if recording.details["interrupted"]:
        raise EndedEarly(jl.inspect(recording), INTERRUPTED)
    return jl.inspect(recording)


def _example_summary() -> dict[str, object]:
    import pandas as pd

    events = pd.DataFrame({"start_ns": [0], "duration_ns": [1000], "source": ["task"]})
    details = {"resolution_ns": 1.0, "throttled_ns": 0}
    return jl.inspect(jl.Recording(span_ns=10**6, threshold_ns=1000, events=events, details=details)).summary


@commands.command()
@reporting
def inject(
    period: Annotated[str, Option(metavar="TIME", help="How often it wakes.")],
    busy: Annotated[str, Option(metavar="TIME", help="The CPU time that it takes each time.")],
    cpu: Annotated[int, Option(metavar="N", help="The CPU that it runs on.")],
    duration: Annotated[str, Option(metavar="TIME", help="When it stops by itself.")],
    name: Annotated[str, Option("--name", metavar="NAME", help="Its task name, of up to 15 bytes.")] = "jitterd",
) -> "jl.Result":
    """Run a synthetic daemon, to have a known noise to look for."""
    counts = dict.fromkeys(("cpu", "bursts", "total_ns", "span_ns"), 0)
    check_requirements(lambda: {"name": name, "interrupted": False, **counts})
    result = jl.inject(period, busy, cpu, duration, name=name)
    if result.summary["interrupted"]:
        raise EndedEarly(result, INTERRUPTED)
    return result


@commands.command()
@reporting
def inspect(
    files: Annotated[list[str], Argument(metavar="FILE...", help="A recording; or several, or a folder, to rank.")],
    deadline: Annotated[str | None, Option(metavar="TIME", help="Count the events that are longer.")] = None,
    band: Annotated[
        str | None, Option(metavar="LOW-HIGH", help="List the sources behind these lengths, as in 100us-110us.")
    ] = None,
    format: options.Format = None,
    unit: options.Unit = None,
    threshold: options.Threshold = None,
) -> "jl.Result":
    """Show a recording's sources, periods and tail, a program's steps or a system's mix, or rank many nodes."""
    return jl.inspect(files, deadline=deadline, band=band, format=format, unit=unit, threshold=threshold)


@commands.command()
@reporting
def compare(
    before: Annotated[str, Argument(metavar="BEFORE", help="The earlier recording.")],
    after: Annotated[str, Argument(metavar="AFTER", help="The later recording.")],
    format: options.Format = None,
    unit: options.Unit = None,
    threshold: options.Threshold = None,
) -> "jl.Result":
    """Show which sources are new, gone, worse or better, and how the tail changed."""
    return jl.compare(before, after, format=format, unit=unit, threshold=threshold)


@commands.command()
@reporting
def fit(
    file: Annotated[str, Argument(metavar="FILE", help="A recording with events, a histogram or a program.")],
    source: Annotated[str | None, Option(metavar="NAME", help="Fit only this source's events.")] = None,
    output: Annotated[
        str | None,
        Option(
            "--output", "-o", metavar="FILE", help="Write a scenario, checked against replay, or a program's clone."
        ),
    ] = None,
    seed: options.Seed = None,
    format: options.Format = None,
    unit: options.Unit = None,
    threshold: options.Threshold = None,
) -> "jl.Result":
    """Fit distributions to the lengths of a recording's events and test them, or clone a recorded program."""
    seed = 1 if seed is None else seed
    return jl.fit(file, source=source, output=output, seed=seed, format=format, unit=unit, threshold=threshold)


@commands.command()
@reporting
def convert(
    recording: Annotated[str, Argument(metavar="IN", help="A recording in any known format.")],
    output: Annotated[str, Argument(metavar="OUT", help="The file to write.")],
    to: Annotated[
        str | None,
        options.choice("parquet|csv|netgauge|perfetto", "The format to write (default: told from OUT's suffix)."),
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
