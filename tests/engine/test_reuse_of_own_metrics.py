"""A user's metric is reused only while all that it read is unchanged."""

import ast
import importlib
import os
import pickle
import shutil
import sys

import pytest
from support.workspace import rows

from evalstack.tasks.user_code.code import Code
from evalstack.tasks.watching.clock import reads_the_clock

# The name is put together, so that only watching the code can find the file.
HEADER = """
import asyncio, functools, os, subprocess, tempfile, sqlite3, urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from evalstack import Metric
FILE = Path(__file__).with_name("banned" + ".txt")
"""
READERS = {
    "in a call": "def clean(output): return FILE.read_text() not in output",
    "at import": "WORD = FILE.read_text()\ndef clean(output): return WORD not in output",
    "behind a cache": "word = functools.cache(FILE.read_text)\ndef clean(output): return word() not in output",
    "async": """
async def clean(output):
    return await asyncio.get_running_loop().run_in_executor(None, FILE.read_text) not in output""",
    "in a thread": """
pool = ThreadPoolExecutor()
def clean(output): return pool.submit(FILE.read_text).result() not in output""",
    "in a class": """
class Clean(Metric):
    needs = ("output",)
    name = "clean"
    def score_all(self, cases):
        from evalstack import Score
        return [Score(float(FILE.read_text() not in case["output"])) for case in cases]""",
}


def outcome(ws, **options):
    result = ws.run(options=options).results[-1]
    return result.value, result.reused


def prepare(ws, source, **sections):
    ws.write("tasks/checks.py", HEADER + source)
    ws.write("tasks/banned.txt", "zzzzz")
    ws.spec(rows(2), **sections or {"objective": ["clean"]})


def follows_the_file(ws, file="tasks/banned.txt"):
    assert [outcome(ws), outcome(ws)] == [(1, 0), (1, 2)]
    ws.write(file, "00001")
    assert [outcome(ws), outcome(ws)] == [(0.5, 0), (0.5, 2)]


@pytest.mark.parametrize("how", READERS)
def test_a_changed_file_is_read_again(ws, how):
    prepare(ws, READERS[how])
    follows_the_file(ws)


@pytest.mark.both_stores
def test_fresh_drops_what_the_module_kept_and_check_agrees(ws):
    prepare(ws, READERS["behind a cache"])
    ws.run()
    ws.write("tasks/banned.txt", "zzzzz")
    assert ws.cli("check", "spec.yaml", "--json").json["steps"][0]["cached"] == 2
    ws.write("tasks/banned.txt", "reply")
    assert ws.cli("check", "spec.yaml", "--json").json["steps"][0]["cached"] == 0
    assert outcome(ws, fresh=True) == (0, 0)


def test_a_file_that_another_function_loaded_counts_too(ws):
    ws.write("tasks/lists.py", HEADER + "@functools.cache\ndef word(): return FILE.read_text()")
    ws.write("tasks/bot.py", "from lists import word\ndef bot(reference): return word() and reference")
    source = "from lists import word\ndef clean(output): return word() not in output"
    prepare(ws, source, targets={"bot": {"python": "bot"}}, objective=["clean"])
    follows_the_file(ws)


def test_a_verifier_is_watched(ws):
    prepare(ws, READERS["at import"], agent=[{"task_completion": {"verifier": "clean"}}])
    follows_the_file(ws)


def test_a_plugin_is_watched(ws, monkeypatch):
    ws.write("site-packages/wordy-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: wordy\nVersion: 1\n")
    ws.write("site-packages/wordy-1.dist-info/entry_points.txt", "[evalstack.metrics]\nclean = wordy.checks:clean\n")
    ws.write("site-packages/wordy/__init__.py", "")
    ws.write("site-packages/wordy/checks.py", HEADER + READERS["at import"])
    ws.write("site-packages/wordy/banned.txt", "zzzzz")
    monkeypatch.syspath_prepend(ws.folder / "site-packages")
    ws.spec(rows(2), objective=["clean"])
    follows_the_file(ws, "site-packages/wordy/banned.txt")


@pytest.mark.parametrize(
    "body",
    [
        "return not any(Path('lists').glob('*'))",
        "return not Path('lists/new.txt').exists()",
        "try: return not open(os.path.join('lists', 'new' + '.txt'))\n    except OSError: return True",
    ],
)
def test_a_file_that_appears_is_a_change(ws, body):
    (ws.folder / "lists").mkdir()
    prepare(ws, f"def clean(output):\n    {body}")
    assert [outcome(ws), outcome(ws)] == [(1, 0), (1, 2)]
    ws.write("lists/new.txt", "")
    assert outcome(ws) == (0, 0)


