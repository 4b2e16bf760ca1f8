"""trace-cmd's binary trace.dat, which trace-cmd itself turns into text."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from jitterlab.base import files
from jitterlab.base.errors import InputError, JitterlabError, shown
from jitterlab.recordings.formats.format import InputFile

_MAGIC = b"\x17\x08Dtracing"


@contextmanager
def as_text(file: InputFile) -> Iterator[InputFile]:
    """Yield a trace.dat with its report as its content, and any other file as it is."""
    if not file.start_bytes.startswith(_MAGIC):
        yield file
        return
    if (program := shutil.which("trace-cmd")) is None:
        raise InputError(
            f"{file.path} is a binary file of trace-cmd, which is not installed here. Install it, or turn the file "
            f"into text where it is: trace-cmd report -t -i {file.path} > trace.txt"
        )
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.txt")
        try:
            with open(report, "wb") as text:
                # -t keeps nanoseconds, and -N leaves out the plug-ins, which reword events.
                command = [program, "report", "-t", "-N", "-i", _unpacked(file.path, Path(folder, "trace.dat"))]
                done = subprocess.run(
                    command, stdin=subprocess.DEVNULL, stdout=text, stderr=subprocess.PIPE, check=False
                )
            full = shutil.disk_usage(folder).free < 2**16  # trace-cmd does not notice that its output was cut
        except OSError as error:
            raise JitterlabError(f"{file.path} could not be turned into text: {error.strerror}.") from None
        if full:
            raise JitterlabError(f"The text of {file.path} filled the temporary folder. Set TMPDIR to a larger one.")
        if done.returncode or not report.stat().st_size:
            said = " ".join(done.stderr.decode(errors="replace").split()) or "it gave no text"
            raise InputError(
                f"trace-cmd cannot read {file.path} ({shown(said, 200)}). Copy it again, or use a newer trace-cmd."
            )
        yield replace(file, text_path=report)


def _unpacked(path: Path, spare: Path) -> str:
    with open(path, "rb") as stored:
        if stored.read(len(_MAGIC)) == _MAGIC:
            return str(path.absolute())
    with files.open_bytes(path) as packed, open(spare, "wb") as unpacked:
        shutil.copyfileobj(packed, unpacked)
    return str(spare)
