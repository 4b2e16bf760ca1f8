"""Write this folder's pages from the code: `python docs/reference/generate.py`. A test checks that they are current."""

import inspect
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

import jitterlab as jl
from jitterlab.base.config import Config
from jitterlab.cli.app import app

Schema = dict[str, Any]
NOTICE = "<!-- Written by generate.py from the code. -->"
SHARED_OPTIONS = ("--json", "--html", "--out", "--plot-format", "--require")


def cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|").replace("\\[", "[")


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *([cell(each) for each in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def command_sections(name: str, command: Any, common: set[tuple[str, str]]) -> Iterator[str]:
    if inner := getattr(command, "commands", None):
        for word, each in inner.items():
            yield from command_sections(f"{name} {word}", each, common)
        return
    rows, shared = [], []
    for each in command.params:
        if each.param_type_name == "argument":
            written = each.name.upper() + ("..." if each.nargs == -1 else "")
        elif each.hidden:
            continue
        elif (each.opts[0], each.help) in common:
            shared.append(f"`{each.opts[0]}`")
            continue
        else:
            written = ", ".join(each.opts + each.secondary_opts)
        has_default = each.default is not None and not each.required and not getattr(each, "is_flag", False)
        default = "required" if each.required else str(each.default) if has_default else ""
        rows.append([f"`{written}`", default, each.help or ""])
    yield f"## {name}"
    yield inspect.cleandoc(command.help).replace("\\[", "[")
    yield table(["Argument", "Default", "Meaning"], rows)
    if shared:
        yield f"It also takes {', '.join(shared)}."


def commands() -> Iterator[str]:
    yield "# Commands"
    yield "[Getting started](../getting-started.md#output) explains the options for output and the exit status."
    root: Any = typer.main.get_command(app)
    common = {(each.opts[0], each.help) for each in root.commands["run"].params if each.opts[0] in SHARED_OPTIONS}
    yield from command_sections("jitterlab", root, common)


def value_of(schema: Schema, tables: set[str]) -> str:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})" if name in tables else name
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(dict.fromkeys(value_of(each, tables) for each in choices))
    if words := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return ", ".join(f"`{word}`" for word in words)
    if "items" in schema:
        return f"list of {value_of(schema['items'], tables)}"
    if isinstance(schema.get("additionalProperties"), dict):
        return f"by name: {value_of(schema['additionalProperties'], tables)}"
    signs = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
    bounds = [f"{sign} {schema[word]:,}" for word, sign in signs.items() if word in schema]
    return " ".join([str(schema.get("type", "any")), ", ".join(bounds)]).strip()


def key_table(schema: Schema, tables: set[str]) -> Iterator[str]:
    rows = []
    for key, value in schema["properties"].items():
        default = json.dumps(value["default"]).strip('"') if "default" in value else ""
        if key != "kind" or "const" not in value:
            rows.append(
                [f"`{key}`", value_of(value, tables), "required" if key in schema.get("required", ()) else default]
            )
    yield schema.get("description", "")
    yield table(["Key", "Value", "Default"], rows)


def keys() -> Iterator[str]:
    schema = jl.schema()
    definitions = schema["definitions"]
    families = {name for name, each in definitions.items() if "title" in each.get("oneOf", [{}])[0]}
    tables = families | {name for name, each in definitions.items() if "properties" in each}
    yield "# Scenario keys"
    yield "Every table and key of a scenario file. [Scenarios](../scenarios.md) gives the units and what the keys mean."
    yield from key_table(schema, tables)
    for name in sorted(tables):
        yield f"## {name}"
        if name not in families:
            yield from key_table(definitions[name], tables)
            continue
        for kind in definitions[name]["oneOf"]:
            yield f'### kind = "{kind["title"]}"'
            yield from key_table(kind, tables)


def call(name: str, function: Any) -> str:
    """Return a signature without annotations, whose spelling differs between versions of Python."""
    signature = inspect.signature(function)
    shown = [each for each in signature.parameters.values() if each.name != "self" and each.name[0] != "_"]
    bare = [each.replace(annotation=each.empty) for each in shown]
    return f"{name}{signature.replace(parameters=bare, return_annotation=signature.empty)}"


def first_paragraph(thing: Any) -> str:
    return (inspect.getdoc(thing) or "").split("\n\n")[0]


def class_sections(name: str, owner: type) -> Iterator[str]:
    rows = []
    for member in vars(owner):
        thing = None if member.startswith(("_", "model_")) else getattr(owner, member)
        if not getattr(thing, "__doc__", None) and any(hasattr(base, member) for base in owner.__bases__):
            continue  # it only fills in a hook that its base describes
        if inspect.isroutine(thing) and callable(thing):
            rows.append([f"`{call(member, thing)}`", first_paragraph(thing)])
        elif isinstance(thing, property):
            rows.append([f"`{member}`", first_paragraph(thing)])
    yield f"### {name}"
    yield inspect.getdoc(owner) or ""
    if issubclass(owner, Config) and owner.model_fields:
        yield "Keys: " + ", ".join(f"`{key}`" for key in owner.model_fields) + "."
    if fields := getattr(owner, "_fields", None):
        yield "Fields: " + ", ".join(f"`{field}`" for field in fields) + "."
    yield table(["Member", "Meaning"], rows)


def api() -> Iterator[str]:
    yield "# Python interface"
    yield "With `import jitterlab as jl`. A class with keys takes those of [its table in a scenario](keys.md)."
    for prefix, module in (("jl", jl), ("jl.ops", jl.ops), ("jl.events", jl.events)):
        named = {f"{prefix}.{name}": getattr(module, name) for name in sorted(module.__all__)}
        if any(map(inspect.isfunction, named.values())):
            yield f"## Functions of {prefix}"
        for name, function in named.items():
            if inspect.isfunction(function):
                yield from (f"### {name}", f"`{call(name, function)}`", inspect.getdoc(function) or "")
        yield f"## Classes of {prefix}"
        for name, owner in named.items():
            if inspect.isclass(owner):
                yield from class_sections(name, owner)


def pages() -> dict[str, str]:
    """Return each page's text by its file name."""
    return {
        f"{page.__name__}.md": "\n\n".join([NOTICE, *filter(None, page())]) + "\n" for page in (commands, keys, api)
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    for file, text in pages().items():
        (folder / file).write_text(text, encoding="utf-8")
