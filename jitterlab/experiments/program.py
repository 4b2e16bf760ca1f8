"""A real program as one treatment runs it: its arguments, environment, CPUs and injected daemon."""

import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from jitterlab.base.config import Config, ConfigError, CoreList, Integer, PositiveTime, dotted
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.units import Nanoseconds, parse_time
from jitterlab.display import privacy
from jitterlab.experiments.treatments import level_text
from jitterlab.probes import cpus, inject

_NAME = r"[^\W\d][\w.-]*"
_PLACEHOLDER = re.compile(rf"\{{\{{({_NAME})\}}\}}|(\$?)\{{({_NAME})\}}")
_LONGEST_RUN = parse_time("23h")
_SHORTEST_PRIVATE, _SHORTEST_INHERITED = 4, 8  # shorter words turn up in a message by chance
_DAEMON_MARGIN = parse_time("1min")


def _word(value: object) -> str:
    if not isinstance(value, str | int | float | os.PathLike) or "\0" in str(value):
        raise InputError(f"{shown(value)} cannot be passed to a program. Give text or a number.")
    return level_text(value)


def _variable(name: str) -> str:
    if not re.fullmatch(r"[^=\0]+", name):
        raise InputError(f"{shown(name)} cannot name a variable. Leave out the equals sign.")
    return name


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | os.PathLike) else value


def _unless_all(value: object) -> object:
    return None if value == "all" else value


def _daemon_or_off(value: object) -> object:
    if value is True:
        raise InputError("true describes no daemon. Give period and busy here, and vary inject.enabled.")
    return None if value is False or value == {} or value == {"enabled": False} else value


Word = Annotated[str, PlainValidator(_word)]


class Injection(Config):
    """A synthetic daemon that runs beside the program, by default on the first CPU of its affinity."""

    enabled: bool = True
    period: PositiveTime
    busy: Annotated[int, PlainValidator(parse_time)]  # 0 is no daemon
    cpu: Annotated[Integer, Field(ge=0)] | None = None
    name: str = inject.DEFAULT_NAME


class Program(Config):
    """What one trial runs."""

    command: Annotated[tuple[Word, ...], Field(min_length=1)]
    env: dict[Annotated[str, PlainValidator(_variable)], Word] = Field(default_factory=dict)
    affinity: Annotated[CoreList | None, BeforeValidator(_unless_all)] = None
    inject: Annotated[Injection | None, BeforeValidator(_daemon_or_off)] = None
    timeout: PositiveTime = "10min"
    inputs: Annotated[tuple[Word, ...], BeforeValidator(_listed)] = ()

    @model_validator(mode="after")
    def _check_machine(self) -> Self:
        if self.timeout > _LONGEST_RUN:
            raise ConfigError("timeout", f"{self.timeout!r} is above the limit of {_LONGEST_RUN!r}. Give less.")
        if self.affinity is not None:
            if not cpus.can_pin():
                raise ConfigError("affinity", "this platform cannot bind a program to CPUs. Remove it.")
            try:
                cpus.choose_cpus(self.affinity, None)
            except InputError as error:
                raise ConfigError("affinity", str(error)) from None
        if daemon := self.daemon():
            try:
                inject.check_daemon(**daemon)
            except InputError as error:
                raise ConfigError("inject", str(error)) from None
        return self

    @classmethod
    def at(cls, keys: Mapping[str, Any], levels: Mapping[str, Any]) -> Self:
        """Return the program that an experiment's keys describe, with the factors at these levels."""
        fields = dict(keys)
        for name in sorted(filter(sets_key, levels), key=lambda name: "." in name):
            key, _, inner = name.partition(".")
            table = fields.get(key, {})
            if not inner:
                fields[key] = levels[name]
            elif isinstance(table, Mapping):
                fields[key] = {k: v for k, v in {**table, inner: levels[name]}.items() if v is not None}
        if isinstance(fields["command"], str):
            words = ", ".join(f'"{word}"' for word in fields["command"].split())
            raise ConfigError("command", f"no shell splits it, so give a list of words, as in [{words}].")
        return cls.of({key: _filled(value, levels, key) for key, value in fields.items()})

    def daemon(self) -> dict[str, Any] | None:
        """Return the arguments of `injecting`, if a daemon runs."""
        daemon = self.inject
        if daemon is None or not daemon.enabled or not daemon.busy:
            return None
        if daemon.cpu is None and self.affinity is None:
            raise ConfigError("inject.cpu", "this key is missing. Add it, or give the program an affinity.")
        cpu = (self.affinity or ())[0] if daemon.cpu is None else daemon.cpu
        duration = Nanoseconds(self.timeout + _DAEMON_MARGIN)
        return {"period": daemon.period, "busy": daemon.busy, "cpu": cpu, "duration": duration, "name": daemon.name}

    def executable(self, folder: Path) -> Path:
        """Return the file that runs."""
        name = self.command[0]
        search = os.pathsep.join(str(folder / each) for each in os.get_exec_path(os.environ | self.env))
        if found := shutil.which(folder / name if os.sep in name else name, path=search):
            return Path(found)
        if os.path.isfile(folder / name):
            fix = f'Write "./{name}".' if os.access(folder / name, os.X_OK) else "Put its interpreter before it."
            raise ConfigError("command", f"{shown(name)} is a file, but not a program that can be found and run. {fix}")
        fix = "Give each word its own quotes." if " " in name else "Install it, or give its path."
        raise ConfigError("command", f"the program {shown(name)} was not found. {fix}")

    def without_private(self, message: str, public: Collection[str]) -> str:
        """Return what the program said, with the name of each argument or variable in the place of its value."""
        if privacy.is_kept():
            return message
        names = {value: f"${name}" for name, value in os.environ.items() if len(value) >= _SHORTEST_INHERITED}
        for number, word in enumerate(self.command[1:], 1):
            names |= dict.fromkeys((word, word.partition("=")[2]), f"<argument {number}>")
        names |= {value: f"${name}" for name, value in self.env.items()}
        private = sorted((word for word in names.keys() - public if len(word) >= _SHORTEST_PRIVATE), key=len)
        if private:
            pattern = rf"(?<!\w)(?:{'|'.join(map(re.escape, reversed(private)))})(?!\w)"
            message = re.sub(pattern, lambda match: names[match[0]], message)
        return privacy.without_folders(message)


