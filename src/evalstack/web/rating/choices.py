"""How a scale's levels are offered to a rater: as buttons, keys or a number to type."""

from dataclasses import dataclass

from evalstack.tasks.judging.scales import Scale

_MOST_NUMBERS_AS_BUTTONS = 11


@dataclass(frozen=True)
class Choices:
    """The ways in which a rater can give a label."""

    buttons: list[tuple[str, str]]  # each level with its key, which is blank where it has none
    is_typed: bool


def choices_on(scale: Scale) -> Choices:
    """The choices on a scale. A key labels at once only where every level has one, or `10` would be stored as `1`."""
    if not scale.labels and scale.high - scale.low >= _MOST_NUMBERS_AS_BUTTONS:
        return Choices([], is_typed=True)
    keys = [str(place) for place in range(1, len(scale.labels) + 1)] or scale.levels
    if all(len(key) == 1 for key in keys):
        return Choices(list(zip(scale.levels, keys, strict=True)), is_typed=False)
    return Choices([(level, "") for level in scale.levels], is_typed=not scale.labels)
