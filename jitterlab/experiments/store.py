"""The SQLite store of finished trials, and the lock that keeps a second sweep out of its folder."""

import json
import shutil
import sqlite3
import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator, Set
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from jitterlab.base.errors import InputError, JitterlabError
from jitterlab.probes.timed_run import CUT_OFF

FORMAT_VERSION = 1
STORE_NAME = "trials.sqlite"
_LOCK_NAME = ".lock"
_APPLICATION_ID = int.from_bytes(b"jitl")
_SYNC_EVERY_S = 5.0
_SCHEMA = f"""
BEGIN;
CREATE TABLE treatments (id INTEGER PRIMARY KEY, identity TEXT UNIQUE NOT NULL, version TEXT, levels TEXT);
CREATE TABLE trials (
    treatment INTEGER REFERENCES treatments, replication INTEGER, ended_ns INTEGER, reason TEXT, summary TEXT,
    PRIMARY KEY (treatment, replication)
) WITHOUT ROWID;
CREATE TABLE outputs (name TEXT PRIMARY KEY, counts_as TEXT, left_as TEXT);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_COLUMNS = """
SELECT identity, version, levels, treatment, replication, ended_ns, reason, summary, name, counts_as, left_as
FROM treatments JOIN trials ON treatment = id, outputs LIMIT 0
"""
_INTACT = "is_intact({})".format(
    ", ".join(f"CAST({name} AS BLOB)" for name in ("identity", "replication", "ended_ns", "reason", "summary"))
)
_BORROW = f"""
INSERT OR REPLACE INTO trials
SELECT mine.id, replication, ended_ns, reason, summary
FROM other.treatments AS theirs JOIN main.treatments AS mine USING (identity)
JOIN other.trials AS trial ON trial.treatment = theirs.id
WHERE mine.id = ? AND {_INTACT} AND NOT EXISTS (
    SELECT 1 FROM main.trials AS own
    WHERE own.treatment = mine.id AND own.replication = trial.replication AND own.ended_ns >= trial.ended_ns
)
"""
_DROP_DAMAGED = f"""
DELETE FROM trials WHERE treatment = ? AND NOT (SELECT {_INTACT} FROM treatments WHERE id = treatment)
"""
_OF_OTHER_CODE = "SELECT levels, count(*) FROM treatments JOIN trials ON treatment = id WHERE version != ? GROUP BY id"
_DAMAGE = ("SQLITE_NOTADB", "SQLITE_CORRUPT", "SQLITE_CONSTRAINT")
# A summary ends with a checksum of its whole row. In a column of its own, that would need a new format.
_SEAL = '"checksum": "{:08x}"}}'
_SEAL_LENGTH = len(_SEAL.format(0))


class Trial(NamedTuple):
    """One replication of one treatment. A failed one has a `reason`, and if a time limit ended it, `cut_off_ns`."""

    position: int
    replication: int
    reason: str | None
    summary: dict[str, Any]


class Output(NamedTuple):
    """A file that a real program writes: its digest before any run, and after the last unless every run writes it."""

    counts_as: str | None
    left_as: str | None


@contextmanager
def lock(folder: Path, *, shared: bool = False) -> Iterator[None]:
    """Hold a folder until the block or the process ends. Shards share the folder above theirs.

    It is SQLite's lock on an empty file, which works wherever the store does.
    """
    with ExitStack() as stack:
        try:
            holder = stack.enter_context(
                closing(sqlite3.connect(folder / _LOCK_NAME, timeout=0.2, isolation_level=None))
            )
            if shared:
                holder.execute("BEGIN")
                holder.execute("SELECT * FROM sqlite_master").fetchall()
            else:
                holder.execute("PRAGMA journal_mode = OFF")
                holder.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise InputError(
                    f"Another sweep is running in {folder}. Wait until it ends, or give this one another folder."
                ) from None
            raise InputError(
                f"{folder} cannot be locked: {error}. Give a folder that you can write to, on a disk that has "
                "room and supports file locks."
            ) from None
        yield


class Store:
    """Trials by their treatment's identity and their replication. Those of earlier experiments stay."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._database.isolation_level = "DEFERRED"  # so each `with` block is one transaction
        self._database.create_function("is_intact", 5, _is_intact)
        self._ids: list[int] = []
        self._identities: list[str] = []
        self._synced = time.monotonic()

    def enrol(self, identities: list[str], levels: list[str], code: str) -> None:
        """Take each treatment's identity, and its levels and code for people to read. Other methods go by position."""
        self._ids, self._identities = [], identities
        with self._database as database:
            for identity, own in zip(identities, levels, strict=True):
                database.execute("INSERT OR IGNORE INTO treatments VALUES (NULL, ?, ?, ?)", (identity, code, own))
                self._ids += database.execute("SELECT id FROM treatments WHERE identity = ?", (identity,)).fetchone()

    def count_of_other_code(self, levels: Set[str], code: str) -> int:
        """Return how many trials at these levels were run by other code."""
        query = self._database.execute(_OF_OTHER_CODE, (code,))
        return sum(count for own, count in query if own in levels)

    def _row(self, trial: Trial) -> tuple[int, int, int, str | None, str]:
        ended, opened = time.time_ns(), json.dumps(trial.summary)[:-1] + (", " if trial.summary else "")
        parts = self._identities[trial.position], trial.replication, ended, trial.reason or "", opened
        seal = _seal(str(part).encode() for part in parts)
        return self._ids[trial.position], trial.replication, ended, trial.reason, opened + seal

    def add(self, trials: Iterable[Trial]) -> None:
        """Commit trials. From here on they outlive the process; within seconds, also a power cut."""
        rows = list(map(self._row, trials))
        with self._database as database:
            database.executemany("INSERT OR REPLACE INTO trials VALUES (?, ?, ?, ?, ?)", rows)
        if time.monotonic() - self._synced > _SYNC_EVERY_S:
            self._database.execute("PRAGMA wal_checkpoint")
            self._synced = time.monotonic()

    def forget(self) -> None:
        """Remove the enrolled treatments' trials."""
        with self._database as database:
            database.executemany("DELETE FROM trials WHERE treatment = ?", ((each,) for each in self._ids))

    def remove(self, keys: Iterable[tuple[int, int]]) -> None:
        """Remove trials, given by position and replication."""
        rows = [(self._ids[position], replication) for position, replication in keys]
        with self._database as database:
            database.executemany("DELETE FROM trials WHERE treatment = ? AND replication = ?", rows)

    def drop_damaged(self) -> int:
        """Remove the enrolled trials that fail their checksum, so that they run again, and return their number."""
        with self._database as database:
            return database.executemany(_DROP_DAMAGED, ((each,) for each in set(self._ids))).rowcount

    def finished(self, position: int, last: int, *, retry_failed: bool) -> list[int]:
        """Return a treatment's replications up to `last` that need not run.

        A run that was cut off is a measurement: to retry it would put a fast run in the place of a slow one.
        """
        query = "SELECT replication FROM trials WHERE treatment = ? AND replication <= ?"
        if retry_failed:
            query += f""" AND (reason IS NULL OR instr(summary, '"{CUT_OFF}"'))"""
        return [number for (number,) in self._database.execute(query, (self._ids[position], last))]

    def read(self, position: int, last: int) -> Iterator[tuple[int, int, str | None, str]]:
        """Yield the replication, time of ending, reason and JSON summary of a treatment's trials, in order."""
        query = "SELECT replication, ended_ns, reason, summary FROM trials WHERE treatment = ? AND replication <= ?"
        rows = self._database.execute(f"{query} ORDER BY replication", (self._ids[position], last))
        for replication, ended_ns, reason, summary in rows:
            yield replication, ended_ns, reason, summary[:-_SEAL_LENGTH].removesuffix(", ") + "}"

    def outputs(self) -> dict[str, Output]:
        """Return the files that a real program is known to write."""
        return {name: Output(*digests) for name, *digests in self._database.execute("SELECT * FROM outputs")}

    def set_output(self, name: str, output: Output | None) -> None:
        """Note that the program writes a file, or with None that it does not."""
        with self._database as database:
            if output is None:
                database.execute("DELETE FROM outputs WHERE name = ?", (name,))
            else:
                database.execute("INSERT OR REPLACE INTO outputs VALUES (?, ?, ?)", (name, *output))

    def borrow(self, path: Path) -> bool:
        """Copy the enrolled treatments' trials from another store, and tell whether it could be read.

        It may be open on another machine, with which SQLite's log cannot be shared, so a copy of it is read.
        """
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, STORE_NAME)
            try:
                shutil.copyfile(path, copy)
                with suppress(FileNotFoundError):
                    shutil.copyfile(f"{path}-wal", f"{copy}-wal")
                with closing(sqlite3.connect(copy)) as other:
                    other.execute("PRAGMA locking_mode = EXCLUSIVE")  # the log's index then needs no shared memory
                    if _is_new(other, path):
                        return True
                    other.execute("PRAGMA journal_mode = DELETE")
                    other.execute(_COLUMNS)
                    if other.execute("PRAGMA quick_check").fetchone() != ("ok",):
                        return False
            except (OSError, sqlite3.Error):
                return False
            self._database.execute("ATTACH ? AS other", (str(copy),))
            try:
                with self._database as database:
                    database.executemany(_BORROW, ((each,) for each in self._ids))
                    database.execute("INSERT OR IGNORE INTO outputs SELECT * FROM other.outputs")
            finally:
                self._database.execute("DETACH other")
        return True


