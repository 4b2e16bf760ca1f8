"""The offsets of members in a kernel's structures, from its own description of them (Documentation/bpf/btf.rst)."""

import struct
from collections.abc import Iterator

_MAGIC, _STRUCT, _UNION = 0xEB9F, 4, 5
_QUALIFIERS = (8, 9, 10, 11, 18)  # typedef, volatile, const, restrict and a type's tag
# The words that follow a type of each kind: so many, and so many for each of its members.
_FIXED = {1: 1, 3: 3, 14: 1, 17: 1}
_EACH = {_STRUCT: 3, _UNION: 3, 6: 2, 13: 2, 15: 3, 19: 3}


class Types:
    """A kernel's types."""

    def __init__(self, content: bytes) -> None:
        if len(content) < 24 or struct.unpack_from("<H", content)[0] != _MAGIC:
            raise ValueError("it is not BTF")
        header, types_at, types_size, names_at, _ = struct.unpack_from("<5I", content, 4)
        self._words = words = memoryview(content[header + types_at :][:types_size]).cast("I")
        self._names, self._starts, self._structures = content[header + names_at :], [0], dict[str, int]()
        at = 0
        while at < len(words):
            kind, members = self._kind_and_members(at)
            if kind == _STRUCT:
                self._structures.setdefault(self._name(words[at]), len(self._starts))
            self._starts.append(at)
            at += 3 + _FIXED.get(kind, 0) + _EACH.get(kind, 0) * members

    def offset(self, path: str) -> int | None:
        """Return the bytes before a member such as "file.f_path.dentry", or None if there is none."""
        structure, *members = path.split(".")
        number, total = self._structures.get(structure, 0), 0
        for member in members:
            if (found := next((each for each in self._members(number) if each[0] == member), None)) is None:
                return None
            number, total = found[1], total + found[2]
        return total

    def _members(self, number: int) -> Iterator[tuple[str, int, int]]:
        """Yield each name, type and offset, also of those within members that have no name."""
        at = self._starts[number]
        kind, count = self._kind_and_members(at) if number else (0, 0)
        if kind in _QUALIFIERS:
            yield from self._members(self._words[at + 2])
        for place in range(at + 3, at + 3 + 3 * count * (kind in (_STRUCT, _UNION)), 3):
            name, inner, bits = self._words[place : place + 3]
            offset = bits % 2**24 // 8  # above that is a bit field's width
            if name:
                yield self._name(name), inner, offset
            else:
                yield from ((name, inner, offset + more) for name, inner, more in self._members(inner))

    def _kind_and_members(self, at: int) -> tuple[int, int]:
        return self._words[at + 1] >> 24 & 31, self._words[at + 1] & 0xFFFF

    def _name(self, at: int) -> str:
        return self._names[at : self._names.index(0, at)].decode()