def test_what_compiled_code_reads_is_not_trusted_blindly(ws):
    prepare(ws, "def clean(output): return bool(Path('model', 'config.json').read_text())")
    ws.write("model/config.json", "{}")
    ws.write("model/model.safetensors", "first")
    assert [outcome(ws), outcome(ws)] == [(1, 0), (1, 2)]
    ws.write("model/model.safetensors", "retrained")
    assert outcome(ws) == (1, 0)

    prepare(ws, "def clean(output): return 1\ndef words():\n    import polars")
    assert [outcome(ws), outcome(ws)] == [(1, 0), (1, 0)]


@pytest.mark.parametrize(("parameters", "options"), [("xsd", {}), ("*, xsd='x'", {"xsd": "order.xsd"})])
def test_a_file_that_an_option_or_a_column_names_is_followed(ws, parameters, options):
    check = "etree.XMLSchema(etree.parse(xsd)).validate(etree.XML(output))"
    ws.write("tasks/own.py", f"from lxml import etree\ndef valid(output, {parameters}): return {check}")
    schema = '<x:schema xmlns:x="http://www.w3.org/2001/XMLSchema"><x:element name="a" type="x:string"/></x:schema>'
    ws.write("order.xsd", schema)
    ws.spec([{"output": "<a>text</a>"} | ({} if options else {"xsd": "order.xsd"})], objective=[{"valid": options}])
    assert [outcome(ws), outcome(ws)] == [(1, 0), (1, 1)]
    ws.write("order.xsd", schema.replace("x:string", "x:integer"))
    assert outcome(ws) == (0, 0)


def test_logs_temporary_files_and_libraries_are_no_inputs(ws):
    source = """
def clean(output):
    import colorsys, mailbox
    with open("calls.log", "a") as log, tempfile.TemporaryDirectory() as folder, sqlite3.connect(":memory:"):
        log.write(output)
        Path(folder, "copy").write_text(output)
        return Path(folder, "copy").read_text() == output"""
    prepare(ws, source)
    assert [outcome(ws), outcome(ws)] == [(1, 0), (1, 2)]


def test_a_copy_of_the_workspace_has_files_of_its_own(ws, tmp_path_factory, monkeypatch):
    prepare(ws, READERS["in a call"])
    ws.run()
    copy = shutil.copytree(ws.folder, tmp_path_factory.mktemp("other") / "copy", ignore=shutil.ignore_patterns("*.db*"))
    (copy / "tasks/banned.txt").write_text("reply")
    monkeypatch.chdir(copy)
    assert outcome(ws) == (0, 0)


def test_scores_with_no_record_are_computed_once_more(ws):
    """As those of release 0.1.0."""
    prepare(ws, "def clean(output): return True")
    ws.run()
    ws.sql("DELETE FROM metric_reads")
    assert [outcome(ws), outcome(ws)] == [(1, 0), (1, 2)]
    assert ws.last.results[0].version == "clean@1"


def test_a_module_that_ran_unwatched_is_not_reused_and_keeps_its_state(ws, monkeypatch):
    os.utime(ws.write("early_app.py", "VALUE = 0"), (0, 0))
    monkeypatch.syspath_prepend(ws.folder)
    prepare(ws, "def first(output): return 1", objective=["first"])
    ws.run()
    app = importlib.import_module("early_app")
    ws.write("tasks/own.py", "import early_app\ndef own(output): return early_app.VALUE")
    ws.spec(rows(2), objective=["own"])
    for app.VALUE in (0.25, 0.5):
        assert outcome(ws) == (app.VALUE, 0)


@pytest.mark.parametrize(
    "word",
    [
        "subprocess.getoutput('cat tasks/banned.*')",
        "sqlite3.connect('words').execute('SELECT word FROM words').fetchone()[0]",
    ],
    ids=["process", "database"],
)
def test_a_metric_that_calls_out_follows_the_rule_of_function_targets(ws, word):
    import sqlite3

    def ban(text):
        ws.write("tasks/banned.txt", text)
        database = sqlite3.connect("words")
        database.executescript(f"DROP TABLE IF EXISTS words; CREATE TABLE words AS SELECT '{text}' AS word")
        database.close()

    prepare(ws, f"word = functools.cache(lambda: {word})\ndef clean(output): return word() not in output")
    ban("zzzzz")
    assert outcome(ws) == (1, 0)
    ban("00001")
    assert outcome(ws) == (0.5, 0)
    assert outcome(ws, resume=ws.last.run) == (0.5, 2)
    for version, reused in ((1, 0), (1, 2), (2, 0)):
        ws.spec(rows(2), objective=[{"clean": {"version": version}}])
        assert outcome(ws) == (0.5, reused)


