"""What a screen did, in words, for the terminal and the pages alike."""

from evalstack.core.wording import count, number
from evalstack.reports.figures.screens import AuditedScreen
from evalstack.reports.report import Screened

_ROLES = {
    "settled": "The screen settled this case, and the judge was not asked.",
    "audited": "The screen was sure of this case, and it was drawn for the judge to check.",
    "judged": "The screen was sure of this case, but the judge's own verdict was stored already.",
    "unsure": "This case went to the judge: it was in the pilot or the review queue, or the screen was not sure of it.",
}


def summary(screen: Screened | None) -> str:
    """What a screen settled and spared, and how its audit went. Empty where it settled nothing."""
    if not (screen and screen.settled):
        return ""
    return (
        f"the screen settled {count(screen.settled, 'case')} and spared {count(screen.calls_spared, 'call')}; "
        f"the judge agreed with it on {screen.agreed:,} of {screen.audited:,} audited; "
        f"the interval includes its standard error of {number(screen.standard_error)}"
    )


def facts(screen: AuditedScreen) -> dict[str, str]:
    """An audited screen by headings."""
    sides = ("settles 1 above", screen["passes_above"]), ("settles 0 below", screen["fails_below"])
    signals = (
        signal["name"]
        + ("" if signal["value"] is None else f" = {signal['value']:.4g}")
        + f", weight {signal['weight']:+.4g}"
        + (f", version {signal['version']}" if signal["version"] else "")
        for signal in screen["signals"]
    )
    return {
        "this case": _ROLES[screen["role"]],
        "chance of a 1": "" if screen["chance"] is None else f"{screen['chance']:.1%}",
        "signals": "\n".join(signals),
        "intercept": f"{screen['intercept']:+.4g}",
        "cut-offs": ", ".join(f"{side} {chance:.1%}" for side, chance in sides if chance is not None),
        "fitted on": f"a pilot of {count(screen['pilot'], 'case')}",
        "screen version": screen["version"],
    }
