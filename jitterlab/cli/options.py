"""Options that several commands share, and the values that the shell offers for them."""

from typing import Annotated, Any

from typer import Argument, Option


def choice(words: str, help: str) -> Any:
    """Return an option that shows and offers the words of "a|b|c". The library checks the value."""
    return Option(metavar=words, help=help, autocompletion=lambda: words.split("|"))


def preset_names() -> list[str]:
    """Offer the presets' names."""
    from jitterlab.simulation import presets

    return presets.names()


def study_names() -> list[str]:
    """Offer the studies' names."""
    from jitterlab.studies.reproduce import STUDIES

    return list(STUDIES)


Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
PlotFormat = Annotated[str, choice("png|svg|pdf", "The format of the plots in --out.")]
Scenario = Annotated[str | None, Argument(metavar="[SCENARIO]", help="A TOML file, or a preset's name.")]
Seed = Annotated[int | None, Option(metavar="N", help="The random seed (default: the scenario's, or 1).")]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a scenario's value, as in machine.cores=64. Repeatable."),
]
Noise = Annotated[
    str | None,
    Option(metavar="FILE", help="Replace the scenario's noise with a recording, or a folder of them."),
]
Measure = Annotated[
    str | None,
    Option(metavar="TIME", help="Replace the scenario's noise with this machine's, measured for so long."),
]
Format = Annotated[str | None, Option(metavar="NAME", help="The recording's format (default: told from its content).")]
Unit = Annotated[
    str | None,
    Option(metavar="U", help="The unit of times for which the file names none, or its clock's rate (2.6GHz)."),
]
Threshold = Annotated[str | None, Option(metavar="TIME", help="Leave out events shorter than this.")]
