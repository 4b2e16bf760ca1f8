"""The file of a recording that has instructions, which is written and read a chunk at a time.

It is Parquet, with a row group for each chunk of a thread's words. Last come the tables, each as a Parquet file within
a row: a program's `sync`, or those of a whole system. The metadata is that of any recording.
"""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base import files
from jitterlab.base.errors import InputError
from jitterlab.recordings import parquet
from jitterlab.recordings.instructions.encoding import CODE, require_sound_code
from jitterlab.recordings.instructions.system import System, require_sound_system

Words = NDArray[np.uint32]
COLUMNS = ["table", "content"]
_BYTES_A_ROW_GROUP = 400  # in the footer


@dataclass(frozen=True, eq=False)
class InstructionTrace:
    """A stored recording's `code`, and its `chunks`: the `thread` and the `instructions` of each, in recorded order.

    The threads of a whole `system` are its CPUs.
    """

    path: Path
    version: tuple[int, int]  # the file's size and time
    code: pd.DataFrame
    chunks: pd.DataFrame
    system: System | None = None

    @property
    def by_thread(self) -> dict[int, int]:
        """Each thread's count of instructions."""
        counts = self.chunks.groupby("thread")["instructions"].sum()
        return dict(zip(counts.index.tolist(), counts.tolist(), strict=True))

    @contextmanager
    def opened(self) -> Iterator["Chunks"]:
        """Open the file to read chunks. One reader serves any number of threads."""
        files.require_file(self.path)
        if _version(self.path) != self.version:
            raise InputError(f"{self.path} has changed since it was read. Read it again.")
        with parquet.naming_damage(self.path):
            chunks = Chunks(self.path)
        try:
            yield chunks
        finally:
            chunks.close()


class Chunks:
    """An open file."""

    def __init__(self, path: Path) -> None:
        import pyarrow.parquet

        self._path, self.stored = path, pyarrow.parquet.ParquetFile(path, page_checksum_verification=True)

    def content(self, row: int) -> NDArray[np.uint8]:
        """Return a row's bytes."""
        with parquet.naming_damage(self._path):
            cell = self.stored.read_row_group(row, ["content"], use_threads=False)["content"][0]
            return np.frombuffer(cell.as_buffer(), np.uint8)

    def words(self, row: int) -> Words:
        """Return a chunk."""
        content = self.content(row)
        return content[: len(content) // 4 * 4].view(np.uint32)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables at its end, by name."""
        found: dict[str, pd.DataFrame] = {}
        while "chunks" not in found:  # which is the first
            row = self.stored.num_row_groups - len(found) - 1
            name = self.stored.read_row_group(row, ["table"], use_threads=False)["table"][0].as_py()
            if name in found:
                raise ValueError(f"it has its table {name} twice")
            found[name] = pd.read_parquet(io.BytesIO(self.content(row).data))
        return found

    def close(self) -> None:
        """Close the file."""
        self.stored.close()


class Writer:
    """Writes chunks as they come. The file is whole once it is finished."""

    def __init__(self, sink: IO[bytes], level: int | None = None) -> None:
        import pyarrow.parquet

        self._schema = pyarrow.schema(zip(COLUMNS, (pyarrow.string(), pyarrow.binary()), strict=True))
        self._writer = pyarrow.parquet.ParquetWriter(
            sink,
            self._schema,
            compression="zstd",
            compression_level=level,
            use_dictionary=False,
            write_statistics=False,
            write_page_checksum=True,
            store_schema=False,
        )
        self._chunks: list[tuple[int, int]] = []

    @property
    def footer_bytes(self) -> int:
        """At most what the chunks so far add to the end of the file."""
        return _BYTES_A_ROW_GROUP * len(self._chunks)

    def append(self, thread: int, instructions: int, words: bytes) -> None:
        """Add a thread's next chunk."""
        self._add_row("words", words)
        self._chunks.append((thread, instructions))

    def finish(self, metadata: Mapping[str, Any], code: pd.DataFrame, rest: pd.DataFrame | System) -> None:
        """Add the tables, with a program's `sync` or a system's, and a recording's metadata, and close the file."""
        chunks = pd.DataFrame(self._chunks, columns=["thread", "instructions"], dtype=np.int64)
        own: dict[str, Any] = {"sync": rest}
        version = parquet.WITH_INSTRUCTIONS
        if isinstance(rest, System):
            own, version = rest.tidy()._asdict(), parquet.OF_A_SYSTEM
        for name, table in ({"chunks": chunks, "code": code[[*CODE]].astype(CODE)} | own).items():
            self._add_row(name, table.to_parquet(index=False, compression="zstd"))
        self._writer.add_key_value_metadata(parquet.header_of(metadata, version, rows="chunks"))
        self.close()

    def close(self) -> None:
        """Write no more. A file that was not finished is no recording."""
        self._writer.close()

    def _add_row(self, table: str, content: bytes) -> None:
        import pyarrow

        self._writer.write_table(pyarrow.table([[table], [content]], schema=self._schema))


def write(
    path: files.PathLike, metadata: Mapping[str, Any], trace: InstructionTrace, sync: pd.DataFrame | None
) -> None:
    """Store a recording's instructions again, whole or not at all."""
    with files.atomic_path(path) as partial, open(partial, "wb") as sink, trace.opened() as chunks:
        writer = Writer(sink)
        for row, (thread, instructions) in enumerate(trace.chunks.to_numpy().tolist()):
            writer.append(thread, instructions, chunks.content(row).tobytes())
        writer.finish(metadata, trace.code, cast(System, trace.system) if sync is None else sync)


def read(path: files.PathLike) -> dict[str, Any]:
    """Return the fields of the stored recording. Its words stay in the file."""
    path = Path(path)
    with parquet.naming_damage(path):
        version, opened = _version(path), Chunks(path)
        try:
            fields = parquet.fields_in(path, opened.stored.metadata.metadata)
            tables = opened.tables()
        finally:
            opened.close()
        chunks, code, system = tables["chunks"], tables["code"][[*CODE]].astype(CODE), None
        _require_sound(chunks, code, opened.stored.num_row_groups - len(tables))
        if "sync" not in tables:
            require_sound_system(system := System(*(tables[name] for name in System._fields)).tidy(), chunks, code)
        del fields["rows"], fields["tables"]
        return fields | {
            "sync": tables.get("sync"),
            "instructions": InstructionTrace(path.absolute(), version, code, chunks, system),
        }


def _require_sound(chunks: pd.DataFrame, code: pd.DataFrame, row_groups: int) -> None:
    if len(chunks) != row_groups or (chunks[["thread", "instructions"]].to_numpy(np.int64) < 0).any():
        raise ValueError("its list of chunks is wrong")
    require_sound_code(code)


def _version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
