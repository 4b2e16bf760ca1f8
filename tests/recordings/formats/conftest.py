from pathlib import Path

import pytest

import jitterlab as jl


@pytest.fixture
def samples():
    """The folder of small files, written for these tests in each tool's layout."""
    return Path(__file__).parent / "samples"


@pytest.fixture
def read_text(tmp_path):
    """Save text or bytes as a file, and read that."""

    def read(content, name="input", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return jl.read(path, **options)

    return read


@pytest.fixture
def read_sample(samples, read_text):
    """Read a sample, after replacing each old text by its new one."""

    def read(name, changes=None, **options):
        text = (samples / name).read_text(encoding="utf-8")
        for old, new in (changes or {}).items():
            assert old in text
            text = text.replace(old, new)
        return read_text(text, name, **options)

    return read
