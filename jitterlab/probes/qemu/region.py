"""The part of a run that is recorded."""

from dataclasses import dataclass

from jitterlab.base.errors import InputError, shown

_PARSEC = {"begin": "__parsec_roi_begin", "end": "__parsec_roi_end"}
_MOST = 2**62


@dataclass(frozen=True)
class Region:
    """It begins `skip` instructions after the start, or after the marker or function that `begin`s it."""

    skip: int = 0
    limit: int | None = None
    markers: bool = False
    begin: str | None = None
    end: str | None = None

    def __post_init__(self) -> None:
        _require_count("skip", self.skip, 0)
        _require_count("limit", 1 if self.limit is None else self.limit, 1)
        for option in _PARSEC:
            name = getattr(self, option)
            if name is not None and not (isinstance(name, str) and name and name.isprintable()):
                raise InputError(f"{option}: {shown(name)} is not the name of a function. Give it as `nm` shows it.")
        if self.begin is not None and self.begin == self.end:
            raise InputError(f"begin and end are both {shown(self.end)}. For end, name a function that runs after it.")

    @property
    def budgets(self) -> tuple[int, int]:
        """The instructions to skip and to record, as the plugin takes them."""
        return min(self.skip, _MOST), -1 if self.limit is None else min(self.limit, _MOST)

    @property
    def options(self) -> dict[str, str]:
        """The plugin's options."""
        named = {option: name for option in _PARSEC if (name := getattr(self, option))}
        return ({"markers": "on", **_PARSEC} if self.markers else {}) | named


def _require_count(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < least:
        raise InputError(f"{name}: {shown(value)} is not a number of instructions. Give a whole one, {least} or more.")
