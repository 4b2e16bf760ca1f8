"""The hidden file in a folder of results, which says whose they are and which files they have."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

MANIFEST = ".jitterlab.json"
RESULT = "result.json"


@dataclass
class Manifest:
    """What jitterlab has put in a folder."""

    command: str | None = None  # unknown for a result that was saved from Python
    kind: str | None = None  # the first word of the result's title
    files: dict[str, str | None] = field(default_factory=dict)  # each with its SHA-256 digest, where that is known
    reserved: list[str] = field(default_factory=list)  # what the command keeps there besides, such as a store
    is_inferred: bool = False  # from result.json, which does not name the plots

    @classmethod
    def of(cls, folder: Path) -> "Manifest":
        """Read a folder's manifest. Where there is none, its result.json tells what it can."""
        unreadable = (OSError, ValueError, TypeError, KeyError, RecursionError)
        with suppress(*unreadable):
            stored = json.loads((folder / MANIFEST).read_bytes())
            names, reserved = dict(stored["files"]), [str(name) for name in stored["reserved"]]
            return cls(stored["command"], stored["kind"], names, reserved, stored["is_inferred"])
        with suppress(*unreadable):
            result = json.loads((folder / RESULT).read_bytes())
            if "version" in result["provenance"]:
                owner = "sweep" if "experiment" in result["provenance"] else None
                tables = [f"{name}.csv" for name in result["tables"]]
                return cls(owner, owner, dict.fromkeys([RESULT, *tables]), is_inferred=True)
        return cls()

    def holds(self, name: str) -> bool:
        """Tell whether a file of the folder is part of its results."""
        return name == MANIFEST or name in self.files or name in self.reserved

    def text(self) -> str:
        """Return the content of the file."""
        return json.dumps(asdict(self), indent=1) + "\n"
