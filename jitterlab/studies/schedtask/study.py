"""Run the study, and say how far it is scaled down."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import jitterlab as jl
from jitterlab.base import files
from jitterlab.base.units import format_percent
from jitterlab.parts.superfunctions.part import LEAST_FAIRNESS
from jitterlab.studies.claims import study_result
from jitterlab.studies.programs import recordings_in
from jitterlab.studies.schedtask import published, runs, views
from jitterlab.studies.schedtask.claims import claims, set_apart
from jitterlab.studies.schedtask.figures import Figures
from jitterlab.studies.schedtask.scenarios import BASELINE, Scale

_STEADY = 0.05
_LENGTH = (
    "A run is millions of instructions a core, against the paper's billion. So performance counts the SuperFunctions' "
    "instructions, which in a long run are in proportion to events. Each run is one replication and has no interval, "
    "so chance may decide a claim that rests on a point or two."
)


def run(
    *, quick: bool, seed: int, store: files.PathLike | None = None, programs: files.PathLike | None = None
) -> jl.Result:
    """Run the paper's comparison and the report's six studies, on every CPU."""
    design = runs.QUICK if quick else runs.FULL
    recordings = {} if programs is None else recordings_in(programs, published.PROGRAMS)
    with tempfile.TemporaryDirectory(prefix="jitterlab-") as scratch:
        table = runs.run_all(design, seed, Path(scratch if store is None else store), recordings)
    figures = Figures(table, design.varied)
    tables = views.tables(figures)
    warnings = [*_scale(design), _LENGTH, _steadiness(table), *_phases(figures)]
    if recordings and (clones := [name for name in published.PROGRAMS if name not in recordings]):
        warnings.append(f"{programs} has no recording of {', '.join(clones)}, so their clones ran.")
    provenance = {"seed": seed, "quick": quick, "runs": len(table), "recordings": sorted(recordings)}
    charts, columns = views.charts(figures, tables), {str(key) for each in tables.values() for key in each}
    fractions = sorted(key for key in columns if key.endswith(("gain", "drift", "delay")) or "_hit" in key)
    return study_result(
        "schedtask", claims(figures), tables, charts, warnings, provenance, fractions, set_apart(figures)
    )


def _words(scale: Scale) -> str:
    return (
        f"measure {scale.measured_us:,} us after {scale.warm_up_us:,} us of warm-up, with epochs and time slices "
        f"{scale.speed_up} times shorter than the paper's"
    )


def _scale(design: runs.Design) -> Iterator[str]:
    varied = ", ".join(design.varied)
    if design.main == design.others:
        yield f"The runs {_words(design.main)}. Caches are still cold then, so quote the full study."
        yield (
            f"Only {', '.join(design.programs)} have SuperFunctions brief enough for that, so no other program ran. "
            f"The bag is {design.bags[0]}, and the other settings have {varied} alone."
        )
    else:
        yield (
            f"Figures 4, 7, 8 and 10 and the bags {_words(design.main)}. The other runs {_words(design.others)}, and "
            f"have only {varied}. The table scale shows what that does."
        )
    yield "Published gains are means over the same programs where the paper lists each, and otherwise over all eight."


def _phases(figures: Figures) -> Iterator[str]:
    fairness = figures.each("fairness", BASELINE)
    if uneven := list(fairness.index[fairness < LEAST_FAIRNESS]):
        yield (
            f"Even under Linux, the copies of {', '.join(uneven)} did very different amounts of work. The runs are "
            "short beside their phases, so their gains, and each mean that has them, may be far off."
        )


def _steadiness(table: pd.DataFrame) -> str:
    drift = table["drift"].abs()
    return (
        f"Between the halves of the measured time, throughput changed by a median of {format_percent(drift.median())}, "
        f"and by over {format_percent(_STEADY)} in {(drift > _STEADY).sum()} of the {len(table)} runs."
    )
