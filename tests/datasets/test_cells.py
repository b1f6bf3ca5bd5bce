"""Cells as people write them: numbers with separators and units, rows of totals, and a workbook's formats."""

import csv
import re
from contextlib import closing
from datetime import date, datetime, time, timedelta
from types import SimpleNamespace
from zipfile import ZipFile

import pytest
from openpyxl import Workbook

from evalstack.core.errors import CaseError, InvalidInput
from evalstack.core.overlay import with_output
from evalstack.core.templating import templates
from evalstack.datasets.readers.shown_cells import cell_text
from evalstack.specs.loader import load
from evalstack.tasks.metrics.checks import Latency

METRICS = {"latency_ms": {"latency": 2000}, "cost_usd": {"cost": 1}, "tokens": {"tokens": 100}}


def sheet(ws, table, separator=",", **options):
    with (ws.folder / "cases.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(table)
    return {"path": "cases.csv", **options}


def column(ws, name, cells, separator=",", **options):
    return sheet(
        ws, [("id", "output", name), *((f"c{n}", "ok", cell) for n, cell in enumerate(cells))], separator, **options
    )


def workbook(ws, name, cells):
    book = Workbook()
    book.active.append(["output", name])
    for line, (value, form) in enumerate(cells, 2):
        book.active.append(["ok", value])
        book.active.cell(line, 2).number_format = form
    book.save(ws.folder / "cases.xlsx")
    return "cases.xlsx"


def loaded(ws, dataset, metric):
    stack = load(ws.spec(dataset, objective=[metric]))
    with closing(stack.dataset):
        return stack.metrics[0], [case.fields for case in stack.dataset]


def amounts(ws, dataset, field):
    return [case[field] and float(case[field]) for case in loaded(ws, dataset, METRICS[field])[1]]


def chosen(ws, dataset, when):
    wired, cases = loaded(ws, dataset, {"length": {"min": 1, "when": when}})
    return [templates.holds(when, {name: case[of.name] for name, of in wired.condition.items()}) for case in cases]


@pytest.mark.parametrize(
    ("field", "cells", "expected"),
    [
        ("latency_ms", ["12,400", "800"], [12400, 800]),
        ("latency_ms", ["12.400", "800"], [12400, 800]),
        ("latency_ms", ["1200,5", "12.437"], [1200.5, 12437]),
        ("latency_ms", ["12,437", "80.5"], [12437, 80.5]),
        ("latency_ms", ["3 400", "3\u202f400,5", "3'400", "1,23,456", "１２００"], [3400, 3400.5, 3400, 123456, 1200]),
        ("latency_ms", ["250 ms", "1.5s", "2 min", "1.2E+03"], [250, 1500, 120000, 1200]),
        ("latency_ms", ["812.345", "95.120"], [812.345, 95.12]),
        ("latency_ms", ["12.437", "0.5", "800"], [12.437, 0.5, 800]),
        ("latency_ms", ["N/A", "-", "5"], [None, None, 5]),
        ("cost_usd", ["$0.002", "1.250", "3¢", "USD 1,200.50"], [0.002, 1.25, 0.03, 1200.5]),
        ("cost_usd", ["0,002", "1,250"], [0.002, 1.25]),
        ("tokens", ["1,234", "12 tokens"], [1234, 12]),
        ("tokens", ["1.234"], [1234]),
    ],
)
def test_a_column_of_numbers_is_read_as_it_was_meant(ws, field, cells, expected):
    assert amounts(ws, column(ws, field, cells), field) == expected


@pytest.mark.parametrize(
    ("field", "cells", "message"),
    [
        ("latency_ms", ["800", "12.437"], "cases.csv:3: `latency_ms` is `12.437`, which could mean 12.437 or 12437."),
        ("latency_ms", ["12.400", "3.100"], "cases.csv:2: `latency_ms` is `12.400`, which could mean 12.4 or 12400."),
        ("latency_ms", ["1.5", "1,5", "1,500"], "could mean 1500 or 1.5."),
        ("latency_ms", ["5", "timeout"], "cases.csv:3: `latency_ms` is `timeout`, which is not a time"),
        ("latency_ms", [">5000"], "not a time"),
        ("latency_ms", ["-1"], "not a time"),
        ("cost_usd", ["0,50 €"], "not an amount in dollars"),
        ("cost_usd", ["1,250"], "could mean 1250 or 1.25."),
    ],
)
def test_a_number_that_is_in_doubt_is_refused(ws, field, cells, message):
    assert message in ws.refusal(column(ws, field, cells), objective=[METRICS[field]])


def test_the_spec_can_name_the_decimal_mark(ws):
    cells = ["812.345", "12.437"]
    assert "could mean" in ws.refusal(column(ws, "latency_ms", cells, ";"), objective=[METRICS["latency_ms"]])
    assert amounts(ws, column(ws, "latency_ms", cells, ";", decimal=","), "latency_ms") == [812345, 12437]
    assert amounts(ws, column(ws, "latency_ms", cells, ";", decimal="."), "latency_ms") == [812.345, 12.437]


def test_numbers_in_json_texts_and_under_other_names_are_read_too(ws):
    rows = [{"output": "ok", "meta": {"took": took}} for took in ("1,200.5", 12.437, "2 s")]
    assert amounts(ws, {"rows": rows, "fields": {"latency_ms": "meta.took"}}, "latency_ms") == [1200.5, 12.437, 2000]


def test_a_column_that_no_metric_reads_as_numbers_is_left_alone(ws):
    _, cases = loaded(ws, column(ws, "tokens", ["New York", "1,200"]), "json_schema")
    assert [case["tokens"] for case in cases] == ["New York", "1,200"]


@pytest.mark.parametrize("given", ["slow", -1, True])
def test_a_targets_time_that_is_no_number_is_an_error(given):
    with pytest.raises(CaseError, match="not a number"):
        Latency(max_ms=5).score({"latency_ms": given})


def test_an_outcome_may_have_a_decimal_comma_or_be_a_percentage(ws):
    _, cases = loaded(ws, column(ws, "done", ["0,5", "80%", "yes"]), {"task_completion": {"field": "done"}})
    assert [case["done"] for case in cases] == ["0.5", "0.8", "yes"]


@pytest.mark.parametrize(
    ("cells", "when"),
    [
        (["$1,200.00", "$80.00"], "price > 100"),
        (["1.200,50", "-5"], "price * 2 > 100"),
        (["85%", "5%"], "price > 0.8"),
        (["1 200", "other"], "price == 1200"),
        (["1,200", "1.200"], "price == '1,200'"),
    ],
)
def test_a_condition_reads_numbers_and_the_case_keeps_its_text(ws, cells, when):
    dataset = column(ws, "price", cells)
    assert chosen(ws, dataset, when) == [True, False]
    assert [case["price"] for case in loaded(ws, dataset, {"length": {"min": 1, "when": when}})[1]] == cells


@pytest.mark.parametrize(
    ("cells", "message"),
    [(["1,200", "80"], "could mean"), (["2 s", "300 ms"], "in one unit"), (["85%"], "Compare it with a share")],
)
def test_a_conditions_column_that_is_in_doubt_is_refused(ws, cells, message):
    with pytest.raises(InvalidInput, match=message):
        chosen(ws, column(ws, "size", cells), "size > 80")


HEADER = ("id", "output", "latency_ms")
CASES = [("a", "Rome", "100"), ("b", "Oslo", "200"), ("c", "Bern", "300")]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([*CASES, ("Total", "", "600")], "cases.csv:5: This looks like a row of totals, not a case: Total, 600."),
        ([*CASES, ("", "Average:", "200")], "row of totals"),
        ([*CASES[:1], ("Summe", "-", "100"), *CASES[1:]], "cases.csv:3: This looks like a row of totals"),
        ([*CASES, ("", "", "600")], "row of totals"),
        ([("a", "1", "100"), ("b", "2", "200"), ("c", "2", "300"), ("Average", "1.67", "200")], "row of totals"),
        ([*CASES, ("Total", "", "")], "row of totals"),
        ([("a", "1", "100"), ("b", "2", "200"), ("Total", "", "")], "cases.csv:4: This looks like a row of totals"),
        ([("", "", "ms"), *CASES], "cases.csv:2: This looks like a row of units"),
        ([("-", "(text)", "[ms]"), *CASES], "row of units"),
    ],
)
def test_a_row_of_totals_or_units_is_refused(ws, rows, message):
    assert message in ws.refusal(sheet(ws, [HEADER, *rows]), objective=["json_schema"])


