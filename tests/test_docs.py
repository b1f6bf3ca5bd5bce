"""The examples of README.md and docs/*.md work.

A page's blocks are taken in order, in one copy of the repository's example workspace.

- A block whose first line is a comment that names a file, such as `# tasks/checks.py`, is written there.
- yaml with `name` and `dataset` is a spec: it is checked, then run unless it needs an encoder, and may fail its gates
  but have no error. With only some sections of a spec, it is checked over the page's last spec or, if it has metrics,
  over BASE. With `spec`, it is read as a recurring flow. Any other, such as one with a key in FOREIGN, is only parsed,
  as are json and toml.
- python is executed in the page's namespace, or only compiled if it imports what is not installed.
- sql is executed on the page's store.
- In sh, every `evalstack ...` is parsed by the real command line, and not run.

A data file that a spec names and the page does not write holds SAMPLE: add a column there if an example needs one.
Every `${NAME}` is set. Whatever an example names, each model and service is the loopback provider, and each database
has one table, `chats`.
"""

import ast
import json
import os
import re
import runpy
import shlex
import shutil
import sqlite3
import tomllib
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from pathlib import Path
from textwrap import dedent
from urllib.parse import unquote, urlsplit

import pandas as pd
import pytest
import typer
from ruamel.yaml import YAML
from sqlalchemy import make_url
from support.claims import judge_claims
from support.provider import KEY, Http, grade
from support.workspace import ROOT

import evalstack
from evalstack.cli.app import app
from evalstack.models.calls.http_services import HttpServices
from evalstack.models.model import Model
from evalstack.specs.schedules import RecurringFlow
from evalstack.specs.sections import LAYERS, Spec

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
FILE_COMMENT = re.compile(r"(?:#|\{#) ([\w.][\w./-]*\.[a-z]\w*)(?: #\})?\n")
SECTIONS = Spec.model_fields.keys() - {"name", "description"}
FOREIGN = {"apiVersion", "jobs", "services", "providers"}  # Kubernetes, GitHub Actions, Compose, promptfoo