def test_a_metric_that_connects_is_not_reused_unless_its_class_is_given_a_version(ws, provider):
    source = f"""
import socket
class Clean(Metric):
    name = "clean"
    needs = ("output",)
    def score(self, case):
        with socket.create_connection(("127.0.0.1", {provider.url.rpartition(":")[2]})):
            return 1"""
    prepare(ws, source)
    assert [outcome(ws), outcome(ws)] == [(1, 0), (1, 0)]
    ws.spec(rows(2), objective=[{"clean": {"version": "a"}}])
    assert [outcome(ws), outcome(ws)] == [(1, 0), (1, 2)]


def test_a_functions_own_version_option_vouches_for_nothing(ws):
    prepare(ws, "def clean(output, *, version: int = 1): return os.system('exit 0') + version / 4")
    ws.spec(rows(2), objective=[{"clean": {"version": 2}}])
    assert [outcome(ws), outcome(ws)] == [(0.5, 0), (0.5, 0)]


def test_a_worker_uses_the_workspace_where_it_has_it_and_else_a_copy(ws):
    ws.write("tasks/checks.py", "def clean(output): return 0.5")
    sent = [pickle.dumps(Code.find("clean", ws.folder)) for _ in range(2)]
    assert pickle.loads(sent[0]).root == ws.folder
    shutil.rmtree(ws.folder / "tasks")
    assert pickle.loads(sent[1]).loaded("") == 0.5


def test_dask_workers_see_a_changed_file(ws):
    prepare(ws, READERS["behind a cache"])
    assert [outcome(ws, runner="dask"), outcome(ws)] == [(1, 0), (1, 2)]
    ws.write("tasks/banned.txt", "00001")
    assert outcome(ws, runner="dask") == (0.5, 0)


@pytest.mark.parametrize(
    "source",
    [
        "def clean(output): return os.getenv('BANNED', 'zzzzz') not in output",
        "WORD = os.environ.setdefault('BANNED', 'zzzzz')\ndef clean(output): return WORD not in output",
        "def clean(output): return os.path.expandvars('$BANNED') not in output",
    ],
    ids=["in a call", "at import", "through a library"],
)
def test_a_changed_variable_is_read_again_and_is_not_stored(ws, source):
    prepare(ws, source)
    assert outcome(ws) == (1, 0)
    os.environ["UNRELATED"] = "1"
    assert outcome(ws) == (1, 2)
    os.environ["BANNED"] = "y-00001"
    assert [outcome(ws), outcome(ws)] == [(0.5, 0), (0.5, 2)]
    assert "y-00001" not in repr(ws.sql("SELECT * FROM metric_reads"))


def test_under_a_version_a_named_setting_counts_but_no_key_or_other_variable(ws):
    source = "def clean(output): return dict(os.environ)['BANNED'] not in output and 'CHECKER_TOKEN' in os.environ"
    os.environ.update(BANNED="zzzzz", CHECKER_TOKEN="first", BUILD="1")
    prepare(ws, source)
    assert [outcome(ws), outcome(ws)] == [(1, 0), (1, 0)]
    ws.spec(rows(2), objective=[{"clean": {"version": 1}}])
    ws.run()
    os.environ.update(CHECKER_TOKEN="second", BUILD="2")
    assert outcome(ws) == (1, 2)
    os.environ["BANNED"] = "00001"
    assert outcome(ws) == (0.5, 0)


@pytest.mark.parametrize("test", ["os.path.exists(path)", "path.is_file()", "os.path.getsize(path) > 1"])
def test_a_file_that_is_only_tested_for_counts(ws, test):
    prepare(ws, f"def clean(output):\n    path = Path('made', output[-1])\n    return {test}")
    ws.write("made/0", "xx")
    if "size" in test:
        ws.write("made/1", "x")
    assert [outcome(ws), outcome(ws)] == [(0.5, 0), (0.5, 2)]
    ws.write("made/1", "xx")
    assert outcome(ws) == (1, 0)


