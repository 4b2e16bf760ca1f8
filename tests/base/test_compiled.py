import importlib.util
import pickle
import resource

import pytest

from jitterlab.base import compiled

SOURCE = "from jitterlab.base.compiled import kernel\n\n@kernel\ndef halve(x):\n    return x // 2\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Import a kernel anew, as another process would."""
    monkeypatch.setattr(compiled, "_cache_roots", lambda: [tmp_path / "cache"])

    def load(folder="one"):
        (file := tmp_path / folder / "halving.py").parent.mkdir(exist_ok=True)
        file.write_text(SOURCE)
        spec = importlib.util.spec_from_file_location("halving", file)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module.halve

    return load


def hits_after(halve, argument):
    assert repr(halve(argument)) == repr(argument // 2)
    return sum(halve.stats.cache_hits.values())


def flip_machine_code(content):
    place = content.index(b"\x7fELF") + 80
    return content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]


DAMAGE = {"empty": lambda _: b"", "cut": lambda old: old[: len(old) // 2], "garbage": lambda old: old[::-1]}


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        *(pytest.param(suffix, DAMAGE[name], id=f"{name}-{suffix}") for suffix in ("nbi", "nbc") for name in DAMAGE),
        ("nbc", flip_machine_code),
        ("nbc", lambda _: pickle.dumps("something else")),
    ],
)
def test_a_damaged_cache_is_compiled_again_and_mended(load, tmp_path, suffix, damage):
    assert hits_after(load(), 7) == 0
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert [hits_after(load(), 7), hits_after(load(), 7)] == [0, 1]


def test_a_full_disk_costs_only_the_cache_and_leaves_no_partial_file(load, tmp_path):
    halve, limits = load(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (16, limits[1]))
    try:
        assert halve(7) == 3
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path for path in (tmp_path / "cache").rglob("*") if path.is_file()] == []


def test_without_a_folder_to_write_to_a_kernel_is_compiled_each_time(load, tmp_path):
    (tmp_path / "cache").write_text("not a folder")
    assert [hits_after(load(), 7), hits_after(load(), 7)] == [0, 0]


def test_code_that_a_race_left_under_another_entrys_number_is_not_run(load, tmp_path):
    halve = load()
    halve(7), halve(7.0)
    first, second = sorted(tmp_path.rglob("*.nbc"))
    first.write_bytes(second.read_bytes())
    assert [hits_after(load(), 7), hits_after(load(), 7.0)] == [0, 1]


def test_code_for_another_cpu_is_not_run_though_it_took_this_cpus_file(tmp_path):
    ours, theirs = (compiled._CheckedFiles(tmp_path, name, "stamp") for name in ("ours", "theirs"))
    ours.save(("int64", "haswell"), "AVX2")
    theirs.save(("int64", "znver4"), "AVX-512")
    assert ours.load(("int64", "haswell")) == "AVX2"
    (tmp_path / "theirs.1.nbc").replace(tmp_path / "ours.1.nbc")
    assert ours.load(("int64", "haswell")) is None


def test_a_moved_install_keeps_its_kernels(load):
    assert [hits_after(load("one"), 7), hits_after(load("two"), 7)] == [0, 1]
