"""The JSON Schema of a scenario file, made from the configs.

Pydantic's own would describe the parsed values: integers for times, and no kinds.
"""

import inspect
from contextlib import suppress
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BeforeValidator, InstanceOf, PlainValidator, PydanticUserError, TypeAdapter
from pydantic.fields import FieldInfo

from jitterlab.base.config import Config, _plain
from jitterlab.base.kinds import Kind
from jitterlab.simulation.scenario import Scenario
from jitterlab.simulation.schema_values import DEFINITIONS, Schema, parsed_by, reference, widened_by

_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
_KEYWORDS = {"integer": _BOUNDS, "number": _BOUNDS, "array": {"min_length": "minItems", "max_length": "maxItems"}}
_EXACT_IN_JSON = 2**53


def schema() -> dict[str, Any]:
    """Return the JSON Schema (draft 7) of a scenario file, with every kind that is registered or installed.

    It checks keys, types, units and ranges. Rules that join several keys are checked when a scenario is loaded.
    """
    builder = _Builder()
    root = builder.keys_of(Scenario) | {"title": "jitterlab scenario"}
    return {"$schema": "http://json-schema.org/draft-07/schema#", **root, "definitions": builder.definitions}


class _Builder:
    """Turns annotations into schemas. Each config and each family of parts is defined once."""

    def __init__(self) -> None:
        self.definitions = {name: dict(definition) for name, definition in DEFINITIONS.items()}
        self._names: dict[type[Config], str] = {}

    def table(self, config: type[Config]) -> Schema:
        if config not in self._names:
            name = config.__name__
            while name in self.definitions:
                name += "_"
            self._names[config], self.definitions[name] = name, {}  # first, since a mixture holds distributions
            is_family = issubclass(config, Kind) and "registry" in vars(config) and not config._has_plain_kind
            self.definitions[name] = self._kinds_of(config) if is_family else self.keys_of(config)  # type: ignore[arg-type]
        return reference(self._names[config])

    def _kinds_of(self, family: type[Kind]) -> Schema:
        family.registry.load_installed()
        kinds = []
        for kind, part in sorted(family.registry.classes.items()):
            keys = self.keys_of(part)
            properties = {"kind": {"const": kind}} | keys["properties"]
            kinds.append(keys | {"title": kind, "properties": properties, "required": ["kind", *keys["required"]]})
        return {"oneOf": kinds}

    def keys_of(self, config: type[Config]) -> Schema:
        properties = {}
        for key, field in config.model_fields.items():
            if (value := self._value(field.annotation, field.metadata)) is not None:
                properties[key] = value | _default(field)
        return {
            "type": "object",
            "description": inspect.cleandoc(config.__doc__ or ""),
            "properties": properties,
            "required": [key for key, field in config.model_fields.items() if field.is_required()],
            "additionalProperties": False,
        }

    def _value(self, annotation: Any, marks: list[Any]) -> Schema | None:
        """Return what a file may write for a field, which is None for objects that exist only in memory."""
        if get_origin(annotation) is Annotated:
            inner, *own = get_args(annotation)
            return self._value(inner, own + marks)
        marks = [each for mark in marks for each in (mark.metadata if isinstance(mark, FieldInfo) else [mark])]
        if any(type(mark).__name__ == InstanceOf.__name__ for mark in marks):
            return None
        parser = next((mark.func for mark in marks if isinstance(mark, PlainValidator)), None)
        if parser is None or getattr(parser, "__self__", None) is annotation:  # the second is a family's `choose`
            value = self._typed(annotation)
        else:
            value = parsed_by(parser, self.table) or {}
        if not value:
            return value
        for mark in marks:
            if isinstance(mark, BeforeValidator):
                value = widened_by(mark.func, value) or {}
            for attribute, keyword in _KEYWORDS.get(str(value.get("type")), {}).items():
                if (bound := getattr(mark, attribute, None)) is not None and abs(bound) < _EXACT_IN_JSON:
                    value[keyword] = bound
        return value

    def _typed(self, annotation: Any) -> Schema | None:
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin in (Union, UnionType):  # TOML has no null
            choices = [self._value(each, []) for each in arguments if each is not NoneType]
            written = [choice for choice in choices if choice is not None]
            return {"anyOf": written} if len(written) > 1 else next(iter(written), None)
        if origin is list or (origin is tuple and arguments[1:] == (...,)):
            items = self._value(arguments[0], [])
            return None if items is None else {"type": "array", "items": items}
        if origin is dict:
            values = self._value(arguments[1], [])
            return None if values is None else {"type": "object", "additionalProperties": values}
        if origin is None and isinstance(annotation, type) and issubclass(annotation, Config):
            return self.table(annotation)
        with suppress(PydanticUserError):
            plain = TypeAdapter(annotation).json_schema()
            if "$defs" not in plain and "prefixItems" not in plain:
                return plain
        return {}  # a plug-in's own type, which is checked when the scenario is loaded


def _default(field: FieldInfo) -> Schema:
    default = _plain(field.default, False)
    return {"default": default} if isinstance(default, str | int | float) else {}
