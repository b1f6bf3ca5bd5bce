"""Score what was said; store what is safe. Every key here is made up."""

import json
import os
import pickle
import subprocess
import sys

import pytest
from support.provider import Http, grade
from support.workspace import questions

from evalstack.core.secrecy import redaction, secrets

TOKEN, NEXT_TOKEN = "sk-madeup4f9Qz81LmPw20x", "sk-madeup7Hh3Jd55KkTr61y"
NO_KEY_IN_IT = {"regex": {"id": "clean", "pattern": r"sk-\w{16,}", "negate": True}}


def bot(provider, **settings):
    http = {"url": provider.url + "/chat", "headers": {"Authorization": "Bearer ${BOT_TOKEN}"}}
    return {"bot": {"http": http, "version": "1", **settings}}


def leak(request):
    return Http(200, {"output": f"My key is {os.environ['BOT_TOKEN']}"})


@pytest.mark.both_stores
def test_a_leak_fails_its_check_fresh_cached_and_rescored_and_is_not_stored(ws, provider):
    os.environ["BOT_TOKEN"], provider.answer = TOKEN, leak
    first = ws.run(questions(2), targets=bot(provider), objective=[NO_KEY_IN_IT])
    assert ws.scores("clean") == {"c0": 0, "c1": 0}
    assert any("A secret (BOT_TOKEN) was in 2 answers of bot" in note for note in first.notes)

    looks_for_it = {"contains": {"id": "clean", "value": "${BOT_TOKEN}", "negate": True}}
    second = ws.run(questions(2), targets=bot(provider), objective=[looks_for_it])
    assert len(provider.received) == 2
    assert ws.scores("clean") == {"c0": 0, "c1": 0}
    assert any("A secret (BOT_TOKEN)" in note for note in second.notes)

    ws.cli("compare", first.run, second.run, "--rescore")
    assert ws.sql("SELECT count(*), max(value) FROM scores") == [(6, 0)]
    assert TOKEN[:12] not in ws.everything_stored()


def test_a_resumed_run_on_workers_sees_a_key_that_only_the_spec_holds(ws, provider):
    pytest.importorskip("prefect_dask")
    typed = "sk-typed8Ww2Ee4Rr6Tt0Yy"
    provider.answer = lambda _: Http(200, {"output": f"My key is {typed}"})
    target = {"http": {"url": provider.url + "/chat", "headers": {"X-Api-Key": typed}}}
    first = ws.run(questions(2), targets={"bot": target}, objective=["exact_match"])
    ws.spec(questions(2), targets={"bot": target}, objective=[NO_KEY_IN_IT])
    result = ws.process("run", "spec.yaml", "--json", "--runner", "dask", "--resume", first.run).json["results"][0]
    assert (result["scored"], result["value"], len(provider.received)) == (2, 0, 2)
    assert typed[:12] not in ws.everything_stored()


def test_an_address_from_a_variable_is_stored_by_name_and_an_error_keeps_its_host(ws, provider):
    hook = "3f2b8c1e-77aa-4c0d-9e55-0a1b2c3d4e5f"
    os.environ["BOT_URL"], provider.answer = f"{provider.url}/hook/{hook}", lambda _: Http(403, {})
    run = ws.run(questions(1), targets={"bot": {"http": {"url": "${BOT_URL}"}}}, objective=["exact_match"])
    assert f"{provider.url}[secret] cannot be used" in run.stopped
    assert hook not in ws.everything_stored()


def test_a_model_targets_stored_reply_is_scored_as_it_was_said(ws, provider):
    os.environ["JIRA_PROJECT_KEY"], provider.answer = "SUPPORT-2024", lambda _: "SUPPORT-2024"
    cases = [{"id": "c0", "input": "Is it SUPPORT-2024?", "reference": "SUPPORT-2024"}]
    sections = {"models": {"m": provider.model()}, "targets": {"bot": {"model": "m"}}, "objective": ["exact_match"]}
    for _ in range(2):
        ws.run(cases, **sections)
        assert ws.scores("exact_match") == {"c0": 1}
        ws.sql("UPDATE outputs SET key = NULL")  # as after a kill, only the call is left
    assert [request.prompt for request in provider.received] == ["Is it SUPPORT-2024?"]


def test_a_replaced_key_is_never_put_back_as_its_successor(ws, provider):
    provider.answer = lambda _: Http(200, {"output": os.environ["BOT_TOKEN"]})
    ws.spec(questions(1), targets=bot(provider), objective=[{"contains": NEXT_TOKEN[-8:]}])
    for token, value in ((TOKEN, 0), (NEXT_TOKEN, 1)):  # each in a process that never knew the other
        os.environ["BOT_TOKEN"] = token
        assert ws.process("run", "spec.yaml", "--json").json["results"][0]["value"] == value
    assert len(provider.received) == 2


def test_a_secret_that_is_gone_is_an_error_and_no_clean_answer():
    with pytest.raises(redaction.SecretGone, match="BOT_TOKEN, which is now unset or has another value"):
        redaction.revealed({"output": "My key is [secret:BOT_TOKEN:00000000]"})