@pytest.mark.parametrize(
    "row",
    [
        ("total", "Paris", "600"),
        ("d", "Total", "600"),
        ("d", "", "600"),
        ("d", "ms", ""),
        ("q4", "", "600"),
        ("4", "", "600"),
    ],
)
def test_a_case_that_resembles_such_a_row_is_kept(ws, row):
    for rows in ([row, *CASES], [*CASES, row]):
        assert len(loaded(ws, sheet(ws, [HEADER, *rows]), "json_schema")[1]) == 4


ACCOUNTING = '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'
SHOWN = [
    (420, "00000", "00420"),
    (1.1, "0.00", "1.10"),
    (1.255, "0.00", "1.26"),
    (0.5, "0%", "50%"),
    (0.1234, "0.0%", "12.3%"),
    (3.0, "General", "3"),
    (True, "General", "TRUE"),
    (1200, '"$"#,##0.00', "$1,200.00"),
    (-1200, "$#,##0.00", "-$1,200.00"),
    (1200, ACCOUNTING, "$1,200.00"),
    (-1200, ACCOUNTING, "$(1,200.00)"),
    (0, ACCOUNTING, "$-"),
    (-5, "#,##0;[Red](#,##0)", "(5)"),
    (1200.5, "#,##0.00\\ [$€-407]", "1,200.50 €"),
    (0.5, "#.0#", ".5"),
    (1234567, '0.0,,"M"', "1.2M"),
    (12345, "0.00E+00", "1.23E+04"),
    (5551234567, "(000) 000-0000", "(555) 123-4567"),
    (250, '0 "ms"', "250 ms"),
    (0.75, "# ?/?", "0.75"),
    (date(2024, 3, 4), "mmmm d, yyyy", "March 4, 2024"),
    (date(2024, 3, 4), "[$-409]dddd\\,\\ d\\-mmm\\-yy;@", "Monday, 4-Mar-24"),
    (date(2024, 3, 4), "DD.MM.YYYY", "04.03.2024"),
    (date(2024, 3, 4), "mm-dd-yy", "2024-03-04"),
    (date(2024, 3, 4), "[$-407]d. mmmm yyyy", "2024-03-04"),
    (datetime.fromisoformat("2024-03-04T15:07"), "m/d/yyyy h:mm AM/PM", "3/4/2024 3:07 PM"),
    (time(0, 7, 9, 500000), "mm:ss.0", "07:09.5"),
    (timedelta(hours=26, minutes=5), "[h]:mm", "26:05"),
]


