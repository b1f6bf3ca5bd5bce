import importlib

import pytest
from support.workspace import rows

SOURCE = '''
from helpers import LIMIT


def short(output, reference=None, *, slack: int = 0):
    """1 for a short answer."""
    print("thinking")
    if output == "boom":
        raise KeyError("no such thing")
    return None if output == "skip" else (len(output) <= LIMIT + slack, f"{len(output)} characters")
'''
DATA = [{"id": text, "output": text} for text in ("ab", "abcd", "skip")]


@pytest.fixture
def ws(ws):
    ws.write("tasks/checks.py", SOURCE)
    ws.write("tasks/helpers.py", "LIMIT = 3")
    return ws


def test_a_function_is_a_metric_with_options(ws):
    ws.spec([*DATA, {"id": "boom", "output": "boom"}], objective=["short", {"checks.short": {"id": "lax", "slack": 1}}])
    assert ws.cli("run", "spec.yaml", "--json", code=3).json["results"][1]["value"] == 1
    ws.run()
    assert ws.scores("short") == {"ab": 1, "abcd": 0, "skip": None, "boom": None}
    assert ws.scores("short", "reason")["boom"] == "KeyError: 'no such thing' (tasks/checks.py:8)"
    assert "Did you mean `slack`?" in ws.refusal(DATA, objective=[{"short": {"slak": 1}}])
    assert "Did you mean `short`?" in ws.refusal(DATA, objective=["shrot"])


def test_its_version_is_its_source_with_what_it_imports(ws):
    assert ws.run(DATA, objective=["short"]).results[0].value == 0.5
    ws.write("tasks/checks.py", SOURCE + "# a comment\n")
    assert ws.run().results[0].reused == 3
    ws.write("tasks/helpers.py", "LIMIT = 9")
    result = ws.run().results[0]
    assert (result.version, result.reused, result.value) == ("short@2", 0, 1)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return {'score': 0.5, 'reason': 'half', 'more': 1}", "half"),
        ("return 7", "The metric gave 7.0, which is not a value from 0 to 1."),
        ("return float('nan')", "The metric gave nan, which is not a value from 0 to 1."),
        ("return 'yes'", "The function returned str, not a number from 0 to 1 or a boolean."),
        ("raise SystemExit(1)", "SystemExit: 1 (tasks/mine.py:2)"),
    ],
)
def test_what_a_function_returns(ws, body, expected):
    ws.write("tasks/mine.py", f"async def mine(output, exact_match):\n    {body}")
    ws.run(rows(1), objective=["mine", "exact_match"])
    assert ws.scores("mine", "reason") == {"c0": expected}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def mine(output:\n", "tasks/mine.py:1 is not valid Python"),
        ("import not_installed\ndef mine(output): ...", "cannot be imported. ModuleNotFoundError"),
        ("def mine(output, topic): ...", "reads `topic`, which the data lacks"),
        ("def mine(**case): ...", "must name each field"),
    ],
)
def test_a_broken_function_is_refused_before_the_run(ws, source, message):
    ws.write("tasks/mine.py", source)
    assert message in ws.refusal(rows(1), objective=["mine"])


def test_a_package_provides_a_declared_metric(ws, monkeypatch):
    ws.write("site/plug-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: plug\nVersion: 1\n")
    ws.write("site/plug-1.dist-info/entry_points.txt", "[evalstack.metrics]\nends_with = plug_in:EndsWith\n")
    ws.write(
        "site/plug_in.py",
        """
        from evalstack import Metric

        class EndsWith(Metric):
            name = "ends_with"
            needs = ("output",)
            suffix: str

            def score(self, case):
                return case["output"].endswith(self.suffix)
        """,
    )
    monkeypatch.syspath_prepend(ws.folder / "site")
    assert ws.run(rows(4), objective=[{"ends_with": {"suffix": "1"}}]).result("ends_with").value == 0.25
    assert len(ws.audit("ends_with", "c1")["definition"]["code"]["sources"]) == 1


def test_a_module_that_the_program_imported_before_its_edit_is_read_anew(ws, monkeypatch):
    ws.write("edited_app.py", "VALUE = 0")
    monkeypatch.syspath_prepend(ws.folder)
    assert importlib.import_module("edited_app").VALUE == 0
    ws.write("edited_app.py", "VALUE = 0.5")
    ws.write("tasks/own.py", "import edited_app\ndef own(output): return edited_app.VALUE")
    assert ws.run(rows(1), objective=["own"]).results[0].value == 0.5


def test_code_that_is_found_through_the_path_is_in_the_version(ws):
    on_path = "import sys, pathlib; sys.path.insert(0, str(pathlib.Path(__file__).parents[1] / 'src'))"
    ws.write("tasks/own.py", f"{on_path}\nimport far_package\ndef own(output): return far_package.VALUE")
    ws.spec(rows(1), objective=["own"])
    for value in (0.1, 0.95):
        ws.write("src/far_package/__init__.py", f"VALUE = {value}")
        assert ws.process("run", "spec.yaml", "--json").json["results"][0]["value"] == value
