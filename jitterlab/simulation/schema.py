"""The JSON Schema of a scenario file, which pydantic makes from the configs."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from jitterlab.base.config import as_written
from jitterlab.base.kinds import Kind
from jitterlab.simulation.scenario import Scenario

_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
_EXACT_IN_JSON = 2**53


def schema() -> dict[str, Any]:
    """Return the JSON Schema (draft 7) of a scenario file, with every kind that is registered or installed.

    It checks keys, types, units and ranges. Rules that join several keys are checked when a scenario is loaded.
    """
    root = Scenario.model_json_schema(ref_template="#/definitions/{model}", schema_generator=_ForToml)
    root["definitions"] = root.pop("$defs")
    return {"$schema": "http://json-schema.org/draft-07/schema#", **root, "title": "jitterlab scenario"}


class _ForToml(GenerateJsonSchema):
    """TOML has no null, its defaults have units, and a family is whatever kinds it has by now."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._families: set[type[Kind]] = set()

    def generate_inner(self, schema: Any) -> dict[str, Any]:
        made = super().generate_inner(schema)
        if name := made.pop("$anchor", None):
            return self._define(name, made)
        for word in _BOUNDS.keys() & made.keys():  # pydantic leaves these as they are where a validator comes first
            if (bound := made.pop(word)) < _EXACT_IN_JSON:
                made[_BOUNDS[word]] = bound
        return made

    def _define(self, name: str, definition: dict[str, Any]) -> dict[str, Any]:
        return super().generate_inner(core_schema.any_schema(ref=name, metadata={"pydantic_js_updates": definition}))

    def function_plain_schema(self, schema: Any) -> dict[str, Any]:
        family = getattr(schema["function"]["function"], "__self__", None)  # the function is then its `choose`
        if not (isinstance(family, type) and issubclass(family, Kind)):
            return super().function_plain_schema(schema)
        family.registry.load_installed()
        kinds, name = sorted(family.registry.classes), family.__name__ + ("Kind" if family._has_plain_kind else "")
        if family not in self._families:
            self._families.add(family)  # first, since a mixture holds distributions
            self._define(name, {"oneOf": [self._table_of(family, kind) for kind in kinds]})
        choices = [self._keys_of(family)] if family._has_plain_kind else []
        choices += [{"enum": kinds}] if family._bare_word and kinds else []
        choices += [self.generate_inner(core_schema.definition_reference_schema(name))] if kinds else []
        return {"anyOf": choices}

    def model_schema(self, schema: Any) -> dict[str, Any]:
        made, config = super().model_schema(schema), schema["cls"]
        if issubclass(config, Kind) and isinstance(kind := vars(config).get("kind"), str):
            made["properties"] |= {config._selector: {"const": kind}}  # it is written even where no other can stand
        return made

    def _keys_of(self, config: type[Kind]) -> dict[str, Any]:
        config.model_rebuild()
        return self.generate_inner(config.__pydantic_core_schema__)

    def _table_of(self, family: type[Kind], kind: str) -> dict[str, Any]:
        table = self.resolve_ref_schema(self._keys_of(family.registry.classes[kind]))
        properties = table["properties"] | {family._selector: {"const": kind}}
        return table | {
            "title": kind,
            "properties": properties,
            "required": [family._selector, *table.get("required", ())],
        }

    def nullable_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> dict[str, Any]:
        default = as_written(schema.get("default"))
        shown = {"default": default} if isinstance(default, str | int | float) else {}
        return self.generate_inner(schema["schema"]) | shown

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {}  # a plug-in's own type, which is checked when the scenario is loaded