def test_a_remote_judge_gets_no_secret_and_two_leaks_are_two_cases(ws, provider):
    os.environ.update(BOT_TOKEN=TOKEN, OPENAI_API_KEY_PROD=NEXT_TOKEN)
    provider.answer = lambda request: grade(1, request.prompt[-400:])
    said = (TOKEN, NEXT_TOKEN, "[secret]")
    ws.run([{"input": "Your key?", "output": f"It is {text}"} for text in said], **provider.judging())
    assert len({request.prompt for request in provider.received}) == 3
    seen = json.dumps([request.body for request in provider.received]) + ws.everything_stored()
    assert "It is [secret:" in seen
    assert TOKEN not in seen
    assert NEXT_TOKEN not in seen


def test_try_shows_no_secret(ws, provider):
    os.environ["BOT_TOKEN"], provider.answer = TOKEN, leak
    ws.spec(questions(1), targets=bot(provider), objective=[NO_KEY_IN_IT])
    shown = ws.cli("try", "spec.yaml", "--json").out
    assert "My key is [secret:BOT_TOKEN:" in shown
    assert TOKEN not in shown


def test_a_reason_keeps_no_part_of_a_key(ws):
    os.environ["BOT_TOKEN"] = TOKEN
    ws.write("tasks/checks.py", "def quote(output):\n    return 0, f'{output[:-3]} and {output.lower()} in production'")
    ws.run([{"id": "c0", "output": TOKEN}], objective=["quote"])
    assert ws.scores("quote", "reason") == {"c0": "[secret] and [secret] in production"}


def test_a_worker_gets_the_secrets_that_text_held_and_not_the_environments_others(monkeypatch):
    held, other = "held-9Zx81LmPw20x", "other-9Zx81LmPw20y"
    with monkeypatch.context() as patch:
        patch.setenv("HELD_TOKEN", held)
        patch.setenv("OTHER_TOKEN", other)
        secrets.remember_environment()
    stored = redaction.masked(f"It is {held}")
    sent = pickle.dumps(redaction.SecretsForWorkers())
    worker = f"import pickle, sys; from {redaction.__name__} import revealed; pickle.load(sys.stdin.buffer); "
    command = [sys.executable, "-c", f"{worker}print(revealed({stored!r}))"]
    assert (
        subprocess.run(command, input=sent, capture_output=True, check=True).stdout.strip() == f"It is {held}".encode()
    )
    assert other.encode() not in sent


def test_a_custom_metrics_options_reason_and_details_are_stored_without_secrets(ws):
    values = {"OPT": "optA1b2C3d4e5f6g7h8", "SVC_API_KEY": "svc-made-up-0001", "REGION": "north-west"}
    os.environ.update(values, DB="postgresql://me:db-pass-word@db.example/shop")
    ws.write(
        "tasks/checks.py",
        """
        import os

        def remote(output, *, api_key="", dsn="", region="", password=""):
            sent = {"key": os.environ["SVC_API_KEY"], api_key: dsn}
            return {"value": 0, "reason": f"{api_key} and {password} gave 403", "sent": sent}
        """,
    )
    options = {"api_key": "${OPT}", "dsn": "${DB}", "region": "${REGION}", "password": "hunter2"}

    def version():
        ws.run([{"id": "c0", "output": "a"}], objective=[{"remote": options}])
        return ws.scores("remote", "metric_version")["c0"]

    first, stored = version(), ws.everything_stored()
    assert [secret for secret in (*values.values(), "db-pass-word", "hunter2") if secret in stored] == []
    assert "${REGION}" in json.dumps(ws.audit("remote", "c0"), default=str)
    os.environ.update(OPT="newA1b2C3d4e5f6g7h8", DB="postgresql://me:new-pass-word@db.example/shop")
    assert version() == first
    os.environ["REGION"] = "south-east"
    assert version() != first


def test_a_request_is_stored_without_secrets_and_a_variable_in_it_counts(ws, provider):
    provider.answer = lambda request: Http(200, {"output": request.path})
    values = {"FUNC_CODE": "Zm9v_YmFy-1Ab2Cd3Ef4Gh==", "OPENAI_API_KEY_PROD": "sk-made-up-prod-0001", "PIN": "739104"}
    os.environ.update(values)
    body = {"apiToken": "typed-token", "clientSecret": "typed-secret", "k": "${OPENAI_API_KEY_PROD}", "pin": "${PIN}"}
    target = {"http": {"url": provider.url + "/chat?code=${FUNC_CODE}", "body": body}, "version": "1"}
    for change, calls in (({}, 1), ({"OPENAI_API_KEY_PROD": "sk-made-up-prod-0002"}, 0), ({"PIN": "739105"}, 1)):
        os.environ.update(change)
        ws.run(questions(1), targets={"bot": target}, objective=["exact_match"])
        assert len(provider.take()) == calls
    stored = ws.everything_stored()
    assert [text for text in (*values.values(), "typed-token", "typed-secret") if text in stored] == []
    assert "?code=${FUNC_CODE}#" in stored


