"""Distributions of lengths of time."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, PlainValidator, model_validator

from jitterlab.base import notation, sampling
from jitterlab.base.config import ConfigError, Number, Parsed, Positive, PositiveTime, Time
from jitterlab.base.kinds import Kind, Registry, register
from jitterlab.base.streams import Streams
from jitterlab.base.units import exact_time, parse_time


class Reduced(NamedTuple):
    """A distribution as kernels take it, with the figures that size a simulation, in nanoseconds."""

    components: sampling.Components
    mean: float
    reach: float  # longer draws hold a negligible part of the total time


class Distribution(Kind):
    """A random length of time. A plug-in overrides `reduce` to return a built-in distribution."""

    registry: ClassVar[Registry] = Registry("distribution")

    def reduce(self) -> "Distribution":
        """Return the same distribution in built-in terms, such as a `Mixture` or an `Empirical`."""
        raise ConfigError("", f"{type(self).__name__} has no reduce(). Add one that returns a built-in kind.")

    def _reduce(self) -> Reduced:
        return self.reduce().reduced

    @cached_property
    def reduced(self) -> Reduced:
        """The form that kernels take."""
        return self._reduce()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Distribution) and self.to_dict(defaults=True) == other.to_dict(defaults=True)

    def __hash__(self) -> int:
        return hash(repr(self))

    def sample(self, count: int, seed: int = 1) -> NDArray[np.int64]:
        """Return `count` draws, in nanoseconds."""
        out = np.empty(count, np.int64)
        sampling.draw_many(self.reduced.components, Streams(seed, 0).key("sample"), 0, 0, out)
        return out

    def draw(self, key: int, owner: int, index: int) -> int:
        """Return one of an owner's draws from the stream with this key."""
        out = np.empty(1, np.int64)
        sampling.draw_many(self.reduced.components, key, owner, index, out)
        return int(out[0])

    def draws(self, key: int, owner: int) -> Iterator[int]:
        """Yield an owner's draws from the stream with this key, without end."""
        index, batch = 0, 8
        while True:
            out = np.empty(batch, np.int64)
            sampling.draw_many(self.reduced.components, key, owner, index, out)
            yield from out.tolist()
            index, batch = index + batch, min(2 * batch, 256)


def as_distribution(value: object) -> Distribution:
    """Return the distribution that a table describes, or a constant one for a plain time."""
    if isinstance(value, Mapping | Distribution):
        chosen: Distribution = Distribution.choose(value)
        return chosen
    return Constant(value=parse_time(value))


RandomTime = Annotated[Parsed[Distribution], PlainValidator(as_distribution, notation.TIME | Distribution)]
Weights = Annotated[Parsed[tuple[Annotated[Number, Field(ge=0)], ...]], Field(min_length=1)]


def observed(values: ArrayLike, shares: NDArray[np.float64] | None = None) -> Reduced:
    """Reduce a choice among values, all equally likely unless their shares are given."""
    values = np.asarray(values, np.float64)
    weights = _shares(None, len(values)) if shares is None else shares
    components = np.zeros(len(values), sampling.COMPONENT)
    components["minimum"] = components["maximum"] = values
    components["reached"] = np.cumsum(weights)
    return Reduced(components, float((weights * values).sum()), float(values[weights > 0].max()))


def _shares(weights: tuple[float, ...] | None, count: int) -> NDArray[np.float64]:
    if weights is None:
        return np.full(count, 1 / count)
    if len(weights) != count or not 0 < sum(weights) < math.inf:
        raise ConfigError("weights", f"there are {len(weights)}, with sum {sum(weights):g}. Give {count}, not all 0.")
    return np.asarray(np.array(weights) / sum(weights))


@register("constant")
class Constant(Distribution):
    """Always `value`. A plain time, such as "15us", means this."""

    value: Time

    def _reduce(self) -> Reduced:
        return observed([self.value])

    def _as_value(self, defaults: bool) -> object:
        return exact_time(self.value)


