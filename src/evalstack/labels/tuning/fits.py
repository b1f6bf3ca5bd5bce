"""What is fitted to labels without asking the judge again: a threshold, and a blend with other metrics."""

from collections.abc import Mapping, Sequence

import numpy as np

from evalstack.core.results.scores import TOLERANCE
from evalstack.stats import agreement
from evalstack.stats.intervals import Floats
from evalstack.stats.logistic import Regression
from evalstack.tasks.judging.blend import Blend, log_odds

_MOST_THRESHOLDS = 200
_DIGITS = 4


def threshold(values: Floats, passes: Floats, above: float, up_to: float) -> float | None:
    """The `pass_at` with the highest kappa. `passes` is the share of each output's raters who pass it.

    It lies between two values that were seen, and within the bounds that leave each label on its side.
    """
    seen = np.unique(values)
    between = np.unique(((seen[1:] + seen[:-1]) / 2).round(_DIGITS))
    cuts = between[(between > above) & (between <= up_to)]
    cuts = cuts[:: max(1, len(cuts) // _MOST_THRESHOLDS)]
    passed, people = values >= cuts[:, None] - TOLERANCE, np.column_stack([1 - passes, passes])
    kappas = agreement.kappas(np.stack([~passed @ people, passed @ people], axis=-1), False)
    if not np.isfinite(kappas).any():
        return None
    best = cuts[kappas >= np.nanmax(kappas) - TOLERANCE]
    return float(best[len(best) // 2])


def blend(probabilities: Sequence[float], signals: Mapping[str, Sequence[float]], passes: Floats) -> Blend | None:
    """A logistic regression of people's labels on the local judge's log-odds and on other metrics' values."""
    varied = {name: values for name, values in signals.items() if np.ptp(values)}
    if not varied or not np.ptp(passes):
        return None
    fitted = Regression.fit(np.column_stack([list(map(log_odds, probabilities)), *varied.values()]), passes)
    own, *others = fitted.weights.round(_DIGITS).tolist()
    return Blend(intercept=round(fitted.intercept, _DIGITS), judge=own, metrics=dict(zip(varied, others, strict=True)))
