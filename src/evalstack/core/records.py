"""The base of what is stored as JSON, printed by `--json` and returned to Python."""

from typing import TypeAlias

from pydantic import BaseModel, ConfigDict

Interval: TypeAlias = tuple[float, float]


class JsonRecord(BaseModel):
    """A typed record that converts to and from JSON. Its validator is built on first use, to keep imports quick."""

    model_config = ConfigDict(defer_build=True, protected_namespaces=())
