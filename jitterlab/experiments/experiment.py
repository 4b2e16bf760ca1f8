"""The description of an experiment, from a file or from Python."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from jitterlab.base.config import Config, ConfigError, Count, Integer, paths_relative_to
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.limits import MAX_REPLICATIONS
from jitterlab.base.toml import read_toml
from jitterlab.experiments.treatments import factors_in
from jitterlab.simulation import presets
from jitterlab.simulation.scenario import Scenario

PROGRAM_KEYS = ("command", "env", "affinity", "inject", "timeout", "inputs")
_ROMAN = ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X")


def _from_roman(value: object) -> object:
    return _ROMAN.index(value.upper()) + 1 if isinstance(value, str) and value.upper() in _ROMAN else value


def _split_generators(value: object) -> object:
    return value.split(",") if isinstance(value, str) else value


def _listed(value: object) -> object:
    return [value] if isinstance(value, Mapping) else value


def _as_typed(number: str) -> float | str:
    """Keep 5.10 as text. To a program, which is given words, it need not be 5.1."""
    return number if re.fullmatch(r"\d+\.\d+0", number) else float(number)


class Experiment(Config):
    """What to run, which factors to vary, and how often. `real.Program` checks the keys of a real program."""

    description: str | None = None
    scenario: Any = None
    factors: Annotated[dict[str, list[Any]], PlainValidator(factors_in)]
    design: str | None = None
    resolution: Annotated[Integer, BeforeValidator(_from_roman)] | None = None
    generators: Annotated[tuple[str, ...], BeforeValidator(_split_generators)] | None = None
    exclude: Annotated[tuple[dict[str, Any], ...], BeforeValidator(_listed)] = ()
    replications: Annotated[Count, Field(le=MAX_REPLICATIONS)] | None = None
    discard: Annotated[Integer, Field(ge=0, le=MAX_REPLICATIONS)] = 0
    seed: Integer | None = None
    order: Literal["random", "standard"] = "random"

    command: Any = None
    env: Any = None
    affinity: Any = None
    inject: Any = None
    timeout: Any = None
    inputs: Any = None

    @model_validator(mode="after")
    def _check_subject(self) -> Self:
        if (self.scenario is None) == (self.command is None):
            raise InputError('an experiment runs one thing. Give either scenario = "FILE" or command = ["PROGRAM"].')
        for key in PROGRAM_KEYS:
            if self.scenario is not None and getattr(self, key) is not None:
                raise ConfigError(key, "this applies to a real program, and the experiment is simulated. Remove it.")
        return self

    def base_scenario(self, folder: Path) -> Scenario:
        """Return the scenario that the factors change: an object, a table, a file or a preset."""
        named = self.scenario
        if isinstance(named, Scenario):
            return named
        if isinstance(named, Mapping):
            try:
                with paths_relative_to(folder):
                    return Scenario.of(named)
            except ConfigError as error:
                raise ConfigError(f"scenario.{error.path}".rstrip("."), error.problem) from None
        if not isinstance(named, str | os.PathLike):
            raise ConfigError("scenario", f"{shown(named)} is not a scenario. Give a file, a preset's name or a table.")
        path = folder / os.path.expanduser(named)
        if os.path.isfile(path) or path.suffix == ".toml":
            return Scenario.load(path)
        if named not in presets.names():
            hint = suggest(named, presets.names(), "presets")
            raise ConfigError("scenario", f"{shown(named)} is neither a file nor a preset. {hint}")
        return Scenario.preset(str(named))


def read_keys(source: object) -> tuple[dict[str, Any], Path | None]:
    """Return the experiment's keys that `source` gives, and the file that they are in."""
    if source is None or isinstance(source, Scenario):
        return {"scenario": source}, None
    if isinstance(source, Mapping):
        return dict(source), None
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"{shown(source)} is not an experiment. Give a Scenario or the path of a TOML file.")
    if source in presets.names() and not os.path.isfile(source):
        return {"scenario": source}, None
    keys = read_toml(source)
    if keys and keys.keys() <= Scenario.model_fields.keys():
        return {"scenario": Scenario.load(source)}, None
    if "command" in keys:
        words = read_toml(source, _as_typed)
        keys |= {key: words[key] for key in ("command", "env", "factors", "exclude") if key in words}
    return keys, Path(source)