@register("empirical")
class Empirical(Distribution):
    """One of `values`, each as likely as its weight (equal, unless given).

    In Python a value may be a whole number of nanoseconds, as in a recording's column `duration_ns`.
    """

    values: Annotated[Parsed[tuple[Time, ...]], Field(min_length=1)]
    weights: Weights | None = None

    def __init__(self, /, **fields: Any) -> None:
        if isinstance(values := fields.get("values"), Iterable) and not isinstance(values, str | Mapping):
            fields["values"] = [
                f"{each}ns" if type(each) is int or isinstance(each, np.integer) else each for each in values
            ]
        super().__init__(**fields)

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        """Build one from a table as a scenario file holds it, where every time needs its unit."""
        values = fields.get("values")
        for value in values if isinstance(values, list) else ():
            if type(value) is int and value:
                raise ConfigError("values", f'{value} has no unit. Write it as "{value}us" or so.')
        return super().of(fields)

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        _shares(self.weights, len(self.values))
        return self

    def _reduce(self) -> Reduced:
        return observed(self.values, _shares(self.weights, len(self.values)))


@register("mixture")
class Mixture(Distribution):
    """A draw from one of `components`, each as likely as its weight (equal, unless given)."""

    components: Annotated[Parsed[tuple[RandomTime, ...]], Field(min_length=1)]
    weights: Weights | None = None

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        _shares(self.weights, len(self.components))
        return self

    def _reduce(self) -> Reduced:
        shares = _shares(self.weights, len(self.components))
        parts = [part.reduced for part in self.components]
        tables = [part.components.copy() for part in parts]
        for table, share, before in zip(tables, shares, np.cumsum(shares) - shares, strict=True):
            table["reached"] = before + share * table["reached"]
        mean = float(shares @ [part.mean for part in parts])
        return Reduced(np.concatenate(tables), mean, max(part.reach for part in parts))


class _Bounded(Distribution):
    """A family whose draws are conditioned on lying between `minimum` and `maximum`."""

    _least_kept: ClassVar[float] = 1e-200

    minimum: Time = parse_time(0)
    maximum: Time | None = None

    def _parameters(self) -> tuple[int, float, float]:
        """Return the family, scale and shape for `sampling.draw`."""
        raise NotImplementedError

    def _survival(self, x: float) -> float:
        raise NotImplementedError

    def _first_moment(self, low: float, high: float) -> float:
        """Return the integral of x times the density from `low` to `high`."""
        raise NotImplementedError

    @property
    def _top(self) -> float:
        return math.inf if self.maximum is None else self.maximum

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.maximum is not None and self.maximum <= self.minimum:
            low, high = exact_time(self.minimum), exact_time(self.maximum)
            raise ConfigError("maximum", f"{high} is not above the minimum, {low}. Give a larger one.")
        at_minimum = self._survival(self.minimum)
        if at_minimum - self._survival(self._top) <= max(self._least_kept, 1e-6 * at_minimum):
            raise ConfigError("", "almost no draw lies between the minimum and the maximum. Widen them.")
        if not math.isfinite(self._first_moment(self.minimum, self._top)):
            raise ConfigError("", f"this {self.kind} distribution has no finite mean. Give it a maximum.")
        return self

    def _reduce(self) -> Reduced:
        family, scale, shape = self._parameters()
        beyond = self._survival(self._top)
        kept = self._survival(self.minimum) - beyond
        moment = self._first_moment(self.minimum, self._top)
        reach = max(moment / kept, 1.0)
        while reach < min(self._top, 2.0**62) and self._first_moment(reach, self._top) > 1e-6 * moment:
            reach *= 2
        row = (family, 1.0, scale, shape, self.minimum, self._top, kept, beyond)
        return Reduced(np.array([row], sampling.COMPONENT), moment / kept, min(reach, self._top))


def _normal_tail(z: float) -> float:
    return 0.5 * math.erfc(z / math.sqrt(2))


def _gamma_between(shape: float, low: float, high: float) -> float:
    """Return the probability that a standard gamma variable lies between `low` and `high`."""
    from scipy.special import gammainc, gammaincc

    if high < shape:  # of the two tails, subtract within the one that is small
        return float(gammainc(shape, high) - gammainc(shape, low))
    return float(gammaincc(shape, low) - gammaincc(shape, high))


@register("uniform")
class Uniform(_Bounded):
    """Any time from `minimum` to `maximum`, all equally likely."""

    maximum: Time

    def _parameters(self) -> tuple[int, float, float]:
        return sampling.UNIFORM, 0, 0

    def _survival(self, x: float) -> float:
        return (self.maximum - x) / (self.maximum - self.minimum)

    def _first_moment(self, low: float, high: float) -> float:
        return (high + low) * (high - low) / 2 / (self.maximum - self.minimum)


