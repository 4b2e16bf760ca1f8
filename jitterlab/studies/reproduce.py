"""Run a study by name."""

import importlib

from jitterlab.base import files
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.display.result import Result

_SHORT = ("noise-sources", "linux-doe")
STUDIES = (*_SHORT, "jitter-unit", "cache-scheduling", "schedtask")


def reproduce(
    study: str,
    *,
    quick: bool = False,
    seed: int = 1,
    store: files.PathLike | None = None,
    programs: files.PathLike | None = None,
) -> Result:
    """Set a paper's claims beside what jitterlab finds. `quick` gives every claim from shorter runs.

    A long study keeps its finished runs in the folder `store`, and goes on from them when it is run again.
    `programs` is a folder of full recordings, which a long study runs in place of their clones.
    """
    if study not in STUDIES:
        raise InputError(f"There is no study called {shown(study)}. {suggest(study, STUDIES, 'studies')}")
    if programs is not None and study in _SHORT:
        raise InputError(f"programs: {study} runs no recorded programs. Leave it out.")
    folders = ({} if study in _SHORT else {"store": store}) | ({} if programs is None else {"programs": programs})
    module = importlib.import_module(f"jitterlab.studies.{study.replace('-', '_')}.study")
    result: Result = module.run(quick=quick, seed=seed, **folders)
    return result