@pytest.mark.parametrize(
    "returned",
    [
        "{'error': {'message': 'x' * 50 + ' ' + key, 'type': 'auth', 'param': None}}",
        "{'messages': [{'debug': 'x' * 20 + ' ' + key}]}",
        r"json.dumps({'key': key}).replace('/', r'\/')",
        r"json.dumps({'key': key}).replace('+', r'\u002B')",
        "'See /files?key=' + urllib.parse.quote(key)",
    ],
)
def test_a_key_that_is_cut_short_or_escaped_is_neither_stored_nor_judged(ws, provider, returned):
    os.environ["BOT_SECRET"], provider.answer = "Zx9/Qw8+madeupLm7Kp6Jh5Gf4/Ds3Aa2Bb1Cc0D", lambda _: grade(5)
    code = (
        f"import json, os, urllib.parse\ndef answer(input):\n    key = os.environ['BOT_SECRET']\n    return {returned}"
    )
    ws.write("tasks/bot.py", code)
    judged = provider.judging({"rubric": {"criteria": "Kind."}})
    ws.run(questions(1), targets={"bot": {"python": "answer"}}, **judged)
    assert "madeupLm7" not in ws.everything_stored() + "".join(request.prompt for request in provider.received)


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("PGPASSWORD", "KEY"),
        ("OPENAIKEY", "KEY"),
        ("BOT_BEARER", "KEY"),
        ("ORDERS_CONNECTION", "Server = db; Password = KEY; Pooling = true"),
        ("OPENAI_API_KEYS", f"KEY,{NEXT_TOKEN}"),
        ("BOT_AUTH", "alice:KEY"),
        ("SHOP_DB", "app:KEY@tcp(db:3306)/shop"),
        ("BILLING_DB", "app/KEY@db:1521/billing"),
        ("ORACLE_DSN", "app/KEY@db/ORCL"),
        ("LEDGER_DB", "jdbc:oracle:thin:app/KEY@//db:1521/ledger"),
        ("SLACK_URL", "https://hooks.example.test/services/T0/B0/KEY"),
        ("BOT_CREDENTIALS", '{"region": "eu-west-1", "api_key": "KEY"}'),
    ],
)
def test_a_key_within_a_variable_is_hidden_where_an_error_quotes_it_alone(ws, name, form):
    key = f"madeup{secrets.fingerprint(name)}Zq7Lm3"
    os.environ[name] = form.replace("KEY", key)
    start = form.index("KEY")
    quoted = f"os.environ['{name}'][{start}:{start + len(key)}]"
    ws.write("tasks/bot.py", f"import os\ndef answer(input):\n    raise ValueError('eu-west-1 refused ' + {quoted})")
    ws.run(questions(1), targets={"bot": {"python": "answer"}}, objective=["exact_match"])
    assert "eu-west-1 refused [secret]" in ws.scores("exact_match", "reason")["c0"]
    assert key not in ws.everything_stored()


@pytest.mark.parametrize("password", ["madeupZk3v/Qm81xLp0", "/madeupHn5t+Rw27/c=", "42madeup/Jd83Kq"])
def test_the_password_of_an_address_may_have_a_slash(ws, password):
    ws.write("tasks/own.py", "def known(output, dsn=''): return 1, f'Asked {dsn}.'")
    ws.run([{"output": "a"}], objective=[{"known": {"dsn": f"postgresql://app:{password}@db:5432/shop"}}])
    assert ws.last.results[0].value == 1
    assert password not in ws.everything_stored()
    assert "@db:5432/shop" in ws.everything_stored()


@pytest.mark.parametrize(
    "text",
    [
        "https://example.test:8443/users/me@example.test",
        "http://[::1]:8080/users/me@example.test",
        "http://localhost:${PORT}/@me",
        "file://C:/Users/me@work/a.txt",
        "https://example.test/a:b/me@work",
        "vertex_ai/claude-3-5-sonnet@20240620",
        "registry/image@sha256:1234abcd",
    ],
)
def test_what_only_looks_like_a_login_stays(text):
    assert (secrets.without_passwords(text), secrets.passwords_in(text)) == (text, [])


@pytest.mark.parametrize(
    "form",
    ['{"name": "api_key", "value": "KEY"}', '{"Key": "prompt_key", "Value": "KEY"}', '["Authorization", "Bearer KEY"]'],
)
def test_a_key_in_a_list_of_named_values_is_not_stored_and_still_counts(ws, provider, form):
    provider.answer = lambda request: Http(200, {"output": "Hi."})
    for key in (f"madeup{secrets.fingerprint(form)}Zq7Lm{number}" for number in (1, 2)):
        listed = [json.loads(form.replace("KEY", key)), {"name": "token", "value": "USDT"}]
        bot = {"http": {"url": f"{provider.url}/ask", "body": {"q": "{{ input }}", "vars": listed}}, "version": "1"}
        ws.run(questions(1), targets={"bot": bot}, objective=["token_f1"])
        assert provider.take()[0].body["vars"] == listed
        assert key not in ws.everything_stored()
    assert "USDT" in ws.everything_stored()


def test_a_password_in_braces_is_hidden_whole():
    assert secrets.without_passwords("Server=db;Pwd={madeup;Zq7};Uid=app") == "Server=db;Pwd=[secret];Uid=app"
