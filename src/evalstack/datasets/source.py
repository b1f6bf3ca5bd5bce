"""The `dataset` section of a spec."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from evalstack.core.options import Options, Texts


class Source(Options):
    """Where the cases come from."""

    path: str | None = Field(None, min_length=1, description="A file or a glob, relative to the spec.")
    sheet: str | None = Field(None, description="In a workbook, the sheet that has the cases.")
    cases: list[dict[str, Any]] | None = Field(None, description="Cases written into the spec.")
    fields: dict[str, str] = Field({}, description="Our field names, each with your column: `{reference: gold}`.")
    cluster: str | None = Field(None, description="The column that groups cases which are not independent.")
    slices: Texts = Field([], description="Columns by whose values every figure is also given.")

    @model_validator(mode="before")
    @classmethod
    def _just_a_path(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str) else {"cases": given} if isinstance(given, list) else given

    @field_validator("slices")
    @classmethod
    def _each_once(cls, slices: list[str]) -> list[str]:
        return list(dict.fromkeys(slices))

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        origins = ("path", "cases")
        if sum(getattr(self, origin) is not None for origin in origins) != 1:
            raise ValueError(f"Give exactly one of {', '.join(f'`{origin}`' for origin in origins)}.")
        return self
