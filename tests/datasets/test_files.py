import csv
import gzip
import io
import json
from datetime import time

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook, load_workbook

from evalstack.core import limits
from evalstack.core.errors import InvalidInput
from evalstack.datasets.readers.files import read_files
from evalstack.datasets.scan import Reading, scan
from evalstack.datasets.source import Source

ROWS = [
    {"id": "a", "output": "Köln, am Rhein", "reference": "00420"},
    {"id": "b", "output": "None", "reference": "1.10"},
]
CSV = 'id,output,reference\na,"Köln, am Rhein",00420\nb,None,1.10\n'
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


def read(folder, name, content=None, **options):
    if content is not None:
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    source = Source(path=name, **options)
    dataset = scan(Reading(source, lambda: read_files(folder, source)))
    return [{k: v for k, v in case.fields.items() if k != "trial"} for case in dataset.cases(range(len(dataset)))]


def workbook(**sheets):
    book, file = Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def parquet(names, row):
    file = io.BytesIO()
    pq.write_table(pa.table([[cell] for cell in row], names=names), file)
    return file.getvalue()


TABLE = [list(ROWS[0]), *(list(row.values()) for row in ROWS)]
SAME = {
    "plain.csv": CSV,
    "excel.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "semicolons.csv": "id;output;reference\na;Köln, am Rhein;00420\nb;None;1.10",
    "hint.csv": "sep=|\nid|output|reference\na|Köln, am Rhein|00420\nb|None|1.10",
    "padded.csv": 'id, output, reference\na, "Köln, am Rhein", 00420\nb, None, 1.10\n',
    "titled.csv": "Results, March\nExported by,a script,today\n\n" + CSV + ",,\n\n",
    "spelled.csv": CSV.replace("id,output,reference", "ID, Actual Output ,EXPECTED_OUTPUT"),
    "indexed.csv": pd.DataFrame(ROWS).to_csv(),
    "joined.csv": CSV.replace("\nb", "\nid,output,reference\nb"),
    "tabs.tsv": "id\toutput\treference\na\tKöln, am Rhein\t00420\nb\tNone\t1.10\n",
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "lines.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "mixed-case.jsonl": LINES.replace('"output": "None"', '"Output": "None"'),
    "array.jsonl": json.dumps(ROWS, indent=2),
    "lines.json": LINES,
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}),
    "columns.json": json.dumps(pd.DataFrame(ROWS).to_dict("list")),
    "pandas.json": pd.DataFrame(ROWS).to_json(),
    "filtered.json": pd.DataFrame(ROWS, index=[3, 7]).to_json(),
    "cases.yaml": "- id: a\n  output: Köln, am Rhein\n  reference: 00420\n- {id: b, output: None, reference: 1.10}",
    "table.parquet": pd.DataFrame(ROWS).to_parquet(),
    "book.xlsx": workbook(Notes=[["Read me"]], Cases=[["March"], [], *TABLE]),
}


@pytest.mark.parametrize("name", SAME)
def test_it_reads_the_same_however_it_was_saved(tmp_path, name):
    assert read(tmp_path, name, SAME[name]) == ROWS


