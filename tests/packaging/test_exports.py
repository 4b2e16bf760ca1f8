"""The public names, which are imported when they are first used."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(("name", "member"), [("ops", "compute"), ("events", "__all__")])
def test_a_module_is_there_before_anything_else_has_loaded_it(name, member):
    subprocess.run([sys.executable, "-c", f"from jitterlab import {name}; {name}.{member}"], check=True)
