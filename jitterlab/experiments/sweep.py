"""Run a designed experiment."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitterlab.base import files, guard, signals, version
from jitterlab.base.errors import InputError, shown
from jitterlab.base.limits import require_memory
from jitterlab.base.units import counted
from jitterlab.display.result import Result
from jitterlab.doe.designs import make_design, random_order
from jitterlab.experiments import folder, report, results, running
from jitterlab.experiments.experiment import PROGRAM_KEYS, Experiment, read_keys
from jitterlab.experiments.identity import identity
from jitterlab.experiments.program import shared_keys
from jitterlab.experiments.real import Real
from jitterlab.experiments.shards import Shard, other_stores
from jitterlab.experiments.simulated import Simulated
from jitterlab.experiments.store import STORE_NAME, Store, open_store
from jitterlab.experiments.treatments import Treatments
from jitterlab.probes import cpus
from jitterlab.simulation.scenario import Scenario

_BYTES_A_ROW = 600
_REAL_REPLICATIONS = 10


@guard.guarding()
def sweep(
    experiment: Scenario | files.PathLike | Mapping[str, Any] | None = None,
    *,
    factors: Mapping[str, Any] | None = None,
    replications: int | None = None,
    discard: int | None = None,
    design: str | None = None,
    resolution: int | None = None,
    generators: Sequence[str] | None = None,
    exclude: Sequence[Mapping[str, Any]] | None = None,
    seed: int | None = None,
    out: files.PathLike | None = None,
    jobs: int = 1,
    dask: object = None,
    shard: str | tuple[int, int] | None = None,
    fresh: bool = False,
    retry_failed: bool = False,
    **keys: Any,
) -> Result:
    """Run every replication of every treatment, and return a row for each in `tables["results"]`.

    `experiment` is a scenario (an object, a file or a preset), or an experiment (a file or its keys). Any key of
    an experiment file, such as `command`, may be given by name, and then replaces the file's.

    With `out`, trials are stored in that folder as they end, and a rerun does only those that are missing, unless
    `fresh` or `retry_failed` asks for more. Simulations run in `jobs` processes (-1 is one a CPU), or on `dask`: an
    address, a scheduler file, a cluster or a client. `shard="2/4"` runs the second quarter.
    """
    named: dict[str, Any] = {
        "factors": factors,
        "replications": replications,
        "discard": discard,
        "design": design,
        "seed": seed,
    }
    named |= {"resolution": resolution, "generators": generators, "exclude": exclude} | keys
    workers, part = _count_jobs(jobs, dask), None if shard is None else Shard.parse(shard)
    written, file = read_keys(experiment)
    try:
        prepared = _Sweep(written | {key: value for key, value in named.items() if value is not None}, file)
    except InputError as error:
        raise InputError(f"{file}: {error}" if file else str(error)) from None
    if isinstance(prepared.subject, Real) and dask is not None:
        raise InputError("A real program runs on this machine, one trial at a time. Leave out --dask, or use --shard.")
    if isinstance(prepared.subject, Real) and workers > 1:
        prepared.warnings.append("Real trials would disturb one another, so they run one at a time whatever --jobs is.")
    with signals.unwinding():
        return prepared.run(None if out is None else Path(out), part, workers, dask, fresh, retry_failed)


def _count_jobs(jobs: object, dask: object) -> int:
    if isinstance(jobs, bool) or not isinstance(jobs, Integral) or not (int(jobs) > 0 or jobs == -1):
        raise InputError(f"jobs: {shown(jobs)} is not a number of workers. Give 1 or more, or -1 for one a CPU.")
    if dask is not None and jobs != 1:
        raise InputError("--jobs starts workers here, and --dask uses a cluster's. Give one of them.")
    if jobs == -1:
        quota = cpus.find_quota()
        return len(cpus.choose_cpus(None, quota and quota.cpus))
    return int(jobs)


class _Sweep:
    """An experiment in which every treatment has been validated."""

    def __init__(self, keys: dict[str, Any], file: Path | None) -> None:
        if "factors" not in keys and keys.keys() <= Experiment.model_fields.keys():
            raise InputError(
                'there are no factors to vary. An experiment has scenario = "FILE" or command = [...], and a table '
                '[factors] with lines such as "machine.cores" = [4, 16].'
            )
        experiment = self.experiment = Experiment.of(keys)
        home = file.parent if file else Path()
        counts = {name: len(levels) for name, levels in experiment.factors.items()}
        self.design = make_design(
            counts, experiment.design, resolution=experiment.resolution, generators=experiment.generators
        )
        self.treatments = Treatments.of(experiment.factors, self.design.rows, experiment.exclude)
        base = None if experiment.scenario is None else experiment.base_scenario(home)
        self.replications = experiment.replications or (base.replications if base else _REAL_REPLICATIONS)
        self.seed = (base.seed if base else 1) if experiment.seed is None else experiment.seed
        self.trials = len(self.treatments) * self.replications
        require_memory(self.trials * _BYTES_A_ROW, f"A table of {counted(self.trials, 'trial')}", "Run fewer.")
        self.warnings: list[str] = []
        self.config = experiment.to_dict() | {"replications": self.replications, "design": self.design.kind}
        self.subject: Real | Simulated
        if base is None:
            program = {key: keys[key] for key in PROGRAM_KEYS if keys.get(key) is not None}
            self.subject = Real(program, self.treatments, experiment.discard, home)
            self.config |= shared_keys(program)
        else:
            self.subject = Simulated(base, self.treatments, self.seed, home)
            self.config["scenario"] = base.to_dict(defaults=True)
        self.code = f"{version.__version__}+{self.subject.code}"

    def run(
        self, out: Path | None, shard: Shard | None, jobs: int, dask: object, fresh: bool, retry_failed: bool
    ) -> Result:
        real = isinstance(self.subject, Real)
        wanted = np.ones((len(self.treatments), self.replications), bool)
        if shard is not None:
            wanted = shard.trials(*wanted.shape, whole_replications=real)
        with ExitStack() as stack:
            own, others = None, []
            if out is not None:
                own = out if shard is None else shard.folder(out)
                if shard is not None:
                    stack.enter_context(folder.claim(out, shared=True))
                stack.enter_context(folder.claim(own))
                others = other_stores(out, shard, rerun=(own / STORE_NAME).exists())
            store = stack.enter_context(open_store(own))
            levels = self.treatments.texts()
            about = self._about(self._gather(store, levels, [] if fresh else others), shard)
            missing = wanted if fresh else self._missing(store, wanted, levels, retry_failed)
            if out is not None and own is not None:
                folder.require_no_input(own, self.subject.inputs)
                folder.mark_outdated(own, None if missing.any() else about["experiment"])
                if shard is not None:
                    folder.mark_outdated(out, about["experiment"])
            if fresh:
                store.forget()
            if missing.any():
                self._run_missing(store, missing, jobs, dask)
            table = results.read_results(store, self.treatments, wanted, real=real)
            if own is not None:
                folder.write_table(results.without_folders(table, self.treatments, self.subject.inputs), own, about)
        return report.describe(
            table,
            self.treatments,
            self.design,
            ran=int(missing.sum()),
            warnings=[*self.warnings, *self.subject.warnings],
            provenance=about | {"seed": self.seed, "config": self.config, "inputs": self.subject.inputs},
        )

    def _gather(self, store: Store, levels: list[str], others: list[Path]) -> list[str]:
        """Enrol the treatments, bring in their trials from other stores, and return their identities."""
        subject, damaged = self.subject, 0
        while True:
            outputs = store.outputs()
            identities = subject.identities(store) if isinstance(subject, Real) else subject.identities
            store.enrol(identities, levels, self.code)
            damaged += store.drop_damaged()
            unreadable = [path for path in others if not store.borrow(path)]
            if store.outputs() == outputs:  # what the others knew of a program's outputs changes identities
                break
        self.warnings += [f"{path} could not be read, so its trials were not reused." for path in unreadable]
        if damaged:
            self.warnings.append(
                f"The store held {counted(damaged, 'damaged trial')}. Any that is needed was replaced."
            )
        return identities

    def _missing(
        self, store: Store, wanted: NDArray[np.bool_], levels: list[str], retry_failed: bool
    ) -> NDArray[np.bool_]:
        """Mark the trials that must run, and say so if the reason is that jitterlab has changed."""
        missing = wanted.copy()
        for position, row in enumerate(missing):
            row[np.array(store.finished(position, len(row), retry_failed=retry_failed), int) - 1] = False
        anew = np.flatnonzero(missing.any(axis=1) & (missing == wanted).all(axis=1))
        if count := store.count_of_other_code({levels[position] for position in anew}, self.code):
            self.warnings.append(
                f"Not reused, but kept: {counted(count, 'stored trial')} that other code of jitterlab ran."
            )
        return missing

    def _run_missing(self, store: Store, missing: NDArray[np.bool_], jobs: int, dask: object) -> None:
        count, blocks = len(self.treatments), self.replications if isinstance(self.subject, Real) else 1
        order = np.tile(np.arange(count), (blocks, 1))
        if self.experiment.order == "random":
            order = random_order(count, blocks, self.seed)
        if isinstance(self.subject, Real):
            running.run_real(self.subject, store, missing, order, self.experiment.discard)
        else:
            running.run_simulated(self.subject, store, missing, order[0], jobs, dask)

    def _about(self, identities: list[str], shard: Shard | None) -> dict[str, Any]:
        """Return what an analysis must know of the table. All shards of one experiment have one digest."""
        names = list(self.treatments.factors)
        return {
            "factors": names,
            "paired": isinstance(self.subject, Simulated) and "seed" not in names,
            "experiment": identity([identities, self.treatments.numbers.tolist(), names, self.replications]),
            "code": self.code,
            "shard": shard and list(shard),
            "trials": self.trials,
            "generators": self.design.generators,
        }
