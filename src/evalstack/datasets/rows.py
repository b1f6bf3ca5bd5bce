"""What every reader yields."""

from typing import Any, NamedTuple


class Row(NamedTuple):
    file: str
    line: int
    values: dict[str, Any]
    is_text: bool = False  # every value is a cell's text, whatever it spells

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}"
