"""How much a statistic depends on each row, by differentiation and by refitting.

A statistic is a function ``statistic(x, weights)`` that returns an array, or a tuple or a
dictionary of arrays. The weights that it receives sum to one.
"""

from robustarray.sensitivity.checking import InfluenceCheck, check_influence
from robustarray.sensitivity.differentiation import (
    efficiency,
    gross_error_sensitivity,
    influence,
    standard_errors,
)
from robustarray.sensitivity.refitting import BreakdownCurve, breakdown_curve, sensitivity_curve

__all__ = [
    "BreakdownCurve",
    "InfluenceCheck",
    "breakdown_curve",
    "check_influence",
    "efficiency",
    "gross_error_sensitivity",
    "influence",
    "sensitivity_curve",
    "standard_errors",
]
