"""How the response is written and plotted."""

from typing import Literal, NamedTuple

from jitterlab.base.units import format_percent, format_time
from jitterlab.display.charts import Axis
from jitterlab.display.text import cell

_FRACTIONS = ("slowdown", "noise_fraction", "energy_overhead", "power_overhead")


class Response(NamedTuple):
    """Times are multiplied by `scale` to give the nanoseconds that charts take."""

    name: str
    unit: Literal["time", "percent", "plain"] = "plain"
    scale: float = 1.0

    @classmethod
    def called(cls, name: str, source_kind: str) -> "Response":
        """Know the unit from the name, but only where jitterlab or a benchmark tool chose that name."""
        if name.endswith("_ns"):
            return cls(name.removesuffix("_ns"), "time")
        if source_kind not in ("table", "sweep") and name in ("time", "cpu_time"):
            return cls(name, "time", 1e9)
        return cls(name, "percent" if source_kind == "sweep" and name in _FRACTIONS else "plain")

    def axis(self, label: str) -> Axis:
        return Axis(label, self.unit)

    def change(self, value: float) -> str:
        """Write a difference. That of two percentages is in points, so that it is not read as a ratio."""
        return self.written(value).replace("%", " points")

    def written(self, value: float) -> str:
        if self.unit == "time":
            return format_time(value * self.scale, 3)
        return format_percent(value) if self.unit == "percent" else cell("", float(value))
