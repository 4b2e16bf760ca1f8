"""The treatments of a real program: checked, identified, and run one at a time."""

import difflib
import os
import socket
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from jitterlab.base.config import ConfigError, dotted
from jitterlab.base.errors import InputError, suggest
from jitterlab.base.source import source_digest
from jitterlab.experiments.identity import Describer, identity
from jitterlab.experiments.named_files import NamedFiles
from jitterlab.experiments.program import Injection, Program, placeholders, sets_key
from jitterlab.experiments.store import Store, Trial
from jitterlab.experiments.treatments import Treatments, level_text
from jitterlab.probes import inject, timed_run

_COLUMNS = (
    *("treatment", "replication", "status", "reason", "run", "host", "runtime_ns", "cpu_ns", "user_ns", "system_ns"),
    *(
        "context_switches",
        "voluntary_switches",
        "involuntary_switches",
        "trials",
        "failed",
        timed_run.CUT_OFF,
        "runtime_at_least_ns",
    ),
)
# A batch system ends a job's processes one by one. If the program went first, that is no failure to store.
_GRACE_S = 0.1
_LAST_WORDS = 200
_KEYS = ("affinity", "inject", *(f"inject.{name}" for name in Injection.model_fields))


class Real:
    """Making one validates every treatment."""

    # Only what starts and times a program, so that measurements outlast a change to the model.
    code = "".join(source_digest(Path(module.__file__ or "").resolve())[:8] for module in (timed_run, inject))

    def __init__(self, keys: Mapping[str, Any], treatments: Treatments, discard: int, folder: Path) -> None:
        timed_run.require_posix()
        self._treatments, self._discard, self._folder = treatments, discard, Path(os.path.abspath(folder))
        self._describer = Describer()
        self._files: NamedFiles
        self.warnings: dict[str, None] = {}
        self._programs: list[Program] = []
        self._fixed: list[list[Path]] = []  # each treatment's executable and declared inputs
        self._require_names(keys)
        for position in range(len(treatments)):
            try:
                self._check(Program.at(keys, treatments.levels(position)))
            except InputError as error:
                raise treatments.refusal(position, error) from None

    def _require_names(self, keys: Mapping[str, Any]) -> None:
        factors = self._treatments.factors
        used = set(placeholders([keys, [levels for name, levels in factors.items() if sets_key(name)]]))
        for name in factors:
            place = dotted("factors", name)
            if name in _COLUMNS:
                raise ConfigError(place, "the results have a column of this name. Give the factor another.")
            if name in used or sets_key(name):
                continue
            _, dot, rest = name.partition(".")
            known = [*(used - factors.keys()), *_KEYS, f"env.{rest or 'NAME'}"]
            if dot or difflib.get_close_matches(name.casefold(), known, cutoff=0.75):
                raise ConfigError(place, f"this factor sets nothing. {suggest(name, known, 'keys')}")
            unused = f"The factor {name} sets nothing, so it is a dummy. To pass it on, put {{{name}}} in the command."
            self.warnings[unused] = None

    def _check(self, program: Program) -> None:
        inputs = [self._folder / name for name in program.inputs]
        for path in inputs:
            if self._describer.content(path) is None:
                raise ConfigError("inputs", f"{path} does not exist. Check the path.")
        self._fixed.append([program.executable(self._folder), *inputs])
        self._programs.append(program)

    @property
    def inputs(self) -> dict[str, str]:
        """The digest of each file that counts."""
        return {str(path): digest for path, digest in self._describer.files.items() if digest} | self._files.inputs()

    def _named(self, program: Program) -> list[str]:
        """Return the words that may name files, also after an equals sign."""
        words = [*program.command[1:], *program.env.values()]
        return list(dict.fromkeys(name for word in words for name in (word, word.partition("=")[2]) if name))

    def identities(self, store: Store) -> list[str]:
        """Return each treatment's identity. Its levels count too, so that a dummy's trials are separate runs."""
        self._files, found = NamedFiles(self._folder, store), []
        for position, (program, fixed) in enumerate(zip(self._programs, self._fixed, strict=True)):
            named = [self._files.digest(name) for name in self._named(program)]
            levels = dict(sorted(self._treatments.levels(position).items()))
            levels = {name: os.fspath(v) if isinstance(v, os.PathLike) else v for name, v in levels.items()}
            described = self._describer.describe([program.to_dict(defaults=True), levels, self._discard, fixed, named])
            found.append(identity([self.code, described]))
        return found

    def run(self, keys: Sequence[tuple[int, int]]) -> Generator[list[Trial], None, None]:
        """Warm up each treatment that has work, then yield its trials in the order given. A warm-up yields none."""
        with timed_run.stopwatch() as watch:
            warming = list(dict.fromkeys(position for position, _ in keys))
            for _ in range(self._discard):
                for position in warming:
                    self._run_once(watch, position, None)
                    yield []
            for position, replication in keys:
                reason, figures = self._run_once(watch, position, replication)
                yield [Trial(position, replication, reason, figures | {"host": socket.gethostname()})]
        for name in self._files.edited():
            doubt = "Unless the program wrote it, trials before and after that are mixed: run the sweep again."
            self.warnings[f"{name} changed during the sweep. {doubt}"] = None

    def _run_once(self, watch: timed_run.Stopwatch, position: int, replication: int | None) -> timed_run.TimedRun:
        program = self._programs[position]
        daemon = program.daemon()
        with inject.injecting(**daemon) if daemon else nullcontext() as running:
            run = watch.run(
                program.command,
                folder=self._folder,
                env=os.environ | program.env,
                affinity=program.affinity,
                timeout_ns=program.timeout,
            )
            if running is not None and running.process.poll() is not None:
                run = timed_run.TimedRun("the injected daemon was ended before the program was", {})
        if run.reason is not None and not run.figures:
            time.sleep(_GRACE_S)
            run = run._replace(reason=self._shared_reason(position, run.reason))
        self._describer.require_unchanged(self._fixed[position])
        self._files.note_run(self._named(program), position, replication, failed=run.reason is not None)
        return run

    def _shared_reason(self, position: int, reason: str) -> str:
        """Take private text out of the program's last words. Levels and the names of files are shown anyway."""
        program, (ending, colon, words) = self._programs[position], reason.partition(": ")
        public = {level_text(level) for level in self._treatments.levels(position).values()}
        public |= {word for word in program.command if os.path.isfile(self._folder / word)}
        return ending + colon + program.without_private(words, public)[:_LAST_WORDS]
