"""A container's limits on memory and CPU time are heeded, under both versions of control groups."""

import io
import os
from functools import partial

import numpy as np
import pandas as pd
import pytest

import jitterlab as jl
from jitterlab import InputError
from jitterlab.base import cgroups, files, limits, threads

MIB = 2**20
TREES = {
    "version 2": {
        "proc/self/cgroup": "0::/job/step\n",
        "job/step/memory.max": "max\n",
        "job/memory.max": f"{512 * MIB}\n",
        "job/memory.stat": f"anon {100 * MIB}\nfile {400 * MIB}\nshmem {12 * MIB}\n",
        "job/step/cpu.max": "max 100000",
        "job/cpu.max": "250000 100000",
        "job/cpu.stat": "throttled_usec 3\n",
    },
    "version 1": {
        "proc/self/cgroup": "4:memory:/docker/x\n3:cpuset:/\n2:cpu,cpuacct:/docker/x\n",
        "memory/memory.limit_in_bytes": f"{512 * MIB}\n",
        "memory/memory.stat": f"rss 1\ntotal_cache {400 * MIB}\ntotal_rss {100 * MIB}\ntotal_shmem {12 * MIB}\n",
        "cpu,cpuacct/cpu.cfs_quota_us": "250000\n",
        "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
        "cpu,cpuacct/cpu.stat": "nr_throttled 1\nthrottled_time 3000\n",
    },
}


@pytest.fixture(params=TREES)
def root(request, tmp_path):
    for name, text in TREES[request.param].items():
        path = tmp_path / ("" if name.startswith("proc") else "sys/fs/cgroup") / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path


def test_the_quota_is_found_and_limits_the_threads(root, monkeypatch):
    quota = cgroups.find_quota(root)
    assert (quota.cpus, quota.throttled_ns()) == (2.5, 3000)
    monkeypatch.delenv("JITTERLAB_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(threads, "find_quota", lambda: quota)
    assert threads.host_threads() == 3


def test_the_memory_guard_counts_what_the_container_holds_but_not_its_cache(root, monkeypatch):
    monkeypatch.setattr(cgroups, "memory_limits", partial(cgroups.memory_limits, root))
    limits.require_memory(400 * MIB, "It", "")
    with pytest.raises(InputError, match="about 401 MiB of memory, and this container has 512 MiB, of which 400 MiB"):
        limits.require_memory(401 * MIB, "It", "")


@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="needs Linux")
def test_what_the_process_holds_is_not_left(monkeypatch):
    monkeypatch.setattr(cgroups, "memory_limits", list)
    before = limits.memory_room().left
    held = np.ones(64 * MIB, np.uint8)
    assert before - limits.memory_room().left == pytest.approx(held.nbytes, rel=0.1)


def test_files_that_fit_one_by_one_are_refused_together(tmp_path, monkeypatch):
    events = pd.DataFrame({"start_ns": np.arange(50_000) * 100, "duration_ns": 10})
    jl.Recording(events=events).save(tmp_path / "node.parquet")
    held = []

    def container():
        return [(6 * MIB, sum(recording.events.memory_usage().sum() for recording in held))]

    monkeypatch.setattr(cgroups, "memory_limits", container)
    with pytest.raises(limits.MemoryLimitError, match="this container has 6 MiB"):
        held.extend(jl.read(tmp_path / "node.parquet") for _ in range(5))
    assert len(held) == 2


def test_text_of_unknown_size_is_refused_while_there_is_room_to_say_so(monkeypatch):
    held = []
    monkeypatch.setattr(cgroups, "memory_limits", lambda: [(30 * MIB, 100 * len(held))])
    with pytest.raises(limits.MemoryLimitError, match="Reading on in log"):
        held.extend(files.lines(io.StringIO("line\n" * 400_000), "log"))
    assert 10 * MIB < 100 * len(held) < 15 * MIB
