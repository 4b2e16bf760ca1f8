"""The command `sweep`."""

from typing import Annotated

from typer import Argument, Option, Typer

import jitterlab as jl
from jitterlab.cli import completion, options
from jitterlab.cli.reporting import EndedEarly, check_requirements, complain, reporting, save_in_or_below

commands = Typer()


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
    plot_format: Annotated[str, completion.choice("png|svg|pdf", "The format of the plots in --out.")] = "png",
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
