"""Rows from a program's own objects: a data frame, or any iterable of dictionaries."""

import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel

from evalstack.core import limits
from evalstack.core.errors import Problem, invalid
from evalstack.core.json_values.jsontext import opaque_type
from evalstack.datasets.rows import Row, refuse_repeated_names

if TYPE_CHECKING:
    from pandas import DataFrame, Series

DATA = "data"  # in messages, where a file would have its name


@dataclass(frozen=True, eq=False)
class GivenCases:
    """A copy of the program's cases, so that a generator is read once however often the rows are."""

    cases: list[dict[str, Any] | Problem]

    @classmethod
    def read(cls, data: object) -> Self:
        return cls([_case(item, f"{DATA}:{number}") for number, item in enumerate(_items(data), 1)])

    def rows(self) -> Iterator[Row | Problem]:
        for number, case in enumerate(self.cases, 1):
            yield case if isinstance(case, Problem) else Row(DATA, number, case)


def _items(data: Any) -> Iterable[object]:
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        return _frame_rows(data)
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns"):  # the tables of Polars, PyArrow and DuckDB
        import pyarrow

        table = pyarrow.table(data)
        refuse_repeated_names(table.column_names, DATA)
        rows: list[object] = table.to_pylist(maps_as_pydicts="lossy")
        return rows
    if isinstance(data, Mapping):
        fix = "Put one case in a list, or make a DataFrame of columns."
        raise invalid(DATA, "This is one dictionary, not a collection of cases.", fix)
    if not isinstance(data, Iterable):
        raise invalid(
            DATA, f"This is of the type {type(data).__name__}.", "Give a DataFrame, or a list of dictionaries."
        )
    return data


def _frame_rows(frame: "DataFrame") -> Iterator[dict[str, Any]]:
    """An index with a name is a column, as after `set_index("id")`."""
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    names = [str(name) for name in frame.columns]
    refuse_repeated_names(names, DATA)
    columns = (_cells(column) for _, column in frame.items())
    return (dict(zip(names, cells, strict=True)) for cells in zip(*columns, strict=True))


def _cells(column: "Series[Any]") -> Iterable[Any]:
    if column.dtype == "float64" and column.hasnans:
        present = column.dropna()
        if (present.mod(1).eq(0) & present.abs().lt(2**53)).all():
            return column.astype("Int64")  # pandas has made 7.0 of 7, for the sake of the blanks
    return column.to_numpy() if column.dtype == "float32" else column


def _case(item: object, where: str) -> dict[str, Any] | Problem:
    try:
        case = plain_value(item)
    except RecursionError:
        return Problem(where, limits.TOO_DEEP)
    if not isinstance(case, dict):
        return Problem(where, f"A case is a dictionary of named fields, and this is of the type {type(item).__name__}.")
    for name, value in case.items():
        if opaque := opaque_type(value):
            return Problem(
                where, f"`{name}` holds a value of the type {opaque}, which has no text.", "Give text, or a dictionary."
            )
    return case


def plain_value(value: Any, depth: int = 0) -> Any:
    """A value as a file would give it, with None for every kind of blank. Raises RecursionError past the limit."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    if isinstance(value, Decimal) and value.is_nan():
        return None
    if depth > limits.NESTING:
        raise RecursionError
    if isinstance(value, BaseModel):
        value = value.model_dump()
    elif is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    elif isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {str(key): plain_value(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_value(item, depth + 1) for item in value]
    return _from_arrays(value, depth)


def _from_arrays(value: Any, depth: int) -> Any:
    """A value of NumPy or pandas can exist only once the program has imported them."""
    if pandas := sys.modules.get("pandas"):
        if value is pandas.NA or value is pandas.NaT:
            return None
        if isinstance(value, pandas.Timestamp):
            return value.to_pydatetime(warn=False)
        if isinstance(value, pandas.Series):
            return plain_value(value.to_dict(), depth)
    if numpy := sys.modules.get("numpy"):
        if isinstance(value, numpy.ndarray):
            return plain_value(list(value) if value.ndim else value[()], depth)
        if isinstance(value, numpy.floating):
            return plain_value(float(str(value)))  # as a float32, 0.1 would be 0.10000000149
        if isinstance(value, numpy.datetime64):
            return value.astype("datetime64[us]").item()
        if isinstance(value, numpy.generic):
            return value.item()
    return value