def shared_keys(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Return the command and the variables for a result's provenance: only their names, unless all is to be kept."""
    if privacy.is_kept():
        return {}
    command, env = keys["command"], keys.get("env")
    name = privacy.command_text(list(map(str, command)) if isinstance(command, list | tuple) else str(command))
    return {"command": [name]} | ({"env": dict.fromkeys(env)} if isinstance(env, Mapping) else {})


def sets_key(factor: str) -> bool:
    """Tell whether a factor is one of the program's own keys, or lies in one."""
    key, dot, _ = factor.partition(".")
    return key in (("env", "inject") if dot else ("command", "env", "affinity", "inject"))


def placeholders(value: object) -> Iterator[str]:
    """Yield the names in braces within a value."""
    if isinstance(value, str):
        yield from (match[3] for match in _PLACEHOLDER.finditer(value) if match[3])
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from placeholders(item)


def _filled(value: object, levels: Mapping[str, Any], place: str) -> object:
    """Put levels in the place of {name}. Alone in a list's item, a level that is a list gives several items."""
    if isinstance(value, Mapping):
        return {key: _filled(item, levels, f"{place}.{dotted(key)}") for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_filled(item, levels, place) for item in value]
        spread = [isinstance(old, str) and isinstance(new, list | tuple) for old, new in zip(value, items, strict=True)]
        return [each for item, several in zip(items, spread, strict=True) for each in (item if several else [item])]  # type: ignore[attr-defined]
    if not isinstance(value, str):
        return value
    if value[:1] + value[-1:] == "{}" and value[1:-1] in levels:
        return levels[value[1:-1]]

    def fill(match: re.Match[str]) -> str:
        escaped, dollar, name = match.groups()
        if escaped:
            return f"{{{escaped}}}"
        if name in levels:
            return f"{dollar}{level_text(levels[name])}"
        if dollar:  # ${HOME} belongs to a shell that the command itself starts
            return match[0]
        hint = suggest(name, levels, "factors")
        raise ConfigError(place, f"{{{name}}} is not a factor. {hint} For the braces themselves, write {{{{{name}}}}}.")

    return _PLACEHOLDER.sub(fill, value)