BASE = {"name": "example", "dataset": "sample.jsonl", "judge_model": "grader"}
ANSWER = "Unused items can be returned within 30 days."
CALLS = [{"name": "get_order", "arguments": {"id": "A17"}}]
SAMPLE = [
    {
        "id": f"case-{number}",
        "input": "Within how many days can items be returned?",
        "output": output,
        "reference": ANSWER,
        "gold": ANSWER,
        "contexts": [ANSWER],
        "retrieved_ids": ["returns"],
        "relevance": ["returns"],
        "tool_calls": CALLS,
        "expected_tool_calls": CALLS,
        "state": {"A17": "cancelled"},
        "order": "strict",
        "conversation_id": f"conversation-{number}",
        "language": "en",
        "max_words": 50,
        "rater_1": label,
        "rater_2": label,
    }
    for number, (output, label) in enumerate([(ANSWER, "pass"), ("Within 30 days.", "pass"), ("Never.", "fail")])
]
SPAN = {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Returns?", "gen_ai.completion.0.content": ANSWER}
TRACE = {
    "traceId": "a1",
    "spanId": "b2",
    "startTimeUnixNano": "1000000000",
    "endTimeUnixNano": "2000000000",
    "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in SPAN.items()],
}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@dataclass
class Block:
    where: str
    language: str
    text: str


def blocks_of(page):
    text = page.read_text(encoding="utf-8")
    for found in FENCE.finditer(text):
        line = text.count("\n", 0, found.start()) + 1
        yield Block(f"{page.name}:{line}", found[2], dedent(found[3]))


def prose_of(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def reply_to(request):
    """As a service, as a target's model, or as whichever judge the request's schema describes."""
    if not request.path.endswith("/chat/completions"):
        return Http(200, {"output": ANSWER, "answer": ANSWER, "documents": [{"id": "returns", "text": ANSWER}]})
    if "response_format" not in request.body:
        return ANSWER
    asked = request.body["response_format"]["json_schema"]["schema"]["properties"]
    if "message" in asked:
        return json.dumps({"message": "Please refund it.", "done": "done" in asked})
    if "claims" in asked:
        return judge_claims(request)
    if "passages" in asked:
        numbers = re.findall(r"^Passage (\d+):", request.prompt, re.MULTILINE)
        return json.dumps({"passages": [{"number": int(number), "relevant": True} for number in numbers]})
    return json.dumps({"reason": "Alike.", "winner": "tie"}) if "winner" in asked else grade(asked["score"]["enum"][-1])


@pytest.fixture
def loopback(provider, monkeypatch, tmp_path):
    """No example reaches the host that it names, or downloads a model."""
    provider.answer, send = reply_to, HttpServices.send
    credentials = {"model": "openai/loopback", "api_base": f"{provider.url}/v1", "api_key": KEY}
    at = datetime.now(UTC) - timedelta(hours=20)
    chats = pd.DataFrame({"id": [1], "question": "Returns?", "answer": ANSWER, "contexts": ANSWER, "created_at": at})
    with closing(sqlite3.connect(tmp_path / "chats.db")) as database:
        chats.to_sql("chats", database, index=False)

    def send_here(web, service, allowed, exchange):
        return send(web, provider.url, allowed, replace(exchange, url=provider.url + urlsplit(exchange.url).path))

    monkeypatch.setattr(Model, "credentials", lambda model: credentials)
    monkeypatch.setattr(HttpServices, "send", send_here)
    monkeypatch.setattr(
        "evalstack.datasets.readers.sql.make_url", lambda url: make_url(f"sqlite:///{tmp_path}/chats.db")
    )
    monkeypatch.setattr("evalstack.models.local.loading.revision", lambda model: "not-downloaded")
    return provider


class Reader:
    """Follows one page."""

    def __init__(self, ws, provider):
        self.ws, self.provider = ws, provider
        self.last_spec, self.namespace = None, {"__name__": "__main__"}
        for folder in ("specs", "registry", "tasks", "flows"):
            shutil.copytree(ROOT / folder, ws.folder / folder)

    def read(self, page):
        for block in blocks_of(page):
            try:
                self.follow(block)
            except Exception as error:
                error.add_note(f"In the block at {block.where}")
                raise

    def follow(self, block):
        named = FILE_COMMENT.match(block.text)
        file = named and self.ws.write(named[1], block.text)
        if block.language in ("yaml", "yml"):
            self.yaml(block.text, file)
        elif block.language == "python":
            self.python(block, file)
        elif block.language == "sql":
            for statement in filter(str.strip, block.text.split(";\n")):
                self.ws.sql(statement)
        elif block.language in ("json", "toml"):
            (json if block.language == "json" else tomllib).loads(block.text)

    def python(self, block, file):
        tree = ast.parse(block.text, block.where)
        modules = [alias.name for node in tree.body if isinstance(node, ast.Import) for alias in node.names]
        modules += [node.module for node in tree.body if isinstance(node, ast.ImportFrom)]
        if all(find_spec(module.partition(".")[0]) for module in modules):
            self.with_local_judge_served(exec, compile(tree, block.where, "exec"), {} if file else self.namespace)

    def yaml(self, text, file):
        given = next(iter(list(YAML(typ="safe").load_all(text))), None)
        for name in re.findall(r"\$\{(\w+)\}", text):
            os.environ[name] = KEY if re.search("KEY|TOKEN|SECRET|PASSWORD", name) else self.provider.url
        if not isinstance(given, dict) or given.keys() & FOREIGN:
            return
        if "spec" in given:
            RecurringFlow.read(file or self.ws.write("flows/example.yaml", text))
        elif given.keys() >= {"name", "dataset"}:
            self.last_spec = given, file or self.ws.write("specs/example.yaml", text)
            self.run(self.check(*self.last_spec), *self.last_spec)
        elif given.keys() & SECTIONS:
            base, beside = self.last_spec or (BASE | {"objective": ["exact_match"]}, None)
            whole = (BASE if given.keys() & LAYERS else base) | given
            folder = beside.parent if beside else Path("specs")
            self.check(whole, self.ws.write(folder / "fragment.yaml", json.dumps(whole)))

    def check(self, spec, file):
        write_missing_data(spec["dataset"], file.parent)
        return self.ws.cli("check", file, "--json").json

    def run(self, plan, spec, file):
        if any(re.match(r"(answer_)?similarity|bertscore", step["signature"] or "") for step in plan["steps"]):
            return  # an encoder takes longer to load than all pages do to run
        if any("max_drop" in gate for gate in spec.get("gates", [])):
            self.run_file(file, baseline=self.run_file(file, baseline="none").run)
        else:
            self.run_file(file)

    def run_file(self, file, **options):
        report = self.with_local_judge_served(evalstack.run, file, **options)
        errors = self.ws.sql("SELECT metric, reason FROM score_lineage WHERE status = 'error'")
        assert report.status in ("passed", "failed"), (report.stopped, errors)
        assert any(result.scored or result.sample for result in report.results)
        return report

    def with_local_judge_served(self, function, *arguments, **options):
        """`check` holds a spec to what the local judge can do. A run then puts the provider in its place."""
        stand_in = self.ws.write("registry/models/local.yaml", "model: openai/gpt-4o-mini")
        try:
            return function(*arguments, **options)
        finally:
            stand_in.unlink()


def write_missing_data(dataset, folder):
    source = {"path": dataset} if isinstance(dataset, str) else dataset if isinstance(dataset, dict) else {}
    pattern = source.get("path") or source.get("traces")
    if not pattern or any(folder.glob(pattern)):
        return
    path = folder / re.sub(r"\*+", "sample", pattern)
    path.parent.mkdir(parents=True, exist_ok=True)
    if "traces" in source:
        path.write_text(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [TRACE]}]}]}))
    elif path.suffix in (".csv", ".tsv"):
        pd.DataFrame(SAMPLE).to_csv(path, index=False)
    elif path.suffix == ".xlsx":
        pd.DataFrame(SAMPLE).to_excel(path, index=False)
    elif path.suffix == ".parquet":
        pd.DataFrame(SAMPLE).to_parquet(path)
    else:
        path.write_text("\n".join(map(json.dumps, SAMPLE)))


