"""Rules for the number of components to keep. They run on the host, on one spectrum."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

RULES = ("variance", "average", "scree", "test")
DEFAULT_SHARE = 0.8
TEST_LEVEL = 0.05


def _by_test(values: Any, rows: int) -> int:
    """Keep components until Bartlett's test finds the rest equal."""
    width = len(values)
    rest = np.arange(width, 0, -1)
    sums, logs = (np.cumsum(terms[::-1])[::-1] for terms in (values, np.log(values)))
    statistic = (rows - (2 * width + 11) / 6) * (rest * np.log(sums / rest) - logs)
    equal = special.chdtrc((rest[:-1] - 1) * (rest[:-1] + 2) / 2, statistic[:-1]) > TEST_LEVEL
    return int(np.argmax([*equal, True]))


def count_by(rule: str | float, spectrum: Any, rows: int, width: int) -> int:
    """Apply a rule, or a share of the variance, to the eigenvalues of `width` columns."""
    values = spectrum[spectrum > 8 * np.finfo(spectrum.dtype).eps * spectrum[0]].astype(float)
    if len(values) < 2:
        return 1
    if rule == "average":
        count = int(np.count_nonzero(values > values.sum() / width))
    elif rule == "scree":
        # The elbow lies farthest below the chord, and is the first of the small ones.
        closed = np.append(values, 0.0) if len(values) < len(spectrum) else values
        count = int(np.argmax(np.linspace(closed[0], closed[-1], len(closed)) - closed))
    elif rule == "test":
        count = _by_test(values, rows)
    else:
        share = DEFAULT_SHARE if isinstance(rule, str) else rule
        count = 1 + int(np.count_nonzero(np.cumsum(values)[:-1] < share * values.sum()))
    return max(1, count)
