"""What the fuzzers share. JITTERLAB_FUZZ=100 makes each run 100 times as many cases, and new ones each time."""

import json
import os
from contextlib import contextmanager
from pathlib import Path

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import jitterlab as jl

TESTS = Path(__file__).parent.parent
SAMPLES, STORED = TESTS / "recordings/formats/samples", TESTS / "compatibility/stored"
_EFFORT = int(os.environ.get("JITTERLAB_FUZZ", "0"))


def fuzz(cases):
    """Give a test `draw`, a seeded `random.Random`. A case is at most three edits, so there is nothing to shrink."""
    chosen = settings(max_examples=cases * (_EFFORT or 1), derandomize=not _EFFORT, phases=[Phase.generate])
    return lambda test: chosen(given(draw=st.randoms(use_true_random=True))(test))


@contextmanager
def may_be_refused():
    """Let a block end with one of our errors, if a person can read it."""
    try:
        yield
    except jl.JitterlabError as error:
        if not 15 < len(str(error)) < 1500:
            raise


def saved(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def as_json(tree):
    return json.dumps(tree, default=str, indent=1)