@given(
    st.lists(st.tuples(*[st.text(st.characters(codec="utf-8")).map("x{}".format)] * 2), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
)
def test_any_text_survives_a_csv(tmp_path, cells, separator):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([("output", "note"), *cells])
    assert [(row["output"], row["note"]) for row in read(tmp_path, "a.csv", file.getvalue())] == cells


def test_a_glob_and_a_named_sheet(tmp_path):
    for row in ROWS:
        (tmp_path / f"{row['id']}.xlsx").write_bytes(workbook(Old=TABLE, New=[list(row), list(row.values())]))
    assert read(tmp_path, "*.xlsx", sheet="New") == ROWS


@pytest.mark.parametrize(
    ("column", "cell", "field", "expected"),
    [
        ("reference", "['a', \"b's\"]", "reference", ["a", "b's"]),
        ("reference", "['a'\n 'b']", "reference", ["a", "b"]),
        ("reference", "[0, 1]", "reference", "[0, 1]"),
        ("retrieved_contexts", '["x", "y"]', "contexts", ["x", "y"]),
        ("contexts", "[1] A passage | with a bar", "contexts", ["[1] A passage | with a bar"]),
        ("retrieval_context", "x|y", "contexts", ["x", "y"]),
        ("retrieved_ids", "d1, d2", "retrieved_ids", ["d1", "d2"]),
        ("tools_called", "[{'name': 'f', 'args': {'on': True}}]", "tool_calls", [{"name": "f", "args": {"on": True}}]),
        ("expectations", '{"expected_response": "yes"}', "reference", "yes"),
        ("input", '[{"role": "system", "content": "s"}, {"role": "user", "content": "q"}]', "input", "q"),
        ("note", "['stays', 'text']", "note", "['stays', 'text']"),
    ],
)
def test_what_a_cell_holds(tmp_path, column, cell, field, expected):
    assert (
        read(tmp_path, "a.csv", pd.DataFrame([{"id": 1, "output": "o", column: cell}]).to_csv(index=False))[0][field]
        == expected
    )


def test_a_column_means_one_thing_in_every_row(tmp_path):
    rows = [{"answer": "gold"}] * 60 + [{"answer": "gold", "output": "late"}]
    cases = read(tmp_path, "a.jsonl", "\n".join(map(json.dumps, rows)))
    assert [case.get("output") for case in cases[-2:]] == [None, "late"]


def test_ids_come_from_the_input_side(tmp_path):
    def ids(*rows):
        return [case["id"] for case in read(tmp_path, "a.jsonl", "\n".join(map(json.dumps, rows)))]

    first = ids({"input": "p", "output": "1"}, {"input": "q", "output": "2"}, {"input": "q", "output": "2"})
    assert len(set(first)) == 3
    assert ids({"input": "q", "output": "x", "latency_ms": 5}, {"input": "p", "output": "y"}) == first[1::-1]


BROKEN = {
    "cut.jsonl": (LINES + '{"id": ', "cut.jsonl:3: This is not valid JSON"),
    "scalar.jsonl": (LINES + "7", "scalar.jsonl:3: A case is an object"),
    "cut.json": ('[\n{"a": 1},\n{"a": }]', "cut.json:3: This is not valid JSON"),
    "open.json": ('[{"a": 1},', "not closed"),
    "again.jsonl": (LINES * 2, "again.jsonl:3: The id `a` is used again"),
    "deep.jsonl": ('{"a": ' + "[" * 150 + "]" * 150 + "}", "deep.jsonl:1: Values are nested over 100"),
    "deeper.jsonl": ('{"a": ' + "[" * 100_000, "nested over 100"),
    "long.jsonl": (json.dumps({"output": "x" * (limits.FIELD_CHARACTERS + 1)}), "`output` is over the limit"),
    "comma.csv": (CSV + "c,one, two,3\n", "comma.csv:4: The header on line 1 has 3 cells, but this row has 4"),
    "short.csv": (CSV + "c,broken\nline,3\n", "short.csv:4: The header on line 1 has 3 cells, but this row has 2"),
    "quote.csv": (CSV + 'c,"open,3\nd,x,y\n', "quote.csv:4: A quoted cell"),
    "twice.csv": ("id,output,Output\n1,a,b", "Two columns are called `output`"),
    "twice.parquet": (parquet(["output", "output"], ["a", "b"]), "Two columns are called `output`"),
    "calls.csv": ("id,tool_calls\n1,[{'name'", "calls.csv:2: `tool_calls` should hold a list"),
    "trial.csv": ("id,trial\n1,first", "trial.csv:2: `trial` is `first`"),
    "latin.csv": (CSV.encode("latin-1"), "Save it as UTF-8"),
    "wide.csv": (CSV.encode("utf-16"), "Save it as UTF-8"),
    "cut.csv.gz": (gzip.compress(CSV.encode())[:-12], "cut short"),
    "two.xlsx": (workbook(A=TABLE, B=TABLE), "Several sheets could hold the cases: A, B"),
    "text.xlsx": (CSV, "not a readable workbook"),
    "text.parquet": (CSV, "not a readable Parquet"),
    "old.xls": ("x", "This kind of file cannot be read"),
    "none-*.csv": (None, "No file matches"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_fault_is_named_with_its_place(tmp_path, name):
    with pytest.raises(InvalidInput) as refused:
        read(tmp_path, name, BROKEN[name][0])
    assert BROKEN[name][1] in str(refused.value)


def test_an_empty_file_and_a_missing_column(ws):
    ws.write("a.csv", "id,output,reference\n")
    assert "a.csv: There are no cases here" in ws.refusal("a.csv", objective=["exact_match"])
    ws.write("a.csv", "output,gold\na,a\n")
    assert "The columns are: output, gold. Name yours with `fields: {reference: your_column}`" in ws.refusal()


def test_conditions_read_cells_and_exported_cells_stay_text(ws):
    ws.write("a.csv", "id,output,Level,Live\n=A1,x,10,TRUE\nb,x,2,TRUE\nc,x,10,FALSE\n")
    ws.run("a.csv", objective=[{"contains": {"value": "x", "when": "level > 9 and live"}}])
    assert ws.scores("contains") == {"=A1": 1, "b": None, "c": None}
    ws.cli("export", "-o", "out.xlsx")
    assert {cell.value: cell.data_type for cell in load_workbook("out.xlsx").active["D"]}["=A1"] == "s"


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("id,answer,reference\n2,b,b", "2.csv:2: This row has `answer` where others have `output`"),
        ("id,reference\n2,b", "2.csv: This file has no column `output`"),
    ],
)
def test_files_that_name_their_columns_differently_are_refused(ws, second, message):
    ws.write("parts/1.csv", "id,output,reference\n1,a,a")
    ws.write("parts/2.csv", second)
    assert message in ws.refusal("parts/*.csv", objective=["exact_match"])


def test_a_row_without_its_output_is_a_bad_answer_whatever_else_it_has(ws):
    data = [{"output": "a", "answer": "a"}, {"answer": "b"}]
    assert ws.run(data, objective=[{"length": {"min": 1}}]).results[0].value == 0.5


def test_a_time_in_a_workbook_stays_as_shown(ws):
    book = Workbook()
    book.active.append(["output", "reference"])
    book.active.append(["10:30", time(10, 30)])
    book.active["B2"].number_format = "h:mm"
    book.save(ws.folder / "cases.xlsx")
    assert ws.run("cases.xlsx", objective=["exact_match"]).results[0].value == 1
