"""A metric is one declaration. Its options, version, signature and reference page all derive from it."""

from __future__ import annotations

import importlib.metadata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, TypeAlias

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

from evalstack.core import templates
from evalstack.core.cases import OUTPUT_SIDE, Fields, as_text, excerpt
from evalstack.core.cells import structure
from evalstack.core.errors import CaseError, Halt, Skip, describe
from evalstack.core.options import Options
from evalstack.core.scores import Score
from evalstack.core.settings_secrets import stored_settings
from evalstack.core.templates import Prompt
from evalstack.core.versions import Lineage, Version
from evalstack.models.model import Model
from evalstack.tasks.text.extraction import check_extract

if TYPE_CHECKING:
    from evalstack.models.gateway import Session
    from evalstack.tasks.watching.watched_code import WatchedCode

Layer: TypeAlias = Literal["objective", "judge", "rag", "agent", "composite"]
Need: TypeAlias = str | tuple[str, ...]  # a field, or several of which one will do
Totals: TypeAlias = Mapping[str, Any]  # sums of scores' counts: numbers, or arrays with a sum for each bootstrap draw

ROUTING = frozenset({"id", "when", "sample", "pass_at", "fields"})  # which cases, and how shown: in no version
_RENDERED = object()


def _condition(text: str) -> str:
    templates.condition_names(text)
    return text


Name = Annotated[str, StringConstraints(pattern=r"^\w([\w .^/-]*\w)?$", max_length=100)]


@dataclass(frozen=True)
class Estimate:
    """Requests that one case is expected to need."""

    model: Model
    calls: float
    input_characters: float
    output_tokens: float


