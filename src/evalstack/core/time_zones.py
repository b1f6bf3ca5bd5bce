"""The name of a time zone, as an option."""

from typing import Annotated
from zoneinfo import available_timezones

from pydantic import AfterValidator

from evalstack.core.errors import suggest


def _is_zone(name: str) -> str:
    if name not in available_timezones():
        raise ValueError(f"There is no time zone `{name}`. {suggest(name, available_timezones())}")
    return name


ZoneName = Annotated[str, AfterValidator(_is_zone)]
