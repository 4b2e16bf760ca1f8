"""A folder of results. It holds one command's latest answer, and whatever its user keeps there."""

import hashlib
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from jitterlab.base import files, guard
from jitterlab.base.errors import InputError
from jitterlab.base.manifest import MANIFEST, RESULT, Manifest


def make_folder(folder: files.PathLike) -> Path:
    """Make an output folder, or say why it cannot be made."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"The folder {folder} cannot be made: {error.strerror}. Choose another.") from None
    if not os.access(folder, os.W_OK):
        raise InputError(f"{folder} cannot be written: permission denied. Choose another place.")
    return Path(folder)


def require_folder(folder: files.PathLike, command: str, names: Iterable[str] = ()) -> Path:
    """Make the folder for a command's result, and refuse early if that, with these files, could not be saved."""
    target = make_folder(folder)
    earlier = _own_manifest(target, command, None)
    for name in (RESULT, *names):
        guard.require_not_input(target / name)
        _require_replaceable(target / name, earlier, None)
    files.require_room(target, folder)
    return target


def reserve_folder(folder: files.PathLike, command: str, names: Collection[str]) -> Path:
    """Do the same for a command that keeps files of its own there. No other output will replace or remove those."""
    target = require_folder(folder, command)
    earlier = Manifest.of(target)
    for name in names:
        guard.require_not_input(target / name)
        guard.require_not_output(target / name, "--out")
    own = {name: digest for name, digest in earlier.files.items() if name not in names}
    reserved = replace(earlier, command=command, kind=command, files=own, reserved=sorted(names))
    if reserved != earlier:
        files.write_text(target / MANIFEST, reserved.text())
    return target


def replace_result(folder: files.PathLike, kind: str, contents: Mapping[str, bytes], inputs: Iterable[str]) -> None:
    """Put a result's files in the place of the earlier one's, all or none."""
    target, command, inputs = make_folder(folder), guard.current().command, list(inputs)
    earlier = _own_manifest(target, command, kind)
    contents = {name: content for name, content in contents.items() if name not in earlier.reserved}
    for name, content in contents.items():
        guard.require_not_input(target / name, inputs)
        _require_replaceable(target / name, earlier, content)
    stale = [path for path in target.iterdir() if path.name not in contents and _is_unchanged(path, earlier)]
    for path in stale:
        guard.require_not_input(path, inputs)
    digests: dict[str, str | None] = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    command = command or (earlier.command if earlier.kind == kind else None)
    manifest = replace(earlier, command=command, kind=kind, files=digests, is_inferred=False)
    written = {MANIFEST: files.encode(manifest.text()), **contents}
    files.write_together({target / name: content for name, content in written.items()}, stale)


def remove_result(folder: Path) -> None:
    """Remove the result that was saved in a folder, as when the files that it describes have changed."""
    earlier = Manifest.of(folder)
    if stale := [path for path in folder.iterdir() if _is_unchanged(path, earlier)]:
        files.write_together({folder / MANIFEST: files.encode(replace(earlier, files={}).text())}, stale)


def _own_manifest(folder: Path, command: str | None, kind: str | None) -> Manifest:
    """Return what is in the folder, unless that is another command's."""
    earlier = Manifest.of(folder)
    theirs, ours = (earlier.command, command) if earlier.command and command else (earlier.kind, kind)
    if theirs and ours and theirs != ours:
        if any(os.path.exists(folder / name) for name in (RESULT, *earlier.reserved)):
            whose = f"`{earlier.command}`" if earlier.command else f"another kind of analysis ({earlier.kind})"
            raise InputError(
                f"{folder} holds the results of {whose}, which these would replace. "
                f"Choose another folder, such as {folder / ours.lower()}."
            )
        earlier.reserved = []
    return earlier


def _require_replaceable(path: Path, earlier: Manifest, content: bytes | None) -> None:
    guard.require_not_output(path, "--out")
    if not os.path.exists(path) or earlier.holds(path.name) or (earlier.is_inferred and path.suffix != ".csv"):
        return
    if not (path.is_file() and path.stat().st_size == len(content or b"") and path.read_bytes() == content):
        raise InputError(
            f"{path} is no part of an earlier result there, and this one would replace it. "
            "Move it, or choose another folder."
        )


def _is_unchanged(path: Path, earlier: Manifest) -> bool:
    """Tell whether a file is as jitterlab wrote it. One that has been edited since is its user's."""
    return path.name in earlier.files and path.is_file() and earlier.files[path.name] in (None, files.digest(path))
