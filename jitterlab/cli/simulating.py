"""The commands `run`, `presets` and `schema`."""

from functools import partial
from json import dumps
from typing import Annotated

from typer import Argument, Option, Typer

import jitterlab as jl
from jitterlab.cli import options, scenarios
from jitterlab.cli.reporting import reporting

commands = Typer()


@commands.command()
@reporting
def run(
    scenario: options.Scenario = None,
    program: Annotated[
        str | None, Option(metavar="FILE", help="Replay this recorded program as the scenario's workload.")
    ] = None,
    noise: options.Noise = None,
    measure: options.Measure = None,
    assignments: options.Set = None,
    engine: Annotated[str, options.choice("auto|events|arrays", "The engine to run on.")] = "auto",
    what_if: Annotated[
        bool, Option("--what-if", help="Also give the slowdown with each source removed in turn.")
    ] = False,
    timeline: Annotated[str | None, Option(metavar="FILE", help="Write the first run as a Perfetto trace.")] = None,
    window: Annotated[
        str | None, Option(metavar="START:END", help="The time that the timeline plot shows, such as 10ms:20ms.")
    ] = None,
    window_cores: Annotated[str | None, Option(metavar="LIST", help="The cores that it shows, such as 0-3,8.")] = None,
    interval: Annotated[
        str | None, Option(metavar="TIME", help="Count each core's time in the first run by such intervals.")
    ] = None,
    seed: options.Seed = None,
    format: options.Format = None,
    unit: options.Unit = None,
    threshold: options.Threshold = None,
) -> "jl.Result":
    """Simulate a parallel program under noise, and report its slowdown."""
    from jitterlab.simulation.simulate import prepare

    prepared = partial(
        prepare,
        engine=engine,
        what_if=what_if,
        timeline=timeline,
        window=window,
        window_cores=window_cores,
        interval=interval,
    )
    if program is None:
        given = scenarios.load(scenario)
    else:
        from jitterlab.predict.program_scenario import with_program

        given = with_program(None if scenario is None else scenarios.load(scenario), program)
    chosen = scenarios.customise(
        given,
        prepared,
        jl.simulate,
        noise=noise,
        measure=measure,
        assignments=assignments,
        seed=seed,
        format=format,
        unit=unit,
        threshold=threshold,
    )
    return prepared(chosen)()


@commands.command()
def presets(
    name: Annotated[
        str | None, Argument(metavar="[NAME]", help="The preset to print.", autocompletion=options.preset_names)
    ] = None,
    json: options.Json = False,
) -> None:
    """List the built-in scenarios, or print one as a file to edit."""
    from jitterlab.simulation import presets as built_in

    if json:
        print(jl.presets(name).to_json())
    elif name is not None:
        print(built_in.text_of(name), end="")
    else:
        width = max(map(len, built_in.names()))
        print("\n".join(f"{each:{width}}  {line}" for each, line in built_in.descriptions().items()))


@commands.command()
def schema() -> None:
    """Print the JSON Schema of scenario files, for an editor."""
    print(dumps(jl.schema(), indent=2))
