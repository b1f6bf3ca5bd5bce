"""The options that every metric has, and how any option is checked, filled in for a case and hashed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
)

from evalstack.core.cases import as_text, excerpt
from evalstack.core.errors import CaseError
from evalstack.core.json_values.cells import structure
from evalstack.core.options import Options, Texts
from evalstack.core.secrecy.settings_secrets import stored_settings
from evalstack.core.templating import templates
from evalstack.core.templating.templates import Prompt
from evalstack.models.model import Model
from evalstack.tasks.text.extraction import check_extract

# These choose the cases and say how scores are shown, and so are in no version.
ROUTING = frozenset({"id", "when", "sample", "screen", "pass_at", "lower_is_better", "fields"})
_RENDERED = object()


def _condition(text: str) -> str:
    templates.condition_names(text)
    return text


Name = Annotated[str, StringConstraints(pattern=r"^\w([\w .^/-]*\w)?$", max_length=100)]


class MetricOptions(Options):
    """The part of a metric that a spec sets. Nothing here needs to be overridden."""

    name: ClassVar[str]
    routing: ClassVar[frozenset[str]] = ROUTING
    never_templated: ClassVar[tuple[str, ...]] = ()  # options that are needed before any case is

    id: Name | None = Field(None, description="Its name in reports, gates and conditions. By default, the metric's.")
    when: Annotated[str, AfterValidator(_condition)] | None = Field(
        None, description="Score only the cases for which this holds: an expression over columns and other metrics."
    )
    sample: float | None = Field(None, gt=0, le=1, description="Score only this share of cases, chosen by their ids.")
    screen: Texts = Field(
        [],
        description="Cheaper metrics, or columns of numbers, that settle the clear cases so that it scores the rest.",
    )
    pass_at: float | None = Field(None, description="A case passes from this value up; the headline is the pass rate.")
    lower_is_better: bool | None = Field(
        None, description="It measures what must not happen. By default, that is so where its gates only cap it."
    )
    fields: dict[str, str] = Field({}, description="Read a field from another column: `{reference: gold}`.")
    extract: Annotated[str, AfterValidator(check_extract)] | None = Field(
        None, description="Score only a part of the output: a regex, a JSON path such as `$.answer`, or `json`."
    )

    @property
    def label(self) -> str:
        """What reports, gates and conditions call it."""
        return self.id or self.name

    def options(self) -> dict[str, Any]:
        """The options that decide a score. One that is off is left out, so that adding an option voids no cache."""
        return {
            name: _content(value)
            for name, value, default in self._deciding()
            if not isinstance(value, Model | Prompt) and not (value == default and value in (None, False, [], {}))
        }

    def signature(self) -> str:
        """Its name with the options that differ from their defaults, as it is shown beside a score."""
        changed = {name for name, value, default in self._deciding() if value != default}
        shown = stored_settings(self.options())  # before the excerpt, which would cut a secret in two
        options = [f"{name}={excerpt(as_text(value), 40)}" for name, value in shown.items() if name in changed]
        return f"{self.name}({', '.join(options)})" if options else self.name

    def prompts(self) -> dict[str, Prompt]:
        """Its options that are prompts, by name."""
        return {name: value for name, value, _ in self._deciding() if isinstance(value, Prompt)}

    @cached_property
    def templated(self) -> dict[str, Any]:
        """The options that differ from case to case."""
        return {name: value for name, value, _ in self._deciding() if self._is_template(name, value)}

    def changed(self, **options: Any) -> Self:
        """A copy with other options, which are not checked. Unlike `model_copy`, it works out its version anew."""
        copy = self.model_copy(update=options)
        for cached in vars(copy).keys() - type(self).model_fields.keys():
            del vars(copy)[cached]
        return copy

    def for_case(self, case: Mapping[str, Any]) -> Self:
        """This metric as it scores one case. Raises CaseError where an option's template fails on it."""
        return self.with_options(self.rendered(case)) if self.templated else self

    def rendered(self, case: Mapping[str, Any]) -> dict[str, Any]:
        """Its templated options, filled in for one case."""
        switches = {name for name, field in type(self).model_fields.items() if field.annotation is bool}
        return {
            name: (templates.render_switch if name in switches else templates.render)(value, case)
            for name, value in self.templated.items()
        }

    def with_options(self, rendered: Mapping[str, Any]) -> Self:
        """This metric with its templated options filled in for one case."""
        given = {field.alias or name: getattr(self, name) for name, field in type(self).model_fields.items()}
        try:
            return self.model_validate(given | dict(rendered), context=_RENDERED)
        except ValidationError as error:
            problem = error.errors()[0]
            option = f" `{problem['loc'][0]}`" if problem["loc"] else ""
            message = problem["msg"].removeprefix("Value error, ")
            raise CaseError(f"This case gives the option{option} a value that it cannot take. {message}") from None

    @field_validator("*", mode="wrap")
    @classmethod
    def _keep_templates(cls, value: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        name = info.field_name or ""
        if info.context is _RENDERED:
            return _from_cell(value, validate)
        is_literal = name in cls.routing or cls.model_fields[name].annotation is Prompt
        if is_literal or not cls._is_template(name, value) or (isinstance(value, list) and _refuses_lists(validate)):
            return validate(value)
        templates.names_in(value)
        return value

    @classmethod
    def _is_template(cls, option: str, value: Any) -> bool:
        return option not in ("model", "extract", *cls.never_templated) and templates.holds_a_template(value)

    def _deciding(self) -> Iterator[tuple[str, Any, Any]]:
        for name, field in type(self).model_fields.items():
            if name not in self.routing:
                yield field.alias or name, getattr(self, name), field.default


def _refuses_lists(validate: ValidatorFunctionWrapHandler) -> bool:
    """For being lists, and not for being empty."""
    try:
        validate([])
    except ValidationError as error:
        return all(problem["type"] not in ("value_error", "too_short") for problem in error.errors())
    return False


def _from_cell(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """A sheet holds a list as text. Where text is valid too, only a list of texts counts: `[1]` may be a citation."""
    if (parsed := structure(value)) is value or _refuses_lists(validate):
        return validate(value)
    if not (isinstance(parsed, list) and all(isinstance(item, str) for item in parsed)):
        with suppress(ValidationError):
            return validate(value)
    return validate(parsed)


def _content(value: Any) -> Any:
    if isinstance(value, Model):
        return value.version.hash
    if hasattr(value, "content"):
        return value.content()
    if isinstance(value, BaseModel):
        return {name: _content(item) for name, item in value if item is not None}
    if isinstance(value, dict):
        return {str(name): _content(item) for name, item in value.items()}
    return [_content(item) for item in value] if isinstance(value, list | tuple) else value