def _seal(parts: Iterable[bytes]) -> str:
    return _SEAL.format(zlib.crc32(b"\0".join(parts)))


def _is_intact(*row: bytes | None) -> bool:
    *columns, summary = (part or b"" for part in row)
    return summary[-_SEAL_LENGTH:] == _seal([*columns, summary[:-_SEAL_LENGTH]]).encode()


def _is_new(database: sqlite3.Connection, path: Path | None) -> bool:
    """Tell whether a database is still empty, and refuse one that is not a store of this format."""
    if not database.execute("SELECT 1 FROM sqlite_master").fetchall():
        return True
    if database.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
        raise InputError(f"{path} is not a store of trials. Move it away, or give another folder.")
    if (version := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this jitterlab reads up to {FORMAT_VERSION}. "
            "Upgrade jitterlab, or give another folder."
        )
    return False


def _connect(path: Path | None, locking: str) -> sqlite3.Connection:
    with ExitStack() as stack:
        database = stack.enter_context(closing(sqlite3.connect(path or "", isolation_level=None)))
        database.execute(f"PRAGMA locking_mode = {locking}")
        is_new = _is_new(database, path)
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = NORMAL")
        if is_new:
            database.executescript(_SCHEMA)
        try:
            database.execute(_COLUMNS)
        except sqlite3.OperationalError as error:
            raise _damaged(path, error) if error.sqlite_errorname == "SQLITE_ERROR" else error from None
        stack.pop_all()
    return database


def _damaged(path: Path | None, error: sqlite3.Error) -> InputError:
    return InputError(f"{path} is damaged ({error}). Move it away, or give another folder.")


@contextmanager
def open_store(folder: Path | None) -> Iterator[Store]:
    """Open a folder's store, or a temporary one. An error of the disk within the block becomes a message."""
    path = None if folder is None else folder / STORE_NAME
    try:
        try:
            database = _connect(path, "NORMAL")
        except sqlite3.OperationalError:
            # Others can read along only through a mapped file, which some file systems cannot share.
            database = _connect(path, "EXCLUSIVE")
        with closing(database):
            yield Store(database)
    except sqlite3.DatabaseError as error:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(_DAMAGE):
            raise _damaged(path, error) from None
        if name == "SQLITE_ERROR":
            raise JitterlabError(
                f"SQLite {sqlite3.sqlite_version} cannot use {path}: {error}. Use a newer one, or give another folder."
            ) from None
        if not isinstance(error, sqlite3.OperationalError):
            raise
        raise JitterlabError(
            f"{path or 'The temporary store'} could not be written: {error}. Is the disk full? Make room and run "
            "the sweep again" + (": every trial that was stored is kept." if path else ".")
        ) from None
