"""The parts of a guest that need no emulator."""

import lzma
import os
import struct
from pathlib import Path

import numpy as np
import pytest

import jitterlab as jl
from jitterlab.probes.guest import btf, layout, tables
from jitterlab.probes.guest.contents import Contents
from jitterlab.probes.guest.images import locale_files
from jitterlab.probes.guest.kernel import find_kernel
from jitterlab.probes.qemu.transport import CALLS, NAMES, TALLIES
from jitterlab.recordings.instructions.system import KERNEL, NOBODY, OUTSIDE, PER_CPU, PROGRAM

pytestmark = pytest.mark.skipif(os.name != "posix", reason="a guest's paths are those of Linux")


def unpack_kernel(root, release, modules=()):
    header = bytearray(0x400)
    header[0x202:0x206], header[0x20E:0x210], header[0x236] = b"HdrS", struct.pack("<H", 0x200), 1
    (root / "boot").mkdir(exist_ok=True)
    (path := root / f"boot/vmlinuz-{release}").write_bytes(header + f"{release} (builder) #1".encode())
    (folder := root / "lib/modules" / release / "kernel").mkdir(parents=True)
    for name, needs in dict(modules).items():
        content = f"{name}\0depends={needs}\0".encode()
        (folder / name).write_bytes(lzma.compress(content) if name.endswith(".xz") else content)
    return path


def test_the_newest_kernel_is_taken_but_not_a_real_time_one(tmp_path):
    for release in ("6.1.0-9-amd64", "6.1.0-10-amd64", "6.12.0-1-rt-amd64"):
        unpack_kernel(tmp_path, release)
    assert find_kernel(tmp_path)[1:] == ("6.1.0-10-amd64", tmp_path / "lib/modules/6.1.0-10-amd64")


def test_modules_are_unpacked_and_come_after_those_that_they_need(tmp_path):
    modules = {
        "sd_mod.ko.xz": "scsi_mod,t10-pi",
        "virtio_scsi.ko": "scsi_mod",
        "scsi_mod.ko": "",
        "t10-pi.ko": "",
        "kvm.ko": "",
    }
    loaded = find_kernel(unpack_kernel(tmp_path, "6.1.0", modules)).modules()
    assert [each.split(b".")[0] for each in loaded] == [b"scsi_mod", b"virtio_scsi", b"t10-pi", b"sd_mod"]


@pytest.mark.parametrize("barred", ["vmlinuz-6.1.0", "sd_mod.ko"])
def test_a_user_who_may_not_read_the_kernel_is_told_how_to_get_one(tmp_path, monkeypatch, barred):
    unpack_kernel(tmp_path, "6.1.0", {"sd_mod.ko": ""})
    monkeypatch.setattr(
        os, "access", lambda path, _: os.path.exists(path) and Path(path).name != barred
    )  # for root too
    with pytest.raises(jl.InputError, match=f"(may not read.*{barred}|{barred}.*may not read).*apt download"):
        find_kernel(tmp_path).modules()


def test_a_member_is_found_through_typedefs_and_nameless_unions():
    names = b"\0int\0outer\0first\0inner\0deep\0"
    at = {name: names.index(f"\0{name}\0".encode()) + 1 for name in ("int", "outer", "first", "inner", "deep")}
    words = [at["int"], 1 << 24, 4, 32]
    words += [0, 4 << 24 | 1, 16, at["deep"], 1, 64]
    words += [at["inner"], 8 << 24, 2]
    words += [0, 5 << 24 | 1, 16, at["inner"], 3, 0]
    words += [at["outer"], 1 << 31 | 4 << 24 | 2, 32, at["first"], 1, 3 << 24 | 32, 0, 4, 128]
    header = struct.pack("<HBB5I", 0xEB9F, 1, 0, 24, 0, 4 * len(words), 4 * len(words), len(names))
    content = header + struct.pack(f"<{len(words)}I", *words) + names
    paths = ("outer.first", "outer.inner.deep", "outer.deep", "absent.first")
    assert [*map(btf.Types(content).offset, paths)] == [4, 24, None, None]
    with pytest.raises(jl.InputError, match="lacks _stext.*CONFIG_KALLSYMS_ALL"):
        layout.read_layout(b"", content, 4_000_000, Path("vmlinuz"))
    with pytest.raises(jl.InputError, match="lacks a description of its types"):
        layout.read_layout(b"", b"", 4_000_000, Path("vmlinuz"))


