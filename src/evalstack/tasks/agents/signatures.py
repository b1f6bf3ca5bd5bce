"""A function's signature as a tool's JSON Schema, and a model's arguments as the types that it names."""

import inspect
from collections.abc import Callable
from typing import Any, get_type_hints

from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from evalstack.core.errors import describe

STATE = "state"  # the parameter that is never offered to a model


class _WithoutTitles(GenerateJsonSchema):
    """They only repeat the names, and every request would pay for them."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class ToolSignature:
    """What a function takes from a model. Raises ValueError where that cannot be said in JSON Schema."""

    def __init__(self, function: Callable[..., Any]) -> None:
        parameters = inspect.signature(function).parameters
        if any(each.kind in (each.POSITIONAL_ONLY, each.VAR_POSITIONAL) for each in parameters.values()):
            raise ValueError(f"A model gives arguments by name, so `{function.__name__}` cannot take any by position.")
        offered = [each for each in parameters.values() if each.name != STATE and each.kind is not each.VAR_KEYWORD]
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        self.takes_state = STATE in parameters
        # A parameter may have a name that pydantic keeps for itself, so each field has it as an alias.
        self._names = {f"parameter_{number}": each.name for number, each in enumerate(offered)}
        try:
            hints = get_type_hints(function, include_extras=True)
            fields: Any = {
                field: (hints.get(each.name, Any), Field(_default(each), alias=each.name))
                for field, each in zip(self._names, offered, strict=True)
            }
            config = ConfigDict(extra="allow" if takes_any else "forbid")
            self._model = create_model("Arguments", __config__=config, **fields)
            self.schema = self._model.model_json_schema(schema_generator=_WithoutTitles)
        except (NameError, PydanticUserError) as error:
            what = f"The parameters of `{function.__name__}` have no JSON Schema. {describe(error).split('. ')[0]}."
            raise ValueError(f"{what} Use types such as str, int, list[str], Literal or a dataclass.") from None
        del self.schema["title"]

    def typed(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """A date for a `date`, a member for an enum, and so on. Raises ValueError for a value that is none."""
        try:
            read = self._model.model_validate(arguments)
        except ValidationError as error:
            problem = error.errors()[0]
            raise ValueError(
                f"The argument {'/'.join(map(str, problem['loc']))} is refused: {problem['msg']}."
            ) from None
        given = {name: getattr(read, field) for field, name in self._names.items() if name in arguments}
        return (read.model_extra or {}) | given


def _default(parameter: inspect.Parameter) -> Any:
    return ... if parameter.default is parameter.empty else parameter.default
