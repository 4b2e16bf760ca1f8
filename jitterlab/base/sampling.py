"""Compiled, exact sampling. Every distribution reduces to a list of weighted components."""

import math

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.base.streams import fold, uniform

CONSTANT, UNIFORM, NORMAL, LOGNORMAL, WEIBULL, PARETO, GAMMA = range(7)

# A component draws between `minimum` and `maximum`, where its survival function falls by `kept`
# to `beyond`. `reached` is the summed weight of the components up to and including this one.
COMPONENT = np.dtype(
    [("family", "i8")]
    + [(name, "f8") for name in ("reached", "scale", "shape", "minimum", "maximum", "kept", "beyond")]
)
Components = NDArray[np.void]

# Coefficients of algorithm AS 241 (Wichura, 1988), highest power first.
# fmt: off
_CENTRE = (
    (2.5090809287301226727e3, 3.3430575583588128105e4, 6.7265770927008700853e4, 4.5921953931549871457e4,
     1.3731693765509461125e4, 1.9715909503065514427e3, 1.3314166789178437745e2, 3.3871328727963666080e0),
    (5.2264952788528545610e3, 2.8729085735721942674e4, 3.9307895800092710610e4, 2.1213794301586595867e4,
     5.3941960214247511077e3, 6.8718700749205790830e2, 4.2313330701600911252e1, 1.0),
)
_NEAR_TAIL = (
    (7.7454501427834140764e-4, 2.2723844989269184583e-2, 2.4178072517745061177e-1, 1.2704582524523683826e0,
     3.6478483247632046050e0, 5.7694972214606914055e0, 4.6303378461565452959e0, 1.4234371107496835773e0),
    (1.0507500716444168432e-9, 5.4759380849953449460e-4, 1.5198666563616457197e-2, 1.4810397642748007459e-1,
     6.8976733498510000455e-1, 1.6763848301838038494e0, 2.0531916266377588219e0, 1.0),
)
_FAR_TAIL = (
    (2.0103343992922881327e-7, 2.7115555687434875782e-5, 1.2426609473880784386e-3, 2.6532189526576123093e-2,
     2.9656057182850489123e-1, 1.7848265399172913358e0, 5.4637849111641143699e0, 6.6579046435011037772e0),
    (2.0442631033899397856e-15, 1.4215117583164458887e-7, 1.8463183175100546818e-5, 7.8686913114561325910e-4,
     1.4875361290850614853e-2, 1.3692988092273580531e-1, 5.9983220655588793769e-1, 1.0),
)
# fmt: on


@inlined
def _ratio(polynomials: tuple[tuple[float, ...], tuple[float, ...]], x: float) -> float:
    numerator = denominator = 0.0
    for power in range(8):
        numerator = numerator * x + polynomials[0][power]
        denominator = denominator * x + polynomials[1][power]
    return numerator / denominator


@kernel
def normal_exceeded(probability: float) -> float:
    """Return the value that a standard normal exceeds with this probability, to 16 digits."""
    offset = 0.5 - probability
    if abs(offset) <= 0.425:
        return offset * _ratio(_CENTRE, 0.180625 - offset * offset)
    depth = math.sqrt(-math.log(max(min(probability, 1.0 - probability), 1e-300)))
    value = _ratio(_NEAR_TAIL, depth - 1.6) if depth <= 5.0 else _ratio(_FAR_TAIL, depth - 5.0)
    return math.copysign(value, offset)


@kernel
def _gamma(part: np.record, key: int) -> float:
    """Marsaglia and Tsang (2000), repeated until the draw lies within the bounds."""
    boosted = part["shape"] < 1.0
    level = part["shape"] + boosted - 1.0 / 3.0
    while True:
        key = fold(key, 0)
        normal = normal_exceeded(uniform(fold(key, 1)))
        cube = (1.0 + normal / math.sqrt(9.0 * level)) ** 3
        if cube <= 0.0:
            continue
        if math.log(uniform(fold(key, 2))) >= 0.5 * normal**2 + level * (1.0 - cube + math.log(cube)):
            continue
        value: float = level * cube * part.scale
        if boosted:
            value *= uniform(fold(key, 3)) ** (1.0 / part["shape"])
        if part.minimum <= value <= part.maximum:
            return value


@kernel
def draw(components: Components, first: int, count: int, key: int) -> int:
    """Return the nanoseconds that `key` draws from the distribution in `components[first:first + count]`."""
    last = first + count - 1
    if count > 1:
        pick = uniform(fold(key, -2))
        while first < last:
            middle = (first + last) >> 1
            if components[middle].reached < pick:
                first = middle + 1
            else:
                last = middle
    part: np.record = components[first]
    survival = part.beyond + part.kept * uniform(key)
    if part.family == CONSTANT:
        value = part.minimum
    elif part.family == UNIFORM:
        value = part.maximum - survival * (part.maximum - part.minimum)
    elif part.family == NORMAL:
        value = part.scale + part["shape"] * normal_exceeded(survival)
    elif part.family == LOGNORMAL:
        value = part.scale * math.exp(part["shape"] * normal_exceeded(survival))
    elif part.family == WEIBULL:
        hazard = -math.log(survival)
        value = part.scale * (hazard if part["shape"] == 1.0 else hazard ** (1.0 / part["shape"]))
    elif part.family == PARETO:
        value = part.scale * math.exp(-math.log(survival) / part["shape"])
    else:
        value = _gamma(part, key)
    return int(min(max(value, part.minimum), part.maximum, MAX_TIME_NS) + 0.5)


@kernel
def draw_many(components: Components, key: int, owner: int, first_index: int, out: NDArray[np.int64]) -> None:
    """Fill `out` with an owner's consecutive draws from a stream."""
    owner_key = fold(key, owner)
    for position in range(len(out)):
        out[position] = draw(components, 0, len(components), fold(owner_key, first_index + position))
