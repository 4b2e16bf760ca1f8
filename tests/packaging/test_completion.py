"""A real bash, given the script that the command prints, completes commands, flags and values."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PRESS_TAB = """
eval "$(jitterlab --show-completion bash)"
COMP_WORDS=(jitterlab "$@") COMP_CWORD=$#
function=$(complete -p jitterlab | sed 's/.*-F //; s/ .*//')
$function jitterlab
echo "${COMPREPLY[*]}"
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("sw", "sweep"),
        ("record sy", "sync system"),
        ("run --wh", "--what-if"),
        ("run --engine a", "auto arrays"),
        ("inspect x --plot-format p", "png pdf"),
        ("presets min", "minimal"),
        ("reproduce lin", "linux-doe"),
        ("run mi", ""),  # the shell then offers files
    ],
)
def test_tab_offers(typed, offered):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    ran = subprocess.run(
        ["bash", "-c", PRESS_TAB, "-", *typed.split()], env=environment, capture_output=True, text=True
    )
    assert (ran.stdout.split(), ran.stderr) == (offered.split(), "")
