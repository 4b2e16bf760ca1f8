"""Scenarios packed for workers that share no files, and perhaps no modules, with the sweep."""

import atexit
import hashlib
import io
import os
import pickle
import shutil
import socket
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import cloudpickle

from jitterlab.base.errors import InputError
from jitterlab.base.kinds import Kind, is_built_in
from jitterlab.experiments.identity import Describer, package_digest, visible_files
from jitterlab.recordings.recording import Recording
from jitterlab.simulation.scenario import Scenario

_KEPT_BLOBS = 32
_unpacked: dict[str, object] = {}
_unpacking = threading.Lock()
_loaded_digest = cache(package_digest)  # a worker keeps the code that it first imported


class Payload(NamedTuple):
    """A pickled scenario, the keys of the blobs that it refers to, and the digests of installed plug-ins."""

    content: bytes
    blobs: tuple[str, ...]
    packages: dict[str, str]


class Packer:
    """Packs scenarios. Recordings and files are `blobs`, each packed once however many treatments use it."""

    def __init__(self, describer: Describer, *, with_files: bool) -> None:
        self.blobs: dict[str, bytes] = {}
        self._describer, self._with_files = describer, with_files

    def pack(self, scenario: Scenario) -> Payload:
        """Return a scenario's payload, with the code of its plug-ins."""
        keys: list[str] = []
        key_of = self._key_of

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, value: object) -> str | None:
                if key := key_of(value):
                    keys.append(key)
                return key

            def reducer_override(self, value: object) -> Any:
                # A base class that was never used is still unbuilt, and pydantic 2.12 cannot pickle it so.
                if isinstance(value, type) and issubclass(value, Kind) and not is_built_in(value):
                    value.model_rebuild(raise_errors=False)
                return super().reducer_override(value)

        content = io.BytesIO()
        try:
            with ExitStack() as stack:
                already = cloudpickle.list_registry_pickle_by_value()
                for name, module in self._describer.modules.items():
                    if name not in already and sys.modules.get(name) is module:
                        cloudpickle.register_pickle_by_value(module)
                        stack.callback(cloudpickle.unregister_pickle_by_value, module)
                Pickler(content).dump(scenario)
        except (pickle.PicklingError, TypeError, ValueError) as error:
            raise InputError(
                f"A plug-in cannot be sent to a worker: {error}. Make such objects inside its methods, "
                "or run the sweep with one job."
            ) from None
        return Payload(content.getvalue(), tuple(dict.fromkeys(keys)), self._describer.packages)

    def _key_of(self, value: object) -> str | None:
        if isinstance(value, Recording):
            key = f"recording-{self._describer.describe(value)}"
            if key not in self.blobs:
                self.blobs[key] = pickle.dumps(value)
            return key
        if self._with_files and isinstance(value, PurePath) and (digest := self._describer.files.get(Path(value))):
            path = Path(os.path.abspath(value))
            key = "file-" + hashlib.sha256(os.fsencode(digest + path.name)).hexdigest()
            if key not in self.blobs:
                inner = visible_files(path) if path.is_dir() else [Path()]
                contents = {(path.name / each).as_posix(): (path / each).read_bytes() for each in inner}
                self.blobs[key] = pickle.dumps((path.name, contents))
            return key
        return None


def unpack(payload: Payload, blobs: Callable[[str], bytes]) -> Scenario:
    """Return the scenario. Its files are written to a temporary folder, and its paths point there."""
    for package, digest in payload.packages.items():
        if _loaded_digest(package) != digest:
            raise InputError(
                f"A worker on {socket.gethostname()} lacks the plug-in {package}, or has other code for it. "
                "Install the same version everywhere, and restart the workers."
            )

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: Any) -> object:
            if key not in _unpacked:
                item = pickle.loads(blobs(key))
                if len(_unpacked) >= _KEPT_BLOBS:
                    del _unpacked[next(iter(_unpacked))]
                _unpacked[key] = item if isinstance(item, Recording) else _written(*item)
            return _unpacked[key]

    with _unpacking:
        scenario: Scenario = Unpickler(io.BytesIO(payload.content)).load()
    return scenario


def _written(name: str, contents: dict[str, bytes]) -> Path:
    folder = Path(tempfile.mkdtemp(prefix="jitterlab-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for inner, content in contents.items():
        (folder / inner).parent.mkdir(parents=True, exist_ok=True)
        (folder / inner).write_bytes(content)
    return folder / name
