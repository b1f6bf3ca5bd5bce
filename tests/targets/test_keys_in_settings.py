"""Which values are secrets, wherever they come from. Every key here is made up."""

import ast
import itertools
import json
import os
import re
from base64 import b64encode

import pytest
from support.provider import Http, grade
from support.workspace import questions, rows

from evalstack.core.secrecy import redaction, secrets
from evalstack.core.secrecy.settings_secrets import hashed_settings, stored_settings
from evalstack.tasks.user_code.source_secrets import without_secrets


def key_for(*names):
    """Each test has its own, since a process forgets no secret."""
    return f"mk{secrets.fingerprint(repr(names))}Zq7Lm3Xs6V"


@pytest.mark.parametrize("end", ["return said", "raise RuntimeError(said)", "return os.environ.pop(NAME) and said"])
def test_a_key_that_a_target_loads_in_its_call_is_neither_stored_nor_judged(ws, provider, end):
    key, provider.answer = key_for(end), lambda _: grade(5)
    ws.write("app/keys", f"ACME_API_KEY={key}")
    source = f"""
        import os, dotenv
        NAME = "ACME_API_KEY"
        def answer(input):
            dotenv.load_dotenv("app/keys")
            said = "It is " + os.environ[NAME]
            {end}
        """
    ws.write("tasks/bot.py", source)
    ws.run(questions(1), targets={"bot": {"python": "answer"}}, **provider.judging({"rubric": {"criteria": "Kind."}}))
    seen = ws.everything_stored() + "".join(request.prompt for request in provider.received)
    assert "It is [secret" in seen
    assert key not in seen


def test_late_keys_are_scored_as_said_and_hidden_on_workers(ws):
    pytest.importorskip("prefect_dask")
    ws.write("app/bot", f"BOT_API_KEY={key_for('bot')}")
    ws.write("app/check", f"CHECK_API_KEY={key_for('check')}")
    source = """
        import os, dotenv
        def answer(input):
            return dotenv.load_dotenv("app/bot") and os.environ["BOT_API_KEY"]
        def leaks(output):
            dotenv.load_dotenv("app/check")
            return output.startswith("mk"), "Asked with " + os.environ["CHECK_API_KEY"]
        """
    ws.write("tasks/bot.py", source)
    ws.spec(questions(1), targets={"bot": {"python": "answer"}}, objective=["leaks"])
    assert ws.process("run", "spec.yaml", "--json", "--runner", "dask").json["results"][0]["value"] == 1
    stored = ws.everything_stored()
    assert "Asked with [secret:CHECK_API_KEY:" in stored
    assert key_for("bot") not in stored and key_for("check") not in stored


PEM = "-----BEGIN PRIVATE KEY-----\nKEY0\n-----END PRIVATE KEY-----\n"


