"""Which NUMA node has a page."""

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.intrinsics import remainder, shifted, stay_apart
from jitterlab.base.streams import fold
from jitterlab.parts.memory.kernels.layout import Numa, Pair, System


@inlined
def is_apart(numa: Numa, core: int, other: int) -> bool:
    """Tell whether two cores are in different nodes."""
    return core // numa.cores_per_node != other // numa.cores_per_node


@inlined
def _home(numa: Numa, page: int) -> Pair:
    """Return a page's row, whose value is its node plus one, or else the free row for it."""
    index = fold(0, page) & numa.mask
    while numa.homes[index].value and numa.homes[index].key != page:
        index = (index + 1) & numa.mask
    return numa.homes[index]


@kernel
def is_remote(system: System, numa: Numa, core: int, address: int) -> bool:
    """Tell whether an address is in another node's memory. A page that has no node yet gets this core's."""
    stay_apart()
    page, node = shifted(address, numa.page_shift), core // numa.cores_per_node
    if numa.interleaves:
        return bool(remainder(page, numa.nodes) != node)
    home = _home(numa, page)
    if not home.value:
        if numa.placed == numa.mask:
            raise MemoryError("One reference touched too many new pages. Give a larger machine.memory.page.")
        home.key, home.value = page, node + 1
        numa.placed += 1
        system.is_full |= 2 * numa.placed > numa.mask
    return home.value != node + 1


@kernel
def rehash(numa: Numa, smaller: Numa) -> None:
    """Enter the pages of a smaller table."""
    old = smaller.homes
    for index in range(smaller.mask + 1):
        if old[index].value:
            home = _home(numa, old[index].key)
            home.key, home.value = old[index].key, old[index].value
