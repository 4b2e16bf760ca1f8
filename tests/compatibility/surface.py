"""What users' programs rely on, as facts about subjects. A compatible change only ever adds facts."""

import inspect
import json
from collections.abc import Iterator
from typing import Literal, get_args, get_origin

import typer

import jitterlab as jl
from jitterlab.base.config import Config
from jitterlab.base.kinds import Kind, is_built_in
from jitterlab.cli.app import app
from jitterlab.experiments.experiment import Experiment
from jitterlab.experiments.program import Program
from jitterlab.simulation import presets
from jitterlab.studies.reproduce import STUDIES

Facts = Iterator[tuple[str, str]]


def _exported():
    names = {f"jl.{name}": getattr(jl, name) for name in jl.__all__}
    return names | {f"ops.{name}": getattr(jl.ops, name) for name in jl.ops.__all__}


def _is_ours(thing):
    return getattr(thing, "__module__", "").startswith("jitterlab.")


def _written(value):
    """Return a default as text that does not vary between runs or versions of Python."""
    if isinstance(value, Config):
        return json.dumps(value.to_dict(), sort_keys=True)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "..." if " at 0x" in repr(value) else repr(value)


def _signature(subject, function) -> Facts:
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    needed = []
    for position, each in enumerate(parameters):
        if each.name.startswith("_"):
            continue
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield subject, f"takes {each.kind.description}"
            continue
        if each.kind != each.KEYWORD_ONLY:
            yield subject, f"{each.name} at {position}"
        if each.default is each.empty:
            needed.append(each.name)
        else:
            yield subject, f"{each.name} = {_written(each.default)}"
    yield subject, f"needs ({', '.join(needed)})"  # in one fact, so that a new required argument is a change


def _class(subject, owner, exported) -> Facts:
    for name, base in exported.items():
        if base is not owner and base in owner.__mro__:
            yield subject, f"derives from {name}"
    if issubclass(owner, BaseException):
        yield from ((subject, f"derives from {base.__name__}") for base in owner.__mro__ if not _is_ours(base))
        return
    if not issubclass(owner, Config):
        yield from _signature(subject, owner)
    for base in filter(_is_ours, owner.__mro__):
        if base is not owner and base in exported.values():
            break  # the rest are that class's facts
        for name in vars(base):
            if name.startswith(("_", "model_")):
                continue
            yield subject, f"has {name}"
            if inspect.isroutine(member := getattr(owner, name)) and _is_ours(member) and callable(member):
                yield from _signature(f"{subject}.{name}", member)


def python() -> Facts:
    """The exported names, with their signatures and public members."""
    exported = _exported()
    for subject, thing in exported.items():
        yield subject, "exists"
        if inspect.isclass(thing):
            yield from _class(subject, thing, exported)
        elif inspect.isfunction(thing):
            yield from _signature(subject, thing)


def _command(subject, command) -> Facts:
    yield subject, "exists"
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for position, each in enumerate(arguments):
        yield subject, f"argument {position}: {each.name}" + ("..." if each.nargs == -1 else "")
    for each in command.params:
        for flag in [] if each in arguments else each.opts + each.secondary_opts:
            yield subject, flag if each.is_flag else f"{flag} VALUE"
            if each.multiple:
                yield subject, f"{flag} repeats"
            if not each.is_flag and not each.required and each.default is not None:
                yield subject, f"{flag} = {_written(each.default)}"
    yield subject, f"needs ({', '.join(each.name for each in command.params if each.required)})"
    for name, inner in getattr(command, "commands", {}).items():
        yield from _command(f"{subject} {name}", inner)


def commands() -> Facts:
    """The commands with their arguments and flags, and the names that they take."""
    yield from _command("jitterlab", typer.main.get_command(app))
    yield from (("presets", name) for name in presets.names())
    yield from (("studies", name) for name in STUDIES)
    jl.read  # noqa: B018  (registers the formats)
    yield from (("formats", kind) for kind, each in jl.Format.registry.classes.items() if is_built_in(each))


def _types_in(annotation):
    yield annotation
    if get_origin(annotation) is not Literal:
        for argument in get_args(annotation):
            yield from _types_in(argument)


def _table(subject, config, families) -> Facts:
    fields = config.model_fields
    yield subject, f"needs ({', '.join(sorted(key for key, field in fields.items() if field.is_required()))})"
    for key, field in fields.items():
        yield subject, key
        if not field.is_required() and (default := field.get_default(call_default_factory=True)) is not None:
            yield subject, f"{key} = {_written(default)}"
        for inner in _types_in(field.annotation):
            if get_origin(inner) is Literal:
                yield from ((subject, f"{key} may be {word}") for word in get_args(inner))
            elif get_origin(inner) is None and inspect.isclass(inner) and issubclass(inner, Kind):
                yield subject, f"{key} holds a {inner.registry.noun}"
                families += [] if inner.registry in families else [inner.registry]
            elif get_origin(inner) is None and inspect.isclass(inner) and issubclass(inner, Config):
                if inner is getattr(jl, "Profile", None) and subject != "profile":
                    yield subject, f"{key} holds a profile"
                else:
                    yield from _table(f"{subject}.{key}", inner, families)


def keys() -> Facts:
    """The keys and defaults of scenarios, profiles and experiments. Classes' names are no part of a file."""
    families = []
    roots = {"scenario": jl.Scenario, "experiment": Experiment, "experiment's program": Program}
    for subject, config in (roots | ({"profile": jl.Profile} if hasattr(jl, "Profile") else {})).items():
        yield from _table(subject, config, families)
    exported = _exported()
    for registry in families:  # which grows as kinds lead to further families
        yield "entry points", registry.entry_point_group
        for kind, part in registry.classes.items():
            if is_built_in(part):
                subject = f"{registry.noun} {kind}"
                yield from _table(subject, part, families)
                yield from ((subject, f"is {name}") for name, each in exported.items() if each is part)
