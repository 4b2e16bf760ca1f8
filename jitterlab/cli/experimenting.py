"""The commands `sweep`, `analyze` and `reproduce`."""

from typing import Annotated

from typer import Argument, Option, Typer

import jitterlab as jl
from jitterlab.cli import options
from jitterlab.cli.reporting import EndedEarly, check_requirements, complain, reporting, save_in_or_below

commands = Typer()
_TABLE = "A sweep's folder, a table with a row a run, or JSON of hyperfine, Google Benchmark, JMH or pytest-benchmark."
_RESPONSE = "The column to explain (default: the time, or a sweep's slowdown if all treatments have one ideal run)."
_FACTORS = "The columns that were varied (default: the sweep's, or those that look like factors)."
_BASELINE = "Compare the others with this treatment: its number, its level, or A=off,B=4."
_DETECT = "Give the replications needed to detect this change of the mean (default: 0.02)."
_PAIRED = "Runs with the same value in this column shared their conditions. A sweep knows its own."


@commands.command()
@reporting
def sweep(
    experiment: Annotated[str, Argument(metavar="EXPERIMENT", help="A TOML file with the factors to vary.")],
    out: Annotated[str, Option(metavar="DIR", help="Where the trials, their table and the plots are kept.")],
    jobs: Annotated[int, Option(metavar="N", help="Worker processes for simulations; -1 is one a CPU.")] = 1,
    dask: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")] = None,
    shard: Annotated[str | None, Option(metavar="I/N", help="Run only part I of N, counted from 1.")] = None,
    fresh: Annotated[bool, Option("--fresh", help="Run every trial again, in place of the stored one.")] = False,
    retry_failed: Annotated[bool, Option("--retry-failed", help="Run the failed trials again.")] = False,
    seed: options.Seed = None,
    plot_format: options.PlotFormat = "png",
) -> "jl.Result":
    """Run a designed experiment, simulated or real. A rerun does only what is missing."""
    from jitterlab.experiments.report import EXAMPLE_SUMMARY, check_overview, save_overview

    check_requirements(lambda: EXAMPLE_SUMMARY)
    if shard is None:
        check_overview(out, plot_format)
    try:
        result = jl.sweep(
            experiment, out=out, jobs=jobs, dask=dask, shard=shard, fresh=fresh, retry_failed=retry_failed, seed=seed
        )
    except KeyboardInterrupt:
        complain("Interrupted. Finished trials are kept: run the sweep again, without --fresh, to go on.")
        raise
    try:
        save_in_or_below(out, lambda folder: save_overview(result, folder, plot_format))
    except jl.JitterlabError as error:
        complain(f"error: {error}")
        raise EndedEarly(result, error.exit_status) from None
    if result.summary["failed"]:
        raise EndedEarly(result, 1)
    return result


@commands.command()
@reporting
def analyze(
    table: Annotated[str, Argument(metavar="TABLE_OR_DIR", help=_TABLE)],
    response: Annotated[str | None, Option(metavar="COLUMN", help=_RESPONSE)] = None,
    factors: Annotated[str | None, Option(metavar="A,B", help=_FACTORS)] = None,
    baseline: Annotated[str | None, Option(metavar="TREATMENT", help=_BASELINE)] = None,
    detect: Annotated[str | None, Option(metavar="FRACTION", help=_DETECT)] = None,
    paired: Annotated[str | None, Option(metavar="COLUMN", help=_PAIRED)] = None,
    order: Annotated[int | None, Option(metavar="N", help="Count interactions of more factors as error.")] = None,
    terms: Annotated[str | None, Option(metavar="A,B,A:B", help="Count all other terms as error.")] = None,
    log: Annotated[bool, Option("--log", help="Analyse the logarithm of the response.")] = False,
) -> "jl.Result":
    """Say which factors of an experiment matter, and which treatments differ."""
    return jl.analyze(
        table,
        response,
        factors=factors,
        baseline=baseline,
        detect=detect,
        paired=paired,
        order=order,
        terms=terms,
        log=log,
    )


@commands.command()
@reporting
def reproduce(
    study: Annotated[
        str,
        Argument(
            metavar="STUDY",
            help="noise-sources, linux-doe, jitter-unit, cache-scheduling or schedtask.",
            autocompletion=options.study_names,
        ),
    ],
    quick: Annotated[bool, Option("--quick", help="Give every claim, from shorter runs.")] = False,
    seed: Annotated[int, Option(metavar="N", help="The random seed.")] = 1,
    store: Annotated[
        str | None, Option(metavar="DIR", help="Keep a long study's finished runs here, and resume from them.")
    ] = None,
    programs: Annotated[
        str | None,
        Option(metavar="DIR", help="Full recordings, NAME.parquet, in place of the study's own small files."),
    ] = None,
) -> "jl.Result":
    """Set a paper's claims beside what jitterlab finds."""
    return jl.reproduce(study, quick=quick, seed=seed, store=store, programs=programs)
