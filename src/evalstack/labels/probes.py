"""A judge's biases (after Zheng et al., arXiv:2306.05685)."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from evalstack.core.cases import as_text
from evalstack.registry.records import StoredScore
from evalstack.stats import agreement, paired


@dataclass(frozen=True)
class Probed:
    """One output, judged three times as it is and once padded."""

    trials: list[StoredScore]
    padded: StoredScore
    length: int
    label: float | None


def padded(answer: Any) -> str:
    """The answer said twice, which makes it longer and no better."""
    return f"{as_text(answer)}\n\nTo say that once more: {as_text(answer)}"


def probes(probed: Sequence[Probed], is_pairwise: bool) -> dict[str, Any]:
    """How steady a judge is, and whether it favours length or, in a comparison, a position."""
    whole = [each for each in probed if all(score.status == "scored" for score in (*each.trials, each.padded))]
    if not whole:
        return {}
    ratings = [[score.scored_value for score in each.trials] for each in whole]
    shift = paired.of_means(
        np.array([each.padded.scored_value - fmean(values) for each, values in zip(whole, ratings, strict=True)])
    )
    gaps = np.array(
        [(each.length, each.trials[0].scored_value - each.label) for each in whole if each.label is not None]
    ).reshape(-1, 2)
    found = {
        "n": len(whole),
        "self_consistency": {
            "unanimous": fmean(len(set(values)) == 1 for values in ratings),
            "alpha": agreement.krippendorff_alpha(ratings),
        },
        "verbosity": {
            "difference": shift.value,
            "ci": shift.interval,
            "p_value": shift.p_value,
            "length_against_error": agreement.spearman(gaps[:, 0], gaps[:, 1]),
        },
    }
    return found | ({"position": _position([each.trials[0].details or {} for each in whole])} if is_pairwise else {})


def _position(verdicts: list[dict[str, str]]) -> dict[str, Any]:
    orders = [(verdict["a_first"], verdict["b_first"]) for verdict in verdicts]
    leanings = np.array([float(order == ("a", "b")) - (order == ("b", "a")) for order in orders])
    return {
        "consistency": fmean(first == second for first, second in orders),
        "first_won_twice": int((leanings > 0).sum()),
        "second_won_twice": int((leanings < 0).sum()),
        "p_value": paired.of_means(leanings).p_value,
    }