class Metric(Options):
    """Declare `name`, `layer`, `needs` and options, and write `score`."""

    name: ClassVar[str]
    layer: ClassVar[Layer] = "objective"
    needs: ClassVar[tuple[Need, ...]] = ("output", "reference")
    revision: ClassVar[int] = 1  # of the implementation: it changes when the same case would get another score
    libraries: ClassVar[tuple[str, ...]] = ()  # those whose releases can change a score
    main_option: ClassVar[str | None] = None  # the one that `name: value` sets
    floor: ClassVar[float] = 0
    routing: ClassVar[frozenset[str]] = ROUTING
    never_templated: ClassVar[tuple[str, ...]] = ()  # options that are needed before any case is
    is_corpus: ClassVar[bool] = False  # its headline is the `value` of `figures`, not the mean of its cases
    batch_size: ClassVar[int] = 500  # cases between two saves

    id: Name | None = Field(None, description="Its name in reports, gates and conditions. By default, the metric's.")
    when: Annotated[str, AfterValidator(_condition)] | None = Field(
        None, description="Score only the cases for which this holds: an expression over columns and other metrics."
    )
    sample: float | None = Field(None, gt=0, le=1, description="Score only this share of cases, chosen by their ids.")
    pass_at: float | None = Field(None, description="A case passes from this value up; the headline is the pass rate.")
    fields: dict[str, str] = Field({}, description="Read a field from another column: `{reference: gold}`.")
    extract: Annotated[str, AfterValidator(check_extract)] | None = Field(
        None, description="Score only a part of the output: a regex, a JSON path such as `$.answer`, or `json`."
    )

    # What a metric writes.

    def score(self, case: Fields) -> Score | float:
        """Raise Skip where the metric has no meaning for the case."""
        raise NotImplementedError

    def score_all(self, cases: Sequence[Fields]) -> list[Score]:
        """Write this instead of `score` where a batch is faster than its cases."""
        scores = []
        for case in cases:
            try:
                score = self.score(case)
                scores.append(score if isinstance(score, Score) else Score(float(score)))
            except Exception as error:
                scores.append(outcome_of(error))
        return scores

    async def assess(self, case: Fields, session: Session) -> Score:
        """Takes the place of `score` for a metric that has `remote_models`."""
        raise NotImplementedError

    @classmethod
    def for_options(cls, options: Mapping[str, Any]) -> type[Metric]:
        """The class that serves these options."""
        return cls

    def remote_models(self) -> list[Model]:
        return []

    def estimate(self, case: Fields) -> list[Estimate]:
        return []

    def model_version(self) -> Version | None:
        return None

    def watched_code(self) -> WatchedCode | None:
        """The user's code that it runs. A score is then reused only while all that the code read is unchanged."""
        return None

    @property
    def has_named_version(self) -> bool:
        """Whether the user vouches, with `version`, for the services and programs that their code calls."""
        return False

    @property
    def is_reusable(self) -> bool:
        """False where nothing can show that it would give a stored score again."""
        return True

    def required(self) -> tuple[Need, ...]:
        return self.needs

    def optional(self) -> tuple[str, ...]:
        """Fields that are read where the data has them."""
        return ()

    def compared(self) -> dict[str, str]:
        """Fields that each stand for a target's output, or else for a column."""
        return {}

    def outcomes(self) -> list[str]:
        """The columns that it reads as the system's answer or result."""
        return [*self.compared().values(), *(column for name, column in self.fields.items() if name in OUTPUT_SIDE)]

    def scale_range(self) -> tuple[float, float] | None:
        """The metric's own scale, where its values are that scale mapped to 0..1."""
        return None

    @classmethod
    def figured(cls, names: Sequence[str]) -> list[str]:
        """The counts that `figures` is given."""
        return [name for name in names if not name.startswith("#")]

    @classmethod
    def figures(cls, totals: Totals) -> dict[str, Any]:
        """Figures of the whole data set. By default, the mean of each count."""
        return {name: total / totals["rows"] for name, total in totals.items() if name != "rows"}

    @classmethod
    def tables(cls, totals: Totals) -> dict[str, Any]:
        """Details that get no interval. A count that only they use has a name that starts with `#`."""
        return {}

    # What derives from it.

    @property
    def label(self) -> str:
        return self.id or self.name

    @property
    def is_light(self) -> bool:
        """Whether it is plain computation, which costs nothing and can be done anywhere."""
        return self.model_version() is None

    @property
    def width(self) -> int:
        """How many cases it waits for at once."""
        return sum(model.concurrency for model in self.remote_models())

    def options(self) -> dict[str, Any]:
        """The options that decide a score. One that is off is left out, so that adding an option voids no cache."""
        return {
            name: _content(value)
            for name, value, default in self._deciding()
            if not isinstance(value, Model | Prompt) and not (value == default and value in (None, False, [], {}))
        }

    def signature(self) -> str:
        changed = {name for name, value, default in self._deciding() if value != default}
        shown = stored_settings(self.options())  # before the excerpt, which would cut a secret in two
        options = [f"{name}={excerpt(as_text(value), 40)}" for name, value in shown.items() if name in changed]
        return f"{self.name}({', '.join(options)})" if options else self.name

    def prompts(self) -> dict[str, Prompt]:
        return {name: value for name, value, _ in self._deciding() if isinstance(value, Prompt)}

    @cached_property
    def lineage(self) -> Lineage:
        model = self.model_version()
        content = self._identity() | {"options": self.options()} | ({"model": model.hash} if model else {})
        return Lineage(Version("metric", content), model=model)

    @cached_property
    def templated(self) -> dict[str, Any]:
        """The options that differ from case to case."""
        return {name: value for name, value, _ in self._deciding() if self._is_template(name, value)}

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
        return option not in ("model", "extract", *cls.never_templated) and templates.is_template(value)

    def _identity(self) -> dict[str, Any]:
        libraries = {"libraries": {name: release_of(name) for name in self.libraries}} if self.libraries else {}
        return {"metric": self.name, "revision": self.revision} | libraries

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


def outcome_of(error: BaseException) -> Score:
    if isinstance(error, Halt):
        raise error
    return Score.skipped(str(error)) if isinstance(error, Skip) else Score.error(describe(error))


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


@cache
def release_of(library: str) -> str:
    return importlib.metadata.version(library)
