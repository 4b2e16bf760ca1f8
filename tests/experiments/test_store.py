import sqlite3
import struct
from contextlib import closing

import pyarrow.parquet as pq
import pytest

import jitterlab as jl
from jitterlab.experiments import store


@pytest.mark.parametrize("shard", [None, "1/1"])
@pytest.mark.parametrize(
    "change",
    [
        "summary = replace(summary, '20000000', '20000001')",
        "ended_ns = ended_ns * 2",
        "reason = 'x'",
        "replication = 9",
    ],
)
def test_a_stored_trial_with_one_value_changed_is_not_reused(experiment, tmp_path, same_table, change, shard):
    out, expected = tmp_path / "out", jl.sweep(experiment, replications=9)
    jl.sweep(experiment, out=out, shard=shard)
    with closing(sqlite3.connect(next(out.rglob(store.STORE_NAME)), isolation_level=None)) as database:
        database.execute(f"UPDATE trials SET {change} WHERE treatment = 1 AND replication = 1")
    again = jl.sweep(experiment, out=out, replications=9)
    assert again.summary["reused"] == 17
    same_table(again, expected)


def test_the_table_has_a_checksum(experiment, tmp_path):
    values = jl.sweep(experiment, out=tmp_path / "out").tables["results"]["slowdown"].sort_values()[1:-1]
    content = bytearray((table := tmp_path / "out/results.parquet").read_bytes())
    content[next(at for value in values if (at := content.find(struct.pack("<d", value))) > 0) + 6] ^= 0x20
    table.write_bytes(content)
    with pytest.raises(OSError, match="checksum"):
        pq.read_table(table, page_checksum_verification=True)


def test_a_sweep_needs_no_shared_memory(experiment, tmp_path, monkeypatch):
    connect = sqlite3.connect

    def without_shared_memory(path, **options):
        """SQLite's driver for dot-file locks has none."""
        is_store = str(path).endswith(store.STORE_NAME)
        return connect(f"file:{path}?vfs=unix-dotfile", uri=True, **options) if is_store else connect(path, **options)

    jl.sweep(experiment, out=tmp_path / "out", replications=1)
    jl.sweep(experiment, out=tmp_path / "out", replications=2, shard="1/1")
    monkeypatch.setattr(sqlite3, "connect", without_shared_memory)
    assert [jl.sweep(experiment, out=tmp_path / "out").summary["ran"] for _ in range(2)] == [6, 0]


def test_a_statement_that_sqlite_does_not_know_is_not_called_damage(experiment, tmp_path, monkeypatch):
    jl.sweep(experiment, out=tmp_path / "out", shard="1/2")
    monkeypatch.setattr(store, "_BORROW", "SYNTAX OF A LATER RELEASE")
    with pytest.raises(jl.JitterlabError, match=f"SQLite {sqlite3.sqlite_version} cannot use"):
        jl.sweep(experiment, out=tmp_path / "out")