def test_the_copies_and_locks_of_editors_are_not_the_users_code(ws):
    ws.write("tasks/checks.py", "def short(output): return True")
    ws.write("tasks/.ipynb_checkpoints/checks-checkpoint.py", "def short(output): return False")
    ws.write("tasks/._checks.py", "\0\5Mac OS X")
    (ws.folder / "tasks/.#checks.py").symlink_to("someone@somewhere.1234")
    assert Code.find("short", ws.folder).module == "tasks/checks.py"


def test_two_files_of_a_package_that_imports_both_are_two_metrics(ws):
    for name, verdict in (("lax", True), ("strict", False)):
        ws.write(f"tasks/graders/{name}.py", f"import graders\ndef grade(output): return {verdict}")
    ws.write("tasks/graders/__init__.py", "def both():\n    from . import lax, strict")
    values = [ws.run(rows(2), objective=[f"graders.{name}.grade"]).results[0].value for name in ("lax", "strict")]
    assert values == [1, 0]


def test_helpers_that_swap_their_contents_are_a_change(ws):
    prepare(ws, "import new, old\ndef clean(output): return new.LIMIT > old.LIMIT")
    values = []
    for new, old in ((2, 1), (1, 2)):
        ws.write("tasks/new.py", f"LIMIT = {new}")
        ws.write("tasks/old.py", f"LIMIT = {old}")
        values.append(outcome(ws))
    assert values == [(1, 0), (0, 0)]


def test_ordinary_code_is_known_by_its_sources_alone(ws):
    ws.write("tasks/helper.py", "logger = None\ndef tidy(text): return text")
    ws.write("tasks/checks.py", "from helper import tidy\nlogger = None\ndef clean(output): return bool(tidy(output))")
    assert Code.find("clean", ws.folder).content().keys() == {"function", "sources"}


def test_a_password_that_a_metric_looks_for_decides_its_score(ws):
    ws.write("tasks/checks.py", "def keeps(output, password='', region=''): return password not in output")
    found = []
    for password in ("opensesame", "swordfish", "swordfish"):
        ws.spec([{"output": "It is swordfish."}], objective=[{"keeps": password}])
        found.append(outcome(ws))
    assert found == [(1, 0), (0, 0), (0, 1)]


