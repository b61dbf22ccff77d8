"""Powers that make a skewed column roughly normal, without bending towards its outliers."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from robustarray._backend import Array, Backend, host
from robustarray.book.model import Transform

# Wider powers did worse on real books. The ends stop short of the logarithm's special case.
POWERS = np.linspace(0.02, 1.98, 50)
# A slight bend gains nothing, and would curve a tight linear relation between columns.
LEAST_BEND = 0.3


def bent(be: Backend, scores: Array, power: Array, low: Array, high: Array) -> Array:
    """Apply Yeo-Johnson's transform between two knots, and its tangents beyond them."""
    xp = be.xp
    inner = xp.minimum(xp.maximum(scores, low), high)
    sign, base = xp.sign(inner), 1 + xp.abs(inner)
    exponent = sign * (power - 1)
    slope = xp.exp(exponent * xp.log(base))
    return sign * (base * slope - 1) / (exponent + 1) + slope * (scores - inner)


def original_units(transform: Transform, values: Any) -> Any:
    """Undo a transform."""
    power, knots = transform.power, np.array(transform.knots)
    inner = np.clip(values, *bent(host(), knots, power, *knots))
    exponent = 1 + np.sign(inner) * (power - 1)
    base = (1 + exponent * np.abs(inner)) ** (1 / exponent)
    scores = np.sign(inner) * (base - 1) + (values - inner) / base ** (exponent - 1)
    return transform.centre + transform.scale * scores


def fit_transform(trusted: Any) -> Transform:
    """Choose the power under which a column's quantiles are most nearly a normal's."""
    levels = np.linspace(0.01, 0.99, 50)
    quantiles, centre = np.quantile(trusted, levels), float(np.median(trusted))
    deviations = np.abs(trusted - centre)
    scale = float(1.4826 * np.median(deviations) or deviations.mean() or 1.0)
    scores = (quantiles - centre) / scale
    knots = float(scores[0]), float(scores[-1])
    if knots[0] == knots[1]:
        return Transform(centre, scale, 1.0, knots)
    trials = bent(host(), scores, POWERS[:, None], *knots)
    power = float(POWERS[np.argmax(np.corrcoef(special.ndtri(levels), trials)[0, 1:])])
    is_clear = abs(power - 1) > max(LEAST_BEND, 4 / len(trusted) ** 0.5)
    return Transform(centre, scale, round(power, 2) if is_clear else 1.0, knots)
