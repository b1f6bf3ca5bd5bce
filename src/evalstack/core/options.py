"""The base of everything that is declared in YAML, and the options that name a workspace's things."""

from pathlib import Path
from typing import Annotated, Any, Protocol

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    SecretStr,
    ValidationInfo,
)

from evalstack.core.cases import as_text
from evalstack.core.secrecy import secrets
from evalstack.core.secrecy.settings_secrets import header_secrecy, remember_variables_in
from evalstack.core.templating.templates import Prompt


class Options(BaseModel):
    """The base of all that is declared in YAML. A field is an option, and its description documents it."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,  # a run pays only for the metrics that it uses
        serialize_by_alias=True,
        hide_input_in_errors=True,
    )


class Names(Protocol):
    """What a spec's names refer to. It is the context of every validation, and raises ValueError."""

    def model(self, name: str | None) -> Any:
        """The settings of a model; without a name, of the spec's `judge_model`."""

    def prompt_text(self, name: str) -> str: ...

    def path(self, relative: str) -> Path: ...

    @property
    def root(self) -> Path: ...


def names(info: ValidationInfo) -> Names:
    """What a validator uses to look up the spec's models, prompts and paths."""
    context: Names = info.context  # type: ignore[assignment]
    return context


def is_name(value: Any) -> bool:
    """Whether a value is the name of a prompt, as opposed to a prompt's own text."""
    return isinstance(value, str) and len(value.split()) == 1 and "{" not in value


def _prompt(value: Any, info: ValidationInfo) -> Prompt:
    if isinstance(value, Prompt):
        return value
    load = names(info).prompt_text
    if isinstance(value, str):
        return Prompt.parse(load(value.strip()) if is_name(value) else value, load)
    if isinstance(value, list) and all(isinstance(item, dict) and set(item) == {"role", "content"} for item in value):
        return Prompt.parse([(as_text(item["role"]), as_text(item["content"])) for item in value], load)
    raise ValueError("A prompt is text, the name of a file in registry/prompts, or a list of `role` and `content`.")


def _remembered(secret: SecretStr) -> SecretStr:
    secrets.remember(secret.get_secret_value(), "api_key")
    return secret


def _remembered_headers(headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
    for name, given in headers.items():
        value = given.get_secret_value()
        remember_variables_in(value)
        secrets.remember(value, name, header_secrecy(name, value))
    return headers


def _url(url: str) -> str:
    if not url.startswith(("http://", "https://")):
        raise ValueError("An address starts with http:// or https://.")
    secrets.remember_url(url)
    remember_variables_in(url)
    return url


def _texts(value: Any) -> Any:
    items = value if isinstance(value, list | tuple) else [value]
    return [item if isinstance(item, dict | list) else as_text(item) for item in items]


PromptOption = Annotated[
    Prompt,
    PlainValidator(_prompt, json_schema_input_type=str | list[dict[str, str]]),
    PlainSerializer(Prompt.content),
]
Secret = Annotated[SecretStr, BeforeValidator(as_text), AfterValidator(_remembered)]

Headers = Annotated[dict[str, Annotated[SecretStr, BeforeValidator(as_text)]], AfterValidator(_remembered_headers)]
Url = Annotated[str, AfterValidator(_url)]
Share = Annotated[float, Field(ge=0, le=1)]
Texts = Annotated[list[str], BeforeValidator(_texts, json_schema_input_type=str | list[str])]