@pytest.fixture
def app(tmp_path_factory, monkeypatch):
    """A package of the user's own outside the workspace, as that of an editable install is."""
    package = tmp_path_factory.mktemp("src") / "shop_rules"
    package.mkdir()
    (package / "__init__.py").write_text("from .words import is_clean")
    (package / "words.py").write_text(
        "from pathlib import Path\nWORD = Path(__file__).with_name('banned' + '.txt').read_text()\n"
        "def is_clean(text): return WORD not in text"
    )
    (package / "banned.txt").write_text("zzzzz")
    monkeypatch.syspath_prepend(package.parent)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    yield package
    for name in ("shop_rules", "shop_rules.words"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(("file", "edit"), [("banned.txt", "reply"), ("words.py", "def is_clean(text): return False")])
def test_each_metric_that_imports_a_package_from_elsewhere_follows_it(ws, app, file, edit):
    for name in ("first", "second"):
        ws.write(f"tasks/{name}.py", f"import shop_rules\ndef {name}(output): return shop_rules.is_clean(output)")
    ws.spec(rows(2), objective=["first", "second"])
    assert [outcome(ws), outcome(ws)] == [(1, 0), (1, 2)]
    (app / file).write_text(edit)
    assert [outcome(ws), outcome(ws)] == [(0, 0), (0, 2)]


def test_a_package_from_elsewhere_that_the_program_imported_first_is_not_trusted(ws, app):
    importlib.import_module("shop_rules")
    prepare(ws, "import shop_rules\ndef clean(output): return shop_rules.is_clean(output)")
    assert [outcome(ws), outcome(ws)] == [(1, 0), (1, 0)]


@pytest.mark.parametrize("first", ["", "Path('lists', '_about').read_text() and "])
def test_a_folder_that_compiled_code_reads_is_followed(ws, first):
    import pandas as pd

    def ban(word, part):
        pd.DataFrame({"word": [word]}).to_parquet(ws.folder / "lists/year=1" / part)

    (ws.folder / "lists/year=1").mkdir(parents=True)
    ws.write("lists/_about", "Banned words")
    ban("zzzzz", "a.parquet")
    words = "pandas.read_parquet('lists').word"
    prepare(ws, f"import pandas\ndef clean(output): return {first}not any(word in output for word in {words})")
    assert [outcome(ws), outcome(ws)] == [(1, 0), (1, 2)]
    ban("y-00001", "a.parquet")
    assert [outcome(ws), outcome(ws)] == [(0.5, 0), (0.5, 2)]
    ban("y-00000", "b.parquet")
    assert outcome(ws) == (0, 0)


def test_a_folder_that_the_source_only_names_is_followed_unless_it_is_too_large(ws, monkeypatch):
    ws.write("search/index/part", "first")
    prepare(ws, "INDEX = 'search/index'\ndef clean(output): return 1")
    assert [outcome(ws), outcome(ws)] == [(1, 0), (1, 2)]
    ws.write("search/index/part", "the second")
    assert [outcome(ws), outcome(ws)] == [(1, 0), (1, 2)]
    monkeypatch.setattr("evalstack.core.results.reads._MOST_FILES", 0)
    assert [outcome(ws), outcome(ws)] == [(1, 0), (1, 0)]


def test_the_other_files_of_a_folder_for_logs_data_or_code_are_no_inputs(ws):
    source = """
import dotenv
def clean(output):
    dotenv.find_dotenv()
    os.makedirs("logs/", exist_ok=True)
    with open("logs/calls.log", "a") as log:
        log.write(output)
    return Path("lists").is_dir() and Path().is_dir() and Path("lists", "banned").read_text() not in output"""
    ws.write("lists/banned", "zzzzz")
    ws.write("logs/old.log", "")
    prepare(ws, source)
    assert outcome(ws) == (1, 0)
    for file in ("logs/new.log", "lists/other", "tasks/notes.md", "notes.md"):
        ws.write(file, "new")
    assert outcome(ws) == (1, 2)


@pytest.mark.parametrize(
    ("link", "path"),
    [
        ("{}/banned", "Path('current').resolve()"),
        ("{}/banned", "Path(os.readlink('current'))"),
        ("{}", "Path(os.path.realpath('current/banned'))"),
    ],
)
def test_a_link_that_the_code_follows_by_itself_counts(ws, link, path):
    prepare(ws, f"def clean(output): return {path}.read_text() not in output")
    for release, word, value in (("old", "zzzzz", 1), ("new", "00001", 0.5)):
        ws.write(f"{release}/banned", word)
        (ws.folder / "current").unlink(missing_ok=True)
        (ws.folder / "current").symlink_to(link.format(release))
        assert [outcome(ws), outcome(ws)] == [(value, 0), (value, 2)]


@pytest.mark.parametrize(
    "source",
    [
        "import time\ndef f(until): return time.time() < until",
        "from time import time as clock\ndef f(until):\n    now = clock()\n    return until - now > 0",
        "import time\ndef f(output): return time.strftime('%Y') in output",
        "from datetime import datetime as dt\ndef f(until): return dt.now() < until",
        "import datetime\ndef f(until): return datetime.datetime.utcnow() < until",
        "from datetime import *\nTODAY = date.today()",
        "from datetime import date\nday = field(default_factory=date.today)",
        "import pandas as pd\ndef f(until): return pd.Timestamp.now() < until",
        "import numpy as np\ndef f(until): return np.datetime64('today') < until",
    ],
)
def test_code_that_asks_for_the_date_is_known(source):
    assert reads_the_clock(ast.parse(source))


@pytest.mark.parametrize(
    "source",
    [
        "import time\ndef f():\n    start = time.time()\n    return time.time() - start",
        "import time\ndef f(at): return time.perf_counter(), time.gmtime(at), time.strftime('%Y', at)",
        "from datetime import datetime\ndef f(output): print(f'{datetime.now():%X}', output)",
        "from datetime import date\ndef f(case, today): return date.fromisoformat(today) < case.now",
    ],
)
def test_a_stopwatch_a_log_or_a_given_date_is_not(source):
    assert not reads_the_clock(ast.parse(source))


def test_a_metric_that_asks_for_the_date_is_not_reused_but_one_that_logs_is(ws, app):
    prepare(ws, "import logging\ndef clean(output): return not logging.getLogger('checks').warning(output)")
    assert [outcome(ws), outcome(ws)] == [(1, 0), (1, 2)]
    source = "from datetime import date\ndef is_clean(output): return date.today().year > 2000"
    (app / "words.py").write_text(source)
    for code in (source.replace("is_clean", "clean"), "import shop_rules\ndef clean(output): return 1"):
        prepare(ws, code)
        assert [outcome(ws), outcome(ws)] == [(1, 0), (1, 0)]
