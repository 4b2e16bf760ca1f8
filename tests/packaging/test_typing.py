"""A user's script that follows the manual passes mypy."""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args, get_origin

import pytest

import jitterlab as jl
from jitterlab.base.config import Config, _is_parsed

ROOT = Path(__file__).parents[2]

# pandas is untyped, as for a user who has installed only jitterlab. Its stubs refuse arithmetic on any table's cell.
SETTINGS = f"""
[mypy]
check_untyped_defs = True
mypy_path = {ROOT}
follow_imports = silent
ignore_missing_imports = True
[mypy-pandas.*]
follow_imports = skip
follow_imports_for_stubs = True
"""

# Each line that ends in a comment is a mistake, which must be reported with that code.
SCRIPT = """
import jitterlab as jl


@jl.register("heartbeat")
class Heartbeat(jl.Part):
    period: jl.Time = "1ms"
    room: jl.Size = "4KiB"
    clock: jl.Frequency = "2GHz"
    cores: jl.CoreList = "0-3"
    pause: jl.RandomTime = "5us"

    def attach(self, run: jl.Run) -> None:
        self.beats = self.room // 64 + len(self.cores)
        run.env.timeout(2 * self.period + self.pause.sample(1)[0])
        self.period.upper()  # union-attr


tick = jl.Periodic(period="10ms", duration="5us", cores=[0, 1])
scenario = jl.Scenario(machine={"cores": 4}, noise={"tick": tick}, parts={"beat": Heartbeat(period="2ms")})
result = jl.simulate(scenario)
print(result.summary["slowdown"] * 100, result.tables["sources"].head())
jl.Periodic(period="10ms", duration="5us", ofset=0)  # call-arg
jl.Machine(cores="four")  # arg-type
jl.simulat(scenario)  # attr-defined
"""


def scripts():
    """Return the code of each page, notebook and example of a plug-in, by a name for its module."""
    found = {f"example_{path.stem}": path.read_text("utf-8") for path in ROOT.glob("examples/parts/*.py")}
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        found[f"page_{page.stem}"] = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    for path in ROOT.glob("notebooks/*.ipynb"):
        cells = json.loads(path.read_bytes())["cells"]
        found[f"notebook_{path.stem}"] = "\n".join("".join(c["source"]) for c in cells if c["cell_type"] == "code")
    return {name.replace("-", "_"): code for name, code in found.items() if code}


@pytest.mark.slow
def test_the_manual_the_notebooks_and_the_examples_pass_mypy_and_mistakes_do_not(tmp_path):
    for name, code in (scripts() | {"script": SCRIPT}).items():
        (tmp_path / f"{name}.py").write_text(code, "utf-8")
    (tmp_path / "mypy.ini").write_text(SETTINGS)
    said = subprocess.run([sys.executable, "-m", "mypy", "."], cwd=tmp_path, capture_output=True, text=True).stdout
    errors = re.findall(r"^(\w+)\.py:(\d+): error: .*\[([\w-]+)\]$", said, re.MULTILINE)
    lines = enumerate(SCRIPT.split("\n"), 1)
    assert errors == [("script", str(number), line.partition("# ")[2]) for number, line in lines if "#" in line], said


def holds_a_table_or_a_list(annotation):
    is_config = isinstance(annotation, type) and issubclass(annotation, Config)
    is_container = get_origin(annotation) in (dict, tuple)
    return is_config or is_container or any(map(holds_a_table_or_a_list, get_args(annotation)))


def test_every_key_that_takes_a_table_or_a_list_says_so_to_a_type_checker():
    exported = [getattr(jl, name) for name in jl.__all__]
    bare = [
        f"{config.__name__}.{key}"
        for config in exported
        if isinstance(config, type) and issubclass(config, Config)
        for key, field in config.model_fields.items()
        if holds_a_table_or_a_list(field.annotation) and not any(map(_is_parsed, (field.annotation, *field.metadata)))
    ]
    assert not bare, "Write the types of these keys as Parsed[...]."