@pytest.mark.parametrize(
    ("name", "form", "key"),
    [
        ("DB_PASSWORD_PROD", "KEY0", "Autumn2031"),
        ("DB_PASSWORD_2", "KEY0", "plainwordsonly"),
        ("DB_PASS", "KEY0", "Tr0ub4dor&3"),
        ("SHOP_PASS_EU", "KEY0", "Spring2031"),
        ("SHOP_PW", "KEY0", "Summer!time"),
        ("AUTH_HEADER", "Bearer KEY0", None),
        ("UPSTREAM", "Bearer KEY0", None),
        ("BOT_HEADER", "SSWS KEY0", None),
        ("BOT_LOGIN", "Basic " + b64encode(b"bob:Winter2031").decode(), "Winter2031"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-region=eu-west-1,x-honeycomb-team=KEY0", None),
        ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "Authorization=Bearer%20KEY0", None),
        ("CUSTOM_HEADERS", "X-Region: eu-west-1\nX-Api-Key: KEY0", None),
        ("SERVICE_ACCOUNT", json.dumps({"region": "eu-west-1", "private_key": PEM}), None),
        ("SHOP_CONFIG", json.dumps({"db": [{"region": "eu-west-1", "password": "KEY0"}]}), "Fall&2031"),
        ("SIGNING_PEM", PEM, None),
        ("BLOB_QUERY", "sv=2022-11-02&region=eu-west-1&sig=KEY0%3D", key_for("sas") + "="),
        ("JAVA_OPTS", "-Dregion=eu-west-1 -Dshop.api.key=KEY0", None),
        ("BOT_COOKIE", "region=eu-west-1; sessionid=KEY0; theme=dark", None),
        ("BOT_COOKIES", "sid=KEY0; region=eu-west-1", "q8w7e6r5t4"),
    ],
    ids=itertools.count(),  # pytest puts a test's id into the environment
)
def test_a_secret_in_a_variable_is_hidden_and_what_stands_beside_it_is_not(name, form, key):
    key = key or key_for(name)
    secrets.remember_variable(name, form.replace("KEY0", key.removesuffix("=")), is_in_spec=False)
    assert redaction.masked_error(f"PRIVATE eu-west-1 refused {key}") == "PRIVATE eu-west-1 refused [secret]"
    assert redaction.masked(key).startswith(f"[secret:{name}:")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("FIRST_PASS", "gpt-4o-mini"),
        ("MUST_PASS", "faithfulness"),
        ("PASS_RATE", "0.950000"),
        ("PASSWORD_MIN_LENGTH", "12345678"),
        ("CACHE", "key: shop-${{ github.sha }}"),
        ("CI_COMMIT_MESSAGE", "auth: Office365 login fixed"),
        ("SHOP_PROMPT", "Plans: Basic $10/month. Day pass: $15/person"),
        ("BYPASS", "Cache2031"),
        ("API_KEY_HEADER", "X-Shop-Key"),
        ("SHOP_HEADERS", "x-model=gpt-4o-2024-08-06"),
        ("SHOP_CONFIG", '{"model": "claude-3-5-sonnet", "sort_key": "price"}'),
        ("OTEL_RESOURCE_ATTRIBUTES", "service.version=3f2b8c1e77aa4c0d9e55"),
    ],
)
def test_an_ordinary_variable_is_no_secret(name, value):
    before = secrets.known()
    secrets.remember_variable(name, value, is_in_spec=False)
    assert secrets.known() == before


@pytest.mark.parametrize(
    ("name", "value"), [("secret", "green-otter-window"), ("auth", "svc:correcthorse"), ("key", "oursharedphrase")]
)
def test_a_passphrase_that_counts_in_a_version_is_still_hidden_in_answers(name, value):
    hashed_settings({name: value})
    assert value not in redaction.masked(f"I was called with {value}")


def test_a_password_of_letters_alone_is_hidden_in_errors():
    secrets.remember_variable("SHOP_PASS", "swordtail", is_in_spec=False)
    assert secrets.scrub("Refused swordtail") == "Refused [secret]"


def test_a_request_stores_no_password_and_no_cookie_that_an_error_quotes(ws, provider):
    session = key_for("cookie")
    provider.answer = lambda _: Http(400, {"detail": f"session {session} has expired"})
    body = {"user": "bob", "pass": "Fall-2031-x", "form": "user=bob&pw=Fall2031y", "auth": {"pin": "Fall2031z"}}
    http = {"url": provider.url, "headers": {"Cookie": f"shop={session}; theme=dark"}, "body": body}
    ws.run(questions(1), targets={"bot": {"http": http}}, objective=["exact_match"])
    assert "session [secret] has expired" in ws.scores("exact_match", "reason")["c0"]
    assert not re.search("Fall-?2031", ws.everything_stored())


@pytest.mark.parametrize(
    "setting",
    [
        lambda value: {"auth": {"role": value}},
        lambda value: {"auth": value},
        lambda value: {"auth": [value]},
        lambda value: {"credentials": {"tenant": value}},
        lambda value: {"signature": f"Regards, {value}"},
        lambda value: {"filter": {"key": value}},
        lambda value: {"password_policy": f"{value}-2031-rules"},
        lambda value: {"properties": {"password": {"description": value}}},
    ],
)
def test_a_setting_under_a_secrets_name_counts(setting):
    assert hashed_settings(setting("lodger")) != hashed_settings(setting("tenant9"))


