import os
import socket
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing

import pytest

import jitterlab as jl
from jitterlab.experiments import remote, running
from jitterlab.experiments.batches import Batch, Done, WorkerLost, share_out
from jitterlab.experiments.local import LocalPool
from jitterlab.experiments.store import Trial


def local_cluster(**options):
    distributed = pytest.importorskip("distributed")
    return distributed.LocalCluster(
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address=None,
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=60,
        memory_limit=0,
        **options,
    )


def deadly(marker):
    """Return a workload that ends its worker on 3 cores: once if there is a marker's name, or else always."""
    parent = os.getpid()

    class Deadly(jl.Workload):
        def start(self, cores):
            def program(me):
                yield jl.ops.compute(me.draw({"kind": "exponential", "mean": "1ms"}))

            if os.getpid() != parent:
                assert os.environ["JITTERLAB_THREADS"] == "1"
                if cores == 3 and not os.path.exists(marker):
                    if marker:
                        os.mkdir(marker)
                    os.kill(os.getpid(), 9)
            return [jl.ops.Thread(f"t{core}", program) for core in range(cores)]

    return Deadly()


def test_two_workers_give_the_table_of_one(experiment, same_table):
    same_table(jl.sweep(experiment, replications=40, jobs=2), jl.sweep(experiment, replications=40))


def grow_by_400_mb():
    sys.held = b"x" * 400_000_000
    time.sleep(1.1)  # loky looks for leaks once a second
    return os.getpid()


def test_a_worker_that_needs_much_memory_stays_with_what_it_has_prepared():
    with closing(LocalPool(1, {})) as pool:
        grown, later = [pool._executor.submit(task) for task in (grow_by_400_mb, os.getpid)]
        assert grown.result() == later.result()


def test_dask_gives_the_same_table_with_no_file_to_read(experiment, same_table, monkeypatch):
    expected, run = jl.sweep(experiment, replications=20), running.run_simulated

    def without_the_file(*arguments):
        experiment.with_name("node.csv").unlink()
        run(*arguments)

    monkeypatch.setattr(running, "run_simulated", without_the_file)
    with local_cluster(n_workers=2, threads_per_worker=2, processes=False) as cluster:
        same_table(jl.sweep(experiment, replications=20, dask=cluster.scheduler_address), expected)


def test_the_table_is_the_same_after_a_dask_worker_is_lost(scenario, tmp_path, same_table):
    marker = tmp_path / "died"
    risky, factors = scenario.update({"workload": deadly(str(marker))}), {"machine.cores": [2, 3, 4]}
    with local_cluster(n_workers=2, threads_per_worker=1) as cluster, cluster.get_client() as client:
        result = jl.sweep(risky, factors=factors, replications=30, dask=client)
        assert client.status == "running"
    assert marker.exists()
    same_table(result, jl.sweep(risky, factors=factors, replications=30))


@pytest.mark.slow
def test_a_trial_that_always_ends_its_worker_fails_alone(scenario):
    risky = scenario.update({"workload": deadly("")})
    table = jl.sweep(risky, factors={"machine.cores": [2, 3, 4]}, replications=2, jobs=2).tables["results"]
    assert table["status"].tolist() == ["ok", "ok", "failed", "failed", "ok", "ok"]
    assert "worker died" in table["reason"][2]


class Moody:
    """A pool that does only half of each batch, and loses any that holds trial (1, 7)."""

    def room(self):
        return 3

    def submit(self, batch):
        (future := Future()).set_result(batch.keys)
        return future

    def result(self, future):
        keys = future.result()
        if (1, 7) in keys:
            raise WorkerLost
        return Done([Trial(*key, None, {}) for key in keys[: len(keys) // 2 + 1]], 0.001)


def test_every_trial_ends_once_whatever_happens_to_its_batch():
    keys = [(position, replication) for position in range(4) for replication in range(1, 50)]
    trials = [trial for ended in share_out(iter(keys), str, Moody()) for trial in ended]
    assert sorted(trial[:2] for trial in trials) == keys
    assert [trial[:2] for trial in trials if trial.reason] == [(1, 7)]


@pytest.mark.slow
def test_a_cluster_that_goes_away_is_a_message_and_its_trials_are_kept(experiment, tmp_path, stored, wait_for):
    with ThreadPoolExecutor() as threads:
        with local_cluster(n_workers=1, threads_per_worker=1, processes=False) as cluster:
            sweeping = threads.submit(jl.sweep, experiment, replications=10**5, out=tmp_path, dask=cluster)
            wait_for(lambda: stored(tmp_path) or sweeping.done())
        with pytest.raises(jl.JitterlabError, match="could not run the trials"):
            sweeping.result(timeout=120)
    assert stored(tmp_path)


def test_a_worker_with_another_version_is_refused(monkeypatch):
    monkeypatch.setattr(remote, "loaded_code", lambda: "0.0.0")
    with pytest.raises(jl.InputError, match="same version everywhere"):
        remote._Call(Batch([], {}))({})


def test_a_scheduler_that_does_not_answer_is_a_message(experiment, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(remote, "_CONNECT_S", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(jl.InputError, match="no scheduler answers"):
            jl.sweep(experiment, dask=f"tcp://127.0.0.1:{ours.getsockname()[1]}")
    with pytest.raises(jl.InputError, match="neither an address"):
        jl.sweep(experiment, dask="scheduler.json")


def test_without_dask_the_message_says_how_to_install_it(cli, experiment, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    ran = cli("sweep", experiment, "--out", "out", "--dask", "scheduler.json")
    assert (ran.status, 'pip install ".[cluster]"' in ran.err) == (2, True)
