"""Unpacking takes seconds, so its result is kept with the compiled kernel, where a change of source drops both."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from jitterlab.base import files
from jitterlab.base.errors import InputError
from jitterlab.recordings.instructions.clone import Arrays
from jitterlab.recordings.instructions.store import Words

LEAST_WORDS = 2**20  # fewer are unpacked at once
_MOST_FILES = 32


def cached(folder: str | None, arrays: Arrays, unpack: Callable[[], list[Words]]) -> list[Words]:
    """Return the chunks of these arrays. Whatever cannot be read back intact, or saved, is just unpacked."""
    import pyarrow.parquet

    if folder is None or arrays["chunks.words"].sum() < LEAST_WORDS:
        return unpack()
    digest = hashlib.sha256()
    for name, values in sorted(arrays.items()):
        digest.update(f"{name} {len(values)}".encode() + values.tobytes())
    path, failures = Path(folder) / f"{digest.hexdigest()}.words", (OSError, InputError, pyarrow.ArrowException)
    with suppress(*failures, ValueError), pyarrow.parquet.ParquetFile(path, page_checksum_verification=True) as stored:
        chunks = [np.frombuffer(cell.as_buffer(), np.uint32) for cell in stored.read(use_threads=False).column(0)]
        if len(chunks) == len(arrays["chunks.words"]):
            return chunks
    chunks = unpack()
    with suppress(*failures):
        for old in sorted(Path(folder).glob("*.words"), key=lambda each: -each.stat().st_mtime)[_MOST_FILES - 1 :]:
            old.unlink()
        table = pyarrow.table([[chunk.tobytes() for chunk in chunks]], ["words"])
        options = {"use_dictionary": False, "write_statistics": False, "write_page_checksum": True}
        with files.atomic_path(path) as partial:
            pyarrow.parquet.write_table(table, partial, compression="zstd", **options)
    return chunks