def test_a_workbooks_cells_are_what_they_show(ws):
    _, cases = loaded(ws, workbook(ws, "reference", [cell[:2] for cell in SHOWN]), "exact_match")
    assert [case["reference"] for case in cases] == [cell[2] for cell in SHOWN]


def test_limits_and_conditions_get_a_workbooks_values(ws):
    cells = [(12400.4, "#,##0"), (12.437, "General"), (2500, '0.0,"s"')]
    assert amounts(ws, workbook(ws, "latency_ms", cells), "latency_ms") == [12400.4, 12.437, 2500]
    days = [(date(2024, 4, 1), "mmmm d, yyyy"), (date(2024, 1, 9), "mmmm d, yyyy")]
    assert chosen(ws, workbook(ws, "day", days), "day >= '2024-03-01'") == [True, False]
    assert chosen(ws, workbook(ws, "share", [(0.804, "0%"), (0.796, "0%")]), "share > 0.8") == [True, False]


def test_a_targets_field_replaces_the_column_that_a_condition_reads(ws):
    wired, [case] = loaded(ws, column(ws, "price", ["$1,200.00"]), {"length": {"min": 1, "when": "price > 100"}})
    assert with_output(case, {"price": 5}, 0)[wired.condition["price"].name] == 5


def test_cases_that_a_formatted_outcome_leaves_out_count_against_a_gate(ws):
    length = {"length": {"min": 1, "when": "result > 100"}}
    objective = [length, {"exact_match": {"fields": {"output": "result", "reference": "output"}}}]
    dataset = column(ws, "result", ["$1,200.00", *["$0.00"] * 9])
    assert ws.run(dataset, objective=objective, gates=[{"metric": "length", "min": 1}]).status == "failed"


@pytest.mark.parametrize(
    ("value", "form", "shown"),
    [
        (float("inf"), "0.00", "inf"),
        (float("nan"), "0;(0)", "nan"),
        (1e308, "0." + "0" * 200, "1e+308"),
        (timedelta(days=10**8), "[h]:mm", "100000000 days, 0:00:00"),
    ],
)
def test_a_value_that_its_format_cannot_show_is_given_as_it_is(value, form, shown):
    assert cell_text(SimpleNamespace(value=value, number_format=form)) == shown


def test_a_formula_that_was_saved_without_its_value_is_named(ws):
    book = Workbook()
    for row in (["output", "reference"], ["4", "4"], ["5", "=2+2"]):
        book.active.append(row)
    book.save(ws.folder / "cases.xlsx")
    said = ws.refusal("cases.xlsx", objective=["exact_match"])
    assert "cases.xlsx:3: The formula in B3, under `reference`, was saved without its value" in said


def test_a_formula_with_a_saved_value_is_read_and_so_is_a_formatted_blank(ws):
    book = Workbook()
    for row in (["output", "reference", "note"], ["4", "=2+2", '=""'], ["5", "5"]):
        book.active.append(row)
    book.active["C3"].number_format = "0.00"
    book.save(ws.folder / "bare.xlsx")
    with ZipFile(ws.folder / "bare.xlsx") as bare, ZipFile(ws.folder / "cases.xlsx", "w") as computed:
        for name in bare.namelist():
            content = re.sub(rb"(<f>2\+2</f>)<v ?(/>|></v>)", rb"\1<v>4</v>", bare.read(name))
            computed.writestr(name, content.replace(b'<c r="C2"', b'<c r="C2" t="str"'))
    assert [case["reference"] for case in loaded(ws, "cases.xlsx", "exact_match")[1]] == ["4", "5"]
