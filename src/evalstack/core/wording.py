"""Numbers, amounts and times as people read them."""

from datetime import UTC, datetime


def number(value: float | None, digits: int = 3) -> str:
    """A figure to a fixed number of decimals, or a dash where there is none."""
    return "-" if value is None else f"{value:.{digits}f}"


def signed(value: float | None) -> str:
    """A difference with its sign, such as `+0.020`."""
    return "" if value is None else f"{value:+.3f}"


def interval(bounds: tuple[float, float] | None, digits: int = 3) -> str:
    """An interval, such as `0.596 to 0.982`."""
    return f"{bounds[0]:.{digits}f} to {bounds[1]:.{digits}f}" if bounds else ""


def on_scale(value: float | None, scale: tuple[float, float] | None) -> str:
    """A value from 0 to 1 on its metric's own scale, such as `4.2 of 5`. Blank where the metric has none."""
    if value is None or scale is None or tuple(scale) == (0, 1):
        return ""
    return f"{scale[0] + value * (scale[1] - scale[0]):.3g} of {scale[1]:g}"


def dollars(amount: float) -> str:
    """An amount of money. One under ten cents keeps two significant digits."""
    if amount >= 0.1 or not amount:
        return f"${amount:,.2f}"
    return f"${amount:.2g}" if amount >= 0.0001 else "under $0.0001"


def count(n: float, noun: str) -> str:
    """A number with its noun, such as `1 case` or `1,200 cases`."""
    plural = "es" if noun.endswith("ch") else "s"
    return f"{n:,.0f} {noun}{'' if round(n) == 1 else plural}"


def duration(seconds: float) -> str:
    """A length of time in the largest unit that it holds at least twice."""
    for unit, size in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * size:
            return count(seconds / size, unit)
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"


def age(moment: datetime, at: datetime | None = None) -> str:
    """How long before now, or before `at`, a moment was."""
    return duration(max(0, ((at or datetime.now(UTC)) - moment).total_seconds()))


def moment(value: datetime) -> str:
    """A date and time in the local time zone, to the minute and with the zone's name."""
    return value.astimezone().strftime("%Y-%m-%d %H:%M %Z")
