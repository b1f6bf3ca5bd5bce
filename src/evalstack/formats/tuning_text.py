"""A tuning in words, for the terminal and the pages alike."""

from collections.abc import Iterator, Sequence

from evalstack.core.wording import count, dollars, interval, number, signed
from evalstack.labels.tuning.records import Candidate, TuningForecast

HEADERS = ("Judge", ">Kappa", ">Difference", "95% interval", ">Accuracy", ">Cost of 1,000", ">Errors", "Verdict")


def row(candidate: Candidate) -> tuple[str, ...]:
    """A candidate's cells under `HEADERS`."""
    return (
        candidate.name,
        number(candidate.kappa),
        "" if candidate.verdict == "present" else signed(candidate.difference),
        interval(candidate.ci),
        number(candidate.accuracy),
        "unknown" if candidate.usd_per_1000 is None else dollars(candidate.usd_per_1000),
        f"{candidate.errors:,}" if candidate.errors else "",
        candidate.verdict,
    )


def caveats(candidates: Sequence[Candidate]) -> Iterator[str]:
    """What keeps a candidate from being recommended, and what would mend that."""
    present, *others = candidates
    for each in others:
        if each.verdict == "unclear":
            more = f"About {count(each.labels_needed, 'more label')}" if each.labels_needed else "Only more labels"
            yield f"{each.name}: unclear. {more} would tell."
        if not each.is_complete:
            yield (
                f"{each.name} gave no verdict on {count(each.errors, 'output')}. They count as wrong, and over "
                "`max_error_rate` it is not recommended. Run this again to retry them."
            )
        if each.verdict == "as good" and None in (each.usd_per_1000, present.usd_per_1000) and each.usd_per_1000 != 0:
            yield f"{each.name} is as good. To know whether it is cheaper, give each model a `price`."


def recommendation(candidates: Sequence[Candidate], name: str) -> str:
    """The recommended judge and the reason, in one sentence."""
    present, best = candidates[0], next(each for each in candidates if each.name == name)
    if best is present:
        return "Keep the present judge: no candidate is shown to be better, or as good for less."
    cost = ""
    if present.usd_per_1000 and best.usd_per_1000 is not None:
        cost = f", at {best.usd_per_1000 / present.usd_per_1000:.0%} of the cost"
    return f"Recommended: {best.name}. It is {best.verdict}{cost}."


def forecast(expected: TuningForecast) -> Iterator[str]:
    """The calls and the cost, and whether the budget covers them."""
    cost = "" if expected.cost_usd is None else f", for about {dollars(expected.cost_usd)}"
    yield f"It would take {'at most' if expected.is_upper_bound else 'about'} {count(expected.calls, 'call')}{cost}."
    if expected.unpriced:
        yield f"The price of {', '.join(expected.unpriced)} is not known."
    spent = {"usd": expected.cost_usd or 0, "calls": expected.calls}
    if any(spent[name] > limit for name, limit in expected.budget.items()):
        yield "That is over the budget, which would stop it."
