"""Put a scenario's parts on a board, and refuse those that cannot work together."""

from collections.abc import Callable, Iterable, Mapping
from itertools import combinations

from jitterlab.base.config import ConfigError, dotted
from jitterlab.base.plug_ins import naming_plug_ins
from jitterlab.engine.board import Board, Domain
from jitterlab.engine.part import Part
from jitterlab.noise.model import NoiseModel
from jitterlab.noise.sources import NoiseSource
from jitterlab.workloads.workload import Workload


def parts_in(fields: Iterable[tuple[str, object]], *path: str) -> dict[str, Part]:
    """Return, by key, the fields that are parts and the parts in those that are tables of them."""
    found: dict[str, Part] = {}
    for key, value in fields:
        if isinstance(value, Part):
            found[dotted(*path, key)] = value
        elif isinstance(value, Mapping):
            found |= parts_in(value.items(), *path, key)
    return found


def domains_of(parts: Mapping[str, Part], cores: int, own: Iterable[Domain]) -> list[Domain]:
    """Return the machine's `own` domains and its parts', with whole keys. Refuse those that do not nest."""
    found = list(own)
    for key, part in parts.items():
        try:
            found += [domain._replace(key=f"{key}.{domain.key}") for domain in part.core_domains(cores)]
        except ConfigError as error:
            raise ConfigError(f"{key}.{error.path}", error.problem) from None
    for domain in found:
        if cores % domain.size:
            raise ConfigError(domain.key, f"{domain.size} does not divide the {cores:,} cores. Give one that does.")
    for earlier, later in combinations(found, 2):
        if max(earlier.size, later.size) % min(earlier.size, later.size):
            problem = f"sets of {later.size} and of {earlier.size} cores ({earlier.key}) do not nest."
            raise ConfigError(later.key, f"{problem} Make one divide the other.")
    return found


def group_sizes(domains: Iterable[Domain]) -> tuple[int, ...]:
    """Return the sizes of the nested sets of cores, smallest first."""
    return tuple(sorted({domain.size for domain in domains} - {1}))


def cores_per_cache(domains: Iterable[Domain]) -> int | None:
    """Return how many neighbouring cores share a last-level cache, if there are caches."""
    return next((domain.size for domain in domains if domain.shares_last_cache), None)


def _stands_for(part: Part, implied: Part) -> bool:
    role = implied.exclusive_role
    return isinstance(part, type(implied)) or (role is not None and role == part.exclusive_role)


def _with_implied(named: Mapping[str, Part]) -> dict[str, Part]:
    parts: dict[str, Part] = {}
    waiting = [*named.items()]
    while waiting:
        key, part = waiting.pop(0)
        parts[key] = part.model_copy() if any(part is each for each in parts.values()) else part  # one object a key
        present = [*parts.values(), *(each for _, each in waiting)]
        implied = part.implied_parts().items()
        waiting[:0] = [(at, new) for at, new in implied if not any(_stands_for(each, new) for each in present)]
    return parts


@naming_plug_ins()
def assemble(
    named: Mapping[str, Part],
    *,
    cores: int,
    cores_per_node: int,
    groups: tuple[int, ...],
    frequency: float,
    work_factor: float,
    replications: int,
    workload: Workload,
    sources: Mapping[str, NoiseSource],
    compile_noise: Callable[[], NoiseModel],
    is_checked: bool = True,
) -> Board:
    """Return the board of the `named` parts, once each has checked it. One that is only drawn needs no check."""
    switched_off = {key: part for key, part in named.items() if not part.is_enabled()}
    parts = _with_implied({key: part for key, part in named.items() if key not in switched_off})
    domains = domains_of(parts | switched_off, cores, [Domain("machine.groups", size) for size in groups])
    board = Board(
        cores,
        cores_per_node,
        cores_per_cache(domains) or max(groups, default=cores_per_node),
        next((domain.size for domain in domains if domain.is_one_core), 1),
        group_sizes(domains),
        frequency,
        work_factor,
        max((int(part.warm_up_time()) for part in parts.values()), default=0),
        replications,
        workload,
        sources,
        parts,
        switched_off,
        compile_noise,
    )
    for earlier, later in combinations(parts.values(), 2):
        if later.exclusive_role and later.exclusive_role == earlier.exclusive_role:
            raise board.conflict(later, earlier, f"a machine has one {later.exclusive_role}. Keep one of the two.")
    for part in parts.values() if is_checked else ():
        part.check_board(board)
    return board
