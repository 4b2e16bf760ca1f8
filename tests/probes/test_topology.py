"""Reading a machine's caches from sysfs."""

import pytest

import jitterlab as jl
from jitterlab.probes.topology import read_topology

INTERLEAVED = [((core, core + 4), core % 2, "16K") for core in range(4)]


def sharing(topology):
    return {cache.name: (cache.size, sharers) for cache, sharers in topology.sharers.items()}


def test_threads_are_one_core_and_cores_of_one_cache_become_neighbours(sysfs):
    root = sysfs(INTERLEAVED)
    (root / "cpu0/cpufreq").mkdir()
    (root / "cpu0/cpufreq/cpuinfo_max_freq").write_text("2400000\n")
    found = read_topology(range(8))
    assert found.cpus == [(0, 4), (2, 6), (1, 5), (3, 7)]
    assert sharing(found) == {"l1d": (4096, 1), "l1i": (4096, 1), "l2": (16384, 1), "l3": (2**17, 2)}
    assert (found.frequency_hz, found.warnings) == (2_400_000_000, [])


def test_only_the_given_cpus_count(sysfs):
    sysfs(INTERLEAVED)
    found = read_topology([0, 1])
    assert (found.cpus, sharing(found)["l3"]) == ([(0,), (1,)], (2**17, 1))


def test_a_topology_that_does_not_divide_is_trimmed_and_names_the_level(sysfs):
    sysfs([((cpu,), cpu // 4, "16K") for cpu in range(7)])
    found = read_topology(range(7))
    assert found.cpus == [(0,), (1,), (2,), (4,), (5,), (6,)]
    assert "From 3 to 4 of the cores share each l3" in found.warnings[0]


def test_of_two_kinds_of_core_the_commoner_is_kept(sysfs):
    sysfs([((0,), 0, "32K"), ((1,), 0, "16K"), ((2,), 0, "16K")])
    found = read_topology(range(3))
    assert found.cpus == [(1,), (2,)]
    assert "CPUs 0 have other caches" in found.warnings[0]


@pytest.mark.parametrize("content", [None, "", "0K", "big"])
def test_an_unknown_size_names_the_file_and_the_way_out(sysfs, content):
    size = sysfs(INTERLEAVED) / "cpu0/cache/index3/size"
    size.unlink() if content is None else size.write_text(content)
    with pytest.raises(jl.InputError, match=r"index3/size.*--machine"):
        read_topology([0])


def test_a_system_without_sysfs_is_told_to_name_a_machine(tmp_path):
    with pytest.raises(jl.InputError, match=r"lists no caches.*--machine"):
        read_topology([0], tmp_path)
