"""The files that a real program's arguments name: which it reads, and which it writes.

An input counts in a trial's identity by its content. An output must not, or no trial could ever be reused.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from jitterlab.base.errors import JitterlabError
from jitterlab.experiments.identity import content_digest, stamp
from jitterlab.experiments.store import Output, Store


class NamedFiles:
    """A file is an output if every run writes it, or if a run made it and nobody has changed it since."""

    def __init__(self, folder: Path, store: Store) -> None:
        self._folder, self._store = folder, store
        self._known = store.outputs()
        self._counts_as: dict[str, str | None] = {}
        self._stamps: dict[str, tuple[int, int] | None] = {}
        self._outputs: set[str] = set()
        self._changes: Counter[str] = Counter()
        self._left_alone: set[str] = set()
        self._was_changed: defaultdict[tuple[str, int], set[bool]] = defaultdict(set)  # in each treatment's runs
        self._trials_since_change: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)

    def _content(self, name: str) -> str | None:
        return content_digest(self._folder / name) if os.path.isfile(self._folder / name) else None

    def digest(self, name: str) -> str | None:
        """Return what a word counts as: the file's content, or for an output what it was before any run."""
        if name not in self._counts_as:
            self._stamps[name] = stamp(self._folder / name)
            output = self._known.get(name)
            if output is not None and (output.left_as is None or output.left_as == self._content(name)):
                self._outputs.add(name)
                self._counts_as[name] = output.counts_as
            else:
                self._counts_as[name] = self._content(name)
        return self._counts_as[name]

    def note_run(self, names: Sequence[str], position: int, replication: int | None, *, failed: bool) -> None:
        """Look at the files of a run that has just ended. A warm-up has no replication."""
        for name in names:
            before, self._stamps[name] = self._stamps[name], stamp(self._folder / name)
            known = self._known.get(name)
            always = name in self._outputs and known is not None and known.left_as is None
            if self._stamps[name] != before:
                self._changes[name] += 1
                if self._changes[name] > 1 and name not in self._left_alone:
                    self._remember(name, Output(self._counts_as[name], None))
                elif not always and (before is None or (name in self._outputs and name not in self._left_alone)):
                    self._remember(name, Output(self._counts_as[name], self._content(name) or ""))
            elif not failed:
                self._left_alone.add(name)
                if always and before is not None:  # so it was a person who kept changing it
                    self._remember(name, None)
            if (changed := self._stamps[name] != before) or not failed:
                self._was_changed[name, position].add(changed)
            if name in self._changes and replication is not None:
                self._trials_since_change[name].append((position, replication))
        for name in names:
            if len(self._was_changed[name, position]) > 1 and name in self.edited():
                self._stop_for_edit(name)

    def _stop_for_edit(self, name: str) -> None:
        """Runs of one treatment do the same, so a file that changed in only some of them was edited."""
        self._store.remove(self._trials_since_change[name])
        raise JitterlabError(
            f"{name} changed during the sweep, so the trials since then were dropped. Run the sweep again to time the "
            "new one. If the program itself writes that file, remove it first."
        )

    def _remember(self, name: str, output: Output | None) -> None:
        if output is None:
            self._outputs.discard(name)
            del self._known[name]
        else:
            self._outputs.add(name)
            self._known[name] = output
        self._store.set_output(name, output)

    def edited(self) -> list[str]:
        """Return the inputs whose content changed during the sweep."""
        changed = (name for name in self._changes if name not in self._outputs)
        return [name for name in changed if self._content(name) != self._counts_as[name]]

    def inputs(self) -> dict[str, str]:
        """Return the digest of each input."""
        return {
            str(self._folder / name): digest
            for name, digest in self._counts_as.items()
            if digest and name not in self._outputs
        }