@register("normal")
class Normal(_Bounded):
    """A normal distribution, without the part below `minimum` (zero, unless given)."""

    mean: Time
    std: PositiveTime

    def _parameters(self) -> tuple[int, float, float]:
        return sampling.NORMAL, self.mean, self.std

    def _survival(self, x: float) -> float:
        return _normal_tail((x - self.mean) / self.std)

    def _first_moment(self, low: float, high: float) -> float:
        at_low, at_high = (math.exp(-0.5 * ((x - self.mean) / self.std) ** 2) for x in (low, high))
        between = self._survival(low) - self._survival(high)
        return self.mean * between + self.std * (at_low - at_high) / math.sqrt(2 * math.pi)


@register("lognormal")
class LogNormal(_Bounded):
    """A time whose natural logarithm is normal, with standard deviation `sigma`."""

    median: PositiveTime
    sigma: Annotated[Number, Field(gt=0, le=20)]

    def _parameters(self) -> tuple[int, float, float]:
        return sampling.LOGNORMAL, self.median, self.sigma

    def _z(self, x: float) -> float:
        return math.log(x / self.median) / self.sigma if x else -math.inf

    def _survival(self, x: float) -> float:
        return _normal_tail(self._z(x))

    def _first_moment(self, low: float, high: float) -> float:
        z_low, z_high = self._z(low) - self.sigma, self._z(high) - self.sigma
        if z_high < 0:  # of the two tails, subtract within the one that is small
            z_low, z_high = -z_high, -z_low
        return self.median * math.exp(self.sigma**2 / 2) * (_normal_tail(z_low) - _normal_tail(z_high))


@register("exponential")
class Exponential(_Bounded):
    """The memoryless distribution."""

    mean: PositiveTime

    def _parameters(self) -> tuple[int, float, float]:
        return sampling.WEIBULL, self.mean, 1

    def _survival(self, x: float) -> float:
        return math.exp(-x / self.mean)

    def _first_moment(self, low: float, high: float) -> float:
        above = 0 if math.isinf(high) else (high + self.mean) * self._survival(high)
        return (low + self.mean) * self._survival(low) - above


@register("gamma")
class Gamma(_Bounded):
    """The gamma distribution, with mean `shape` times `scale`."""

    _least_kept: ClassVar[float] = 1e-4  # bounds are met by drawing again

    shape: Positive
    scale: PositiveTime

    def _parameters(self) -> tuple[int, float, float]:
        return sampling.GAMMA, self.scale, self.shape

    def _survival(self, x: float) -> float:
        return _gamma_between(self.shape, x / self.scale, math.inf)

    def _first_moment(self, low: float, high: float) -> float:
        return self.shape * self.scale * _gamma_between(self.shape + 1, low / self.scale, high / self.scale)


@register("weibull")
class Weibull(_Bounded):
    """A time that exceeds x with probability exp(-(x / scale) ** shape)."""

    shape: Annotated[Number, Field(ge=0.01)]
    scale: PositiveTime

    def _parameters(self) -> tuple[int, float, float]:
        return sampling.WEIBULL, self.scale, self.shape

    def _hazard(self, x: float) -> float:
        return math.exp(min(self.shape * math.log(x / self.scale), 700)) if x else 0.0

    def _survival(self, x: float) -> float:
        return math.exp(-self._hazard(x))

    def _first_moment(self, low: float, high: float) -> float:
        order = 1 + 1 / self.shape
        return self.scale * math.gamma(order) * _gamma_between(order, self._hazard(low), self._hazard(high))


@register("pareto")
class Pareto(_Bounded):
    """A time that exceeds x with probability (minimum / x) ** alpha."""

    minimum: PositiveTime
    alpha: Positive

    def _parameters(self) -> tuple[int, float, float]:
        return sampling.PARETO, self.minimum, self.alpha

    def _survival(self, x: float) -> float:
        return math.pow(self.minimum / x, self.alpha)

    def _first_moment(self, low: float, high: float) -> float:
        span, power = math.log(high / low), 1 - self.alpha
        integral = span if power == 0 else math.expm1(power * span) / power
        return self.alpha * low * self._survival(low) * integral
