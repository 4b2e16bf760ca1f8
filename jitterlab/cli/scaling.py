"""The commands `scale` and `validate`."""

from functools import partial
from typing import Annotated

from typer import Argument, Option, Typer

import jitterlab as jl
from jitterlab.cli import options, scenarios
from jitterlab.cli.reporting import check_requirements, reporting

commands = Typer()

_COLLECTIVES = "barrier (the default), allreduce, allreduce-ring, broadcast, reduce, halo-1d, halo-2d or halo-3d."
_PROGRAM = (
    "Your program: a recording of record mpi, liballprof traces, a table of step times, or a GOAL schedule. "
    "Repeat it with recordings at other sizes."
)
_NETWORK = (
    "LogGOPS parameters in ns and bytes, a file of record network, or a preset: loggopsim, alps, aws-hpc, azure-hpc, "
    "piz-daint. node.L=300 or node=FILE gives the costs within a node. "
    "Without a scenario: L=2500,o=1500,g=1000,G=6,O=0,S=65535, or for a recorded program alps,S=65535."
)


@commands.command()
@reporting
def scale(
    scenario: options.Scenario = None,
    noise: options.Noise = None,
    measure: options.Measure = None,
    assignments: options.Set = None,
    program: Annotated[list[str] | None, Option(metavar="FILE", help=_PROGRAM)] = None,
    program_unit: Annotated[str | None, Option(metavar="U", help="The unit of step times that name none.")] = None,
    ranks: Annotated[
        str | None, Option(metavar="LIST", help="Counts of ranks (default: 1,4,16,...,4096, or the program's own).")
    ] = None,
    phases: Annotated[
        int | None, Option(metavar="N", help="Phases (without a scenario: 100), or the first steps of --program.")
    ] = None,
    work: Annotated[str | None, Option(metavar="TIME", help="A rank's work in each phase (1ms).")] = None,
    collective: Annotated[str | None, Option(metavar="NAME", help=_COLLECTIVES)] = None,
    size: Annotated[str | None, Option(metavar="BYTES", help="Each message's size (8B; a barrier's 1B).")] = None,
    network: Annotated[str | None, Option(metavar="SPEC", help=_NETWORK)] = None,
    replications: Annotated[
        int | None, Option(metavar="N", help="Runs at each count (10, or as the noise needs).")
    ] = None,
    what_if: Annotated[bool, Option("--what-if", help="Rank the sources and the usual remedies.")] = False,
    map_work: Annotated[
        str | None, Option("--map", metavar="TIMES", help="Also map the slowdown over these phase lengths.")
    ] = None,
    export_goal: Annotated[str | None, Option(metavar="FILE", help="Write the largest program as GOAL.")] = None,
    goal: Annotated[
        str | None, Option(metavar="FILE", help="As --program for GOAL, but without example noise.")
    ] = None,
    rules: Annotated[str, options.choice("default|loggopsim", "The timing rules for a GOAL schedule.")] = "default",
    offsets: Annotated[str | None, Option(metavar="NS,NS,...", help="Each rank's place in the trace.")] = None,
    seed: options.Seed = None,
    format: options.Format = None,
    unit: options.Unit = None,
    threshold: options.Threshold = None,
) -> "jl.Result":
    """Predict what one node's noise costs a program on many ranks."""
    from jitterlab.predict.scale import Options, prepare
    from jitterlab.predict.scale_scenario import cluster_scenario, ignored_keys, only_noise, replay_of

    prepared = partial(
        prepare,
        keys={"phases": phases, "work": work, "collective": collective, "size": size},
        options=Options(ranks, network, replications, what_if, map_work, export_goal, rules, offsets),
    )
    given = only_noise(quiet=goal is not None) if scenario is None else scenarios.load(scenario)
    replay = replay_of(program or None, goal, program_unit)
    chosen = scenarios.customise(
        given,
        prepared,
        lambda trial: jl.scale(trial, ranks=None if trial.workload._passes_messages else 1, rules=rules),
        shape=partial(cluster_scenario, replay=replay),
        noise=noise,
        measure=measure,
        assignments=assignments,
        seed=seed,
        format=format,
        unit=unit,
        threshold=threshold,
    )
    result = prepared(chosen)()
    result.warnings += ignored_keys(given)
    return result


@commands.command(context_settings={"allow_interspersed_args": False})
@reporting
def validate(
    command: Annotated[
        list[str] | None, Argument(metavar="[-- LAUNCHER...]", help="Your MPI program, as in: -- mpirun -np 2 ./app")
    ] = None,
    network: Annotated[
        str | None, Option(metavar="SPEC", help="Its messages' costs, as for scale (default: measured).")
    ] = None,
    duration: Annotated[str, Option(metavar="TIME", help="Roughly how long to take.")] = "50s",
    cpus: Annotated[
        str | None, Option(metavar="LIST", help="The CPUs (default: the first 8 allowed, or the ranks').")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The random seed.")] = 1,
) -> "jl.Result":
    """Set predictions beside a real barrier program, or your MPI program, on this machine."""
    from jitterlab.predict import validate, validate_program

    check_requirements(lambda: dict.fromkeys(validate.SUMMARY_KEYS + validate_program.SUMMARY_KEYS * bool(command), 0))
    return jl.validate(duration, command=command or None, network=network, cpus=cpus, seed=seed)
