"""`record network`: its report on known times, and real runs on shared memory."""

import os
import tomllib

import pytest

import jitterlab as jl
from jitterlab.cluster.network import PRESETS, Costs, parse_network
from jitterlab.predict.network import least_report, report
from tests.mpi_programs import MPIS, launcher, mpi_environment, tool  # noqa: F401
from tests.round_trips import NETWORKS, timings

FAR, NEAR = Costs(1300, 150, 1500, 0.086, 0, 4096), Costs(100, 200, 200, 0.2, 0.1, 4096)
ALPS = Costs(*PRESETS["alps"].values())
PATHS = {"within-node": timings(NETWORKS["copy"]), "between-nodes": timings(NETWORKS["rdma"])}
two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="two ranks need two CPUs")


@pytest.mark.parametrize(
    ("paths", "between", "within", "latencies"),
    [
        (PATHS, FAR, NEAR, [1300, 100]),
        (["within-node"], ALPS, NEAR, [100, 100]),
        (["between-nodes"], FAR, FAR, [1300, None]),
    ],
)
def test_each_path_gets_its_own_costs(paths, between, within, latencies):
    result = report({path: PATHS[path] for path in paths}, {})
    network = parse_network(result, None)
    assert (network._costs(), network._node_costs()) == (between, within)
    assert [result.summary["L_ns"], result.summary["node_L_ns"]] == latencies
    assert bool(network._warnings(spans_nodes=True)) == (between == ALPS)
    assert result.summary.keys() == least_report().summary.keys()
    assert result.summary["misfit"] < 1e-9
    assert result.warnings == []


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("size", [3, 3000, 300_000])
def test_the_engine_repeats_the_ping_pong_on_the_fitted_network(tmp_path, name, size):
    ranks = [f"a: send {size}b to 1\nb: recv {size}b from 1", f"a: recv {size}b from 0\nb: send {size}b to 0"]
    text = "".join(f"rank {rank} {{\n{calls}\nb requires a\n}}\n" for rank, calls in enumerate(ranks))
    (tmp_path / "a.goal").write_text(f"num_ranks 2\n{text}")
    true, result = NETWORKS[name], report({"between-nodes": timings(NETWORKS[name])}, {})
    runtime = jl.scale(goal=tmp_path / "a.goal", network=result).summary["runtime_ns"]
    assert runtime == pytest.approx(2 * (2 * true.o + true.L + (size - 1) * max(true.O, true.G)), abs=2)


def test_a_step_a_busy_machine_and_an_unknown_eager_limit_are_warned_of():
    measured = PATHS["within-node"]
    one_way = measured.one_way + 3000 * (measured.sizes > 4096)
    result = report({"within-node": measured._replace(one_way=one_way, cpu_share=0.5, largest_eager=None)}, {})
    step, busy, eager = result.warnings
    assert "at 8,192 bytes" in step
    assert "50%" in busy
    assert "16 MiB was eager" in eager
    assert result.summary["S"] is None
    assert result.unmet("misfit<=25%")


@two_cpus
@pytest.mark.parametrize("mpi", MPIS)
def test_one_host_gives_a_file_that_scale_takes(cli, tmp_path, monkeypatch, mpi):
    monkeypatch.setenv("OMPI_MCA_btl_vader_eager_limit", "2048")
    monkeypatch.setenv("UCX_RNDV_THRESH", "2048")
    options = ["-o", "net.toml", "--largest", "5000", "--json", "--require", "S<=2048"]
    ran = cli("record", "network", *options, "--", *launcher(mpi, 2))
    assert ran.status == 0
    summary, text = ran.json["summary"], (tmp_path / "net.toml").read_text()
    assert summary["S"] > 2048 - 128  # a header counts too
    assert [row["bytes"] for row in ran.json["tables"]["sizes"]][-3:] == [2048, 4096, 5000]
    assert summary["measured"] == "within-node"
    assert 0 < summary["O_ns"] <= summary["G_ns"]  # the CPU copies the bytes
    assert os.listdir(tmp_path) == ["net.toml"]
    assert "/" not in text
    assert tomllib.loads(text) == ran.json["provenance"]["network"]
    fitted = Costs(*(summary[f"{key}_ns"] for key in "LogGO"), summary["S"])
    assert parse_network("net.toml", None)._node_costs() == fitted
    assert cli("scale", "--network", "net.toml", "--ranks", "2", "--phases", "2").status == 0


@two_cpus
@pytest.mark.slow
@pytest.mark.parametrize(("first", "measured"), [(2, "both"), (1, "between-nodes")])
def test_two_hosts_on_loopback_give_the_costs_between_nodes(tmp_path, first, measured):
    hosts = ["-launcher", "fork", "-hosts", f"127.0.0.1:{first},127.0.0.2:1", "-prepend-rank"]
    result = jl.record_network(launcher("mpich", first + 1) + hosts, tmp_path / "net.toml", largest="1KiB")
    network = parse_network(tmp_path / "net.toml", None)
    assert result.summary["measured"] == network.to_dict(defaults=True)["measured"] == measured
    assert ("node" in network.to_dict(defaults=True)) == (measured == "both")
    assert network._costs().wire_per_byte == result.summary["G_ns"]
    assert network._warnings(spans_nodes=True) == []
    assert len(result.plot().get_legend().get_texts()) == 2 * first


@pytest.mark.parametrize(
    ("before", "ranks", "after", "status", "problem"),
    [
        ([], 1, [], 2, "started one rank"),
        (["taskset", "-c", str(min(os.sched_getaffinity(0)))], 2, [], 2, "2 ranks share 1 CPU"),
        ([], 2, ["true"], 2, "without a program"),
        ([], 2, ["--nonsense"], 1, "unrecognized argument nonsense"),
        (["no-such-launcher"], 2, [], 2, "no such program"),
    ],
)
def test_a_launcher_that_cannot_measure_is_explained_and_the_file_stays(
    cli, tmp_path, before, ranks, after, status, problem
):
    tool("taskset")
    (tmp_path / "net.toml").write_text("L = 1")
    ran = cli("record", "network", "-o", "net.toml", "--", *before, *launcher("mpich", ranks), *after)
    assert (ran.status, problem in ran.err) == (status, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["L = 1"]


def test_ranks_that_run_alone_are_told_from_one_rank(tmp_path, monkeypatch):
    monkeypatch.setenv("MPICC", tool("mpicc", "mpich"))
    with pytest.raises(jl.InputError, match="Each rank ran alone"):
        jl.record_network(["sh", "-c", '"$0" "$1"; "$0" "$1"'], tmp_path / "net.toml")


@pytest.mark.parametrize(
    ("options", "problem"),
    [(["--require", "L<=1"], "names no key"), (["--largest", "8"], "out of range"), ([], "no mpicc")],
)
def test_what_can_be_refused_is_refused_before_the_run(cli, monkeypatch, tmp_path, options, problem):
    program = tool("touch")
    monkeypatch.setenv("PATH", str(tmp_path))
    ran = cli("record", "network", "-o", "net.toml", *options, "--", program, "ran")
    assert (ran.status, problem in ran.err, os.listdir(tmp_path)) == (2, True, [])
