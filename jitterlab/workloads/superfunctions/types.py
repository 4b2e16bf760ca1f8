"""The 64-bit type of a SuperFunction (Kallurkar and Sarangi, MICRO 2017, Table 1)."""

from collections.abc import Iterable
from typing import Literal, get_args

from jitterlab.base.streams import Streams
from jitterlab.workloads.profile import Region

Category = Literal["system call", "interrupt", "bottom half", "application"]
CATEGORIES: tuple[Category, ...] = get_args(Category)
SYSTEM_CALL, INTERRUPT, BOTTOM_HALF, APPLICATION = range(4)
SUBCATEGORIES = 2**62
_PAGE_BYTES = 4096


def type_of(category: int, subcategory: int) -> int:
    """Return the type with the category in its top two bits."""
    return category * SUBCATEGORIES + subcategory % SUBCATEGORIES


def address_of(name: str) -> int:
    """Return a made-up address for the kernel's function of this name."""
    return Streams(0, 0).key(name) % SUBCATEGORIES


def checksum(code: Iterable[Region]) -> int:
    """Return a sum over code pages, whose contents are known by their regions' `shared` names."""
    return sum(address_of(str(region.shared)) * -(-region.size // _PAGE_BYTES) for region in code)


_SUBSYSTEMS = {  # by what the names of their calls begin with
    "network": "accept bind connect getpeername getsock listen recv send setsock shutdown socket epoll poll ppoll "
    "select pselect",
    "files": "access chdir close creat dup faccess fallocate fchdir fchmod fcntl fdatasync flock fstat fsync ftruncate "
    "getdents io_ ioctl link lseek lstat mkdir newfstat open pipe pread pwrite read rename rmdir stat unlink write",
    "memory": "brk madvise mmap mprotect mremap msync munmap page",
}


def subsystem_of(call: str) -> str:
    """Return the part of Linux that a system call belongs to, as its programmers would name it."""
    found = (name for name, starts in _SUBSYSTEMS.items() if call.startswith(tuple(starts.split())))
    return next(found, "processes")