def test_links_are_kept_and_nothing_is_written_through_them(tmp_path):
    host, root = tmp_path.resolve() / "host", tmp_path.resolve() / "host/real/guest"
    root.mkdir(parents=True)
    (host / "elsewhere").mkdir()
    for name in ("real/file", "elsewhere/target", "elsewhere/unnamed"):
        (host / name).write_text(name)
    (host / "link").symlink_to(host / "real")
    for name, target in {"out": "../elsewhere/target", "folder": host / "elsewhere", "loop": "loop"}.items():
        (host / "real" / name).symlink_to(target)
    os.mkfifo(host / "real/pipe")
    before = {
        path: path.stat().st_mtime_ns for path in (*(host / "elsewhere").iterdir(), host / "real", host / "elsewhere")
    }
    Contents(root).add(str(host / "link"))
    inside = Path(f"{root}{host}")
    found = {
        str(Path(top, name).relative_to(inside)) for top, *lists in os.walk(inside) for names in lists for name in names
    }
    assert found == {
        "link",
        "real",
        "real/file",
        "real/out",
        "real/folder",
        "real/loop",
        "elsewhere",
        "elsewhere/target",
    }
    assert os.readlink(inside / "link") == str(host / "real")
    assert before == {path: path.stat().st_mtime_ns for path in before}


@pytest.mark.parametrize(
    ("name", "plain"),
    [
        ("kworker/u4:1", "kworker"),
        ("jbd2/sda-8", "jbd2"),
        ("kswapd0", "kswapd"),
        ("scsi_eh_0", "scsi_eh"),
        ("ext4-rsv-conver",) * 2,
    ],
)
def test_a_kernel_thread_is_named_without_its_numbers(name, plain):
    assert tables.without_numbers(name) == plain


def test_a_page_is_shared_for_how_it_was_used():
    kernel, user, written = tables.KERNEL_DATA, tables.USER_DATA, tables.WRITTEN
    uses = [tables.IN_IMAGE | written, tables.IN_PER_CPU | kernel | written, tables.USER_CODE | user, kernel]
    uses += [kernel | written, kernel | user, user, written, tables.IN_PER_CPU, 0]
    pages = tables.pages_of(np.array(uses, np.uint8))
    assert pages.to_numpy().tolist() == [[0, KERNEL], [1, PER_CPU], [2, PROGRAM], [3, PROGRAM]]


def test_stints_whose_words_were_lost_are_dropped_with_their_wakes():
    rows = [
        {"cpu": 0, "kind": tables.SYSTEM_CALL, "function": 5, "parent": 4, "number": -1, "time": 100},
        {"what": tables.NUMBERED, "function": 5, "number": 4},
        {"cpu": 1, "kind": tables.SYSTEM_CALL, "function": 6, "number": 5, "time": 110},
        {"what": tables.SLEPT, "number": 1000, "time": 120},
        {"cpu": 0, "function": 7, "time": 120, "position": 10, "woken_by": 1, "woken_time": 115},
    ]
    events = np.zeros(len(rows), tables.EVENT)
    for event, row in zip(events, rows, strict=True):
        for column, value in ({"parent": NOBODY, "woken_by": NOBODY} | row).items():
            event[column] = value
    kept = {CALLS: events.tobytes(), NAMES: b"thread 0 77 0 a name\0program 0 /bin/app\0"}
    observed = tables.Observed(kept | {TALLIES: np.array([100, 150, 0, 0, 0, 0, 0]).tobytes()})
    system = observed.system({0: 25}, {}, len)
    columns = ["instructions", "function", "parent", "start_ns", "woken_by", "woken_ns"]
    assert system.stints[columns].to_numpy().tolist() == [
        [10, 0, NOBODY, 0, NOBODY, 0],
        [15, 1, NOBODY, 1020, OUTSIDE, 15],
    ]
    assert system.types["name"][system.stints["type"]].tolist() == ["stat", "app"]
    assert (system.threads["name"].tolist(), observed.span_ns) == (["a name"], 1050)


@pytest.mark.parametrize(
    ("environment", "copied"),
    [
        ({"LANG": "C"}, set()),
        ({"LANG": "C.UTF-8", "LC_TIME": "de_DE@euro"}, {"C.utf8", "de_DE@euro", "locale-archive"}),
    ],
)
def test_the_guest_gets_the_locales_that_the_environment_names(tmp_path, environment, copied):
    for name in ("C.utf8", "de_DE@euro", "fr_FR", "locale-archive"):
        (tmp_path / name).touch()
    assert {Path(path).name for path in locale_files(environment, str(tmp_path))} - {"localtime"} == copied