@each_page
def test_examples_work(page, ws, loopback):
    Reader(ws, loopback).read(page)


@pytest.mark.parametrize("store_url", ["postgresql"], indirect=True)
def test_the_audit_queries_work_on_postgresql(ws, loopback):
    Reader(ws, loopback).read(ROOT / "docs" / "auditing.md")


def commands_in(script):
    """The arguments of each `evalstack`, up to a pipe or a redirection."""
    for line in script.replace("\\\n", " ").splitlines():
        for found in re.finditer(r"(?:^|[;&|(]|^\$)\s*(?:\w+=\S+\s+)*(?:\S*/)?evalstack( .*?)(?=\s\d?[|&;<>]|$)", line):
            yield shlex.split(found[1], comments=True)


def parse(arguments):
    command = typer.main.get_command(app)
    while hasattr(command, "commands") and arguments and not arguments[0].startswith("-"):
        assert arguments[0] in command.commands, f"There is no command `{arguments[0]}`."
        command, arguments = command.commands[arguments[0]], arguments[1:]
    with suppress(typer.Exit):  # --help and --version
        command.make_context("evalstack", arguments)


@each_page
def test_commands_parse(page):
    for block in blocks_of(page):
        is_script = block.language in ("sh", "bash", "shell", "console")
        steps = re.findall(r"\brun: (evalstack .*)", block.text)  # of a CI job
        for arguments in commands_in(block.text if is_script else "\n".join(steps)):
            try:
                parse(arguments)
            except Exception as error:
                pytest.fail(f"{block.where}: evalstack {shlex.join(arguments)}: {error}")


@pytest.mark.parametrize(
    "line", ["evalstack rnu a", "A=1 evalstack run a --frsh | cat", "ls && evalstack review import"]
)
def test_a_wrong_command_is_noticed(line):
    (arguments,) = commands_in(line)
    with pytest.raises(Exception, match=r"rnu|frsh|(?i:missing)"):
        parse(arguments)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("docs/reference/*.md"))], ids=lambda page: page.name)
def test_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page))):
        scheme, _, path, _, anchor = urlsplit(link)
        target = page.parent / unquote(path) if path else page
        if not scheme and (not target.exists() or (anchor and anchor not in anchors_of(target))):
            broken.append(link)
    assert not broken


def test_the_reference_is_current():
    pages = runpy.run_path(str(ROOT / "docs" / "generate.py"))["pages"]()
    stale = [path.name for path, text in pages.items() if not path.exists() or path.read_text("utf-8") != text]
    assert not stale, "Run `make docs`."
    assert set(ROOT.glob("docs/reference/*.md")) <= pages.keys()
