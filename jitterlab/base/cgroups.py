"""The limits that a container or a batch system puts on this process, under cgroups version 1 or 2."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Quota(NamedTuple):
    """The tightest CPU limit among this process's control groups."""

    cpus: float
    folder: Path

    def throttled_ns(self) -> int | None:
        """Return how long the group has been held back so far."""
        stat = _counters(self.folder / "cpu.stat")
        return 1000 * stat["throttled_usec"] if "throttled_usec" in stat else stat.get("throttled_time")


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""


def _counters(path: Path) -> dict[str, int]:
    return {name: int(count) for name, count in map(str.split, _read(path).splitlines())}


def _group_folders(root: Path, controller: str) -> Iterator[Path]:
    """Yield this process's groups and their ancestors. In a container, only the top may be visible."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            for mount in {controllers, controller} if controllers else {""}:
                own = Path(group.lstrip("/"))
                yield from (root / "sys/fs/cgroup" / mount / folder for folder in (own, *own.parents))


def find_quota(root: Path = Path("/")) -> Quota | None:
    """Return the quota of CPU time, or None if there is none."""
    quotas = []
    for folder in _group_folders(root, "cpu"):
        words = (
            _read(folder / "cpu.max") or _read(folder / "cpu.cfs_quota_us") + " " + _read(folder / "cpu.cfs_period_us")
        ).split()
        if len(words) == 2 and words[0].isdigit():
            quotas.append(Quota(int(words[0]) / int(words[1]), folder))
    return min(quotas, default=None)


def memory_limits(root: Path = Path("/")) -> Iterator[tuple[int, int]]:
    """Yield each group's limit in bytes, and what its processes hold that the kernel cannot simply drop."""
    for folder in _group_folders(root, "memory"):
        if (limit := (_read(folder / "memory.max") or _read(folder / "memory.limit_in_bytes")).strip()).isdigit():
            stat = _counters(folder / "memory.stat")
            held = ("total_rss", "total_shmem") if "total_rss" in stat else ("anon", "shmem")
            yield int(limit), sum(stat.get(name, 0) for name in held)