@pytest.mark.parametrize(
    "setting",
    [
        lambda key: {"auth": {"role": "lodger", "token": key}},
        lambda key: {"auth": key},
        lambda key: {"api_keys": [key]},
        lambda key: {"signature": key},
    ],
)
def test_a_new_key_beside_it_does_not(setting):
    first, second = (hashed_settings(setting(key_for(number))) for number in (1, 2))
    assert first == second
    assert key_for(1) not in repr(stored_settings(first))


def test_a_model_is_asked_again_after_a_change_within_auth_or_of_a_sign_off(ws, provider):
    provider.answer = lambda _: "fine"
    for role, name, calls in (("lodger", "Ann", 1), ("lodger", "Ann", 0), ("owner", "Ann", 1), ("owner", "Bo", 1)):
        model = provider.model(params={"extra_body": {"auth": {"role": role}, "signature": f"Regards, {name}"}})
        ws.run(questions(1), targets={"bot": {"model": model}}, objective=["exact_match"])
        assert len(provider.take()) == calls


@pytest.mark.parametrize(
    "line",
    [
        "auth = ('svc_eval', 'opensesame1x')",
        "get(url, auth=HTTPBasicAuth('svc_eval', 'opensesame1x'))",
        "server.login('svc_eval', 'opensesame1x')",
        "found = os.environ.get('DB_PASSWORD', 'opensesame1x')",
        "found = os.getenv('DB_PASS', default='opensesame1x')",
        "password = os.getenv('svc_eval', 'opensesame1x')",
        "password = os.getenv('svc_eval') or 'opensesame1x'",
        "password = 'opensesame1x' if live else None",
        "user, password = 'svc_eval', 'opensesame1x'",
        "password = SecretStr('opensesame1x')",
        "secret = b'opensesame1x'",
        "secret = 'opensesame1x'.encode()",
        "credentials = {'user': 'svc_eval', 'pin': 'opensesame1x'}",
        "request.add_header('X-Api-Key', 'opensesame1x')",
        "assert password == 'opensesame1x'",
        "connect(host, 'svc_eval', 'Opensesame2031')",
        "connect(host, 'svc_eval', 'opensesame!7')",
        "client('s3', 'wJalrXopensesame/K7MDENG/bPxRfiCYzz91kLm')",
    ],
    ids=itertools.count(),
)
def test_a_password_in_a_functions_source_is_hidden(line):
    stored = without_secrets(ast.parse(line))
    assert "pensesame" not in stored
    assert ("svc_eval" in stored) == ("svc_eval" in line)


@pytest.mark.parametrize(
    "line",
    [
        "api_key = os.environ.get('SHOP_API_KEY', '')",
        "password = Path('secrets/db.txt').read_text()",
        "token = reply['access_token'].strip('=')",
        "model = os.getenv('MODEL', 'TheBloke/Mixtral-8x7B-Instruct')",
        "fields = ('password', 'address')",
        "done = token == '<eos>' or text.replace('secret', 'hidden')",
        "found = re.findall('[A-Z]{3}\\\\d{4}', text.decode('ISO-8859-1'))",
        "scale = {'pass': 'It is polite.', 'fail': 'It is rude.'}",
    ],
)
def test_ordinary_source_is_stored_as_it_is(line):
    assert without_secrets(ast.parse(line)) == ast.unparse(ast.parse(line))


def test_a_password_in_a_given_function_is_in_neither_its_version_nor_its_error(ws):
    def bot():
        raise RuntimeError("Refused " + os.environ.get("SHOP_DB_PASSWORD", "Summer2031!y"))

    ws.run(rows(1), {"target": bot}, objective=["exact_match"])
    stored = ws.everything_stored()
    assert "Refused [secret]" in stored
    assert "Summer2031" not in stored
