"""Hiding a secret changes no score, and hides no change."""

import re

from support.provider import Http
from support.workspace import questions


def service(provider, path="/chat", **http):
    return {"bot": {"http": {"url": provider.url + path, **http}, "version": "1"}}


def test_an_answer_keeps_a_headers_setting_and_loses_its_key(ws, provider):
    headers = {"X-Tenant": "acme-corp-2024", "X-Key": "wordy-key-2024", "X-Other": "a1b2c3d4e5f6g7h8i9"}
    provider.answer = lambda _: Http(200, {"output": " ".join(headers.values())})
    ws.run(questions(1), targets=service(provider, headers=headers), objective=[{"contains": "acme-corp-2024"}])
    stored = ws.audit("contains", "c0")["produced"]["fields"]["output"]
    assert re.fullmatch(r"acme-corp-2024 \[secret:X-Key:\w{8}] \[secret:X-Other:\w{8}]", stored)
    assert ws.scores("contains") == {"c0": 1}


def test_a_setting_that_could_be_a_key_is_hidden_but_its_change_shows(ws, provider):
    provider.answer = lambda _: Http(200, {"output": "a"})
    for name in ("support-prompt-v1", "support-prompt-v2"):
        for target in (
            service(provider, body={"prompt_key": name}),
            service(provider, f"/chat?prompt_key={name}"),
            service(provider, f"/{name}-b/chat", headers={"X-Model": f"{name}-b"}),
        ):
            ws.run(questions(1), targets=target, objective=["exact_match"])
            assert len(provider.take()) == 1
        assert not [
            content for (content,) in ws.sql("SELECT content FROM versions") if name in content.replace(f"{name}-b", "")
        ]


def test_a_new_key_is_no_change(ws, provider):
    provider.answer = lambda _: Http(200, {"output": "a"})
    for key in ("a1b2c3d4e5f6g7h8i9", "z1b2c3d4e5f6g7h8i9"):
        target = service(provider, f"/chat?bot_key={key}", body={"bot_key": key, "token": f"word-{key[0]}"})
        ws.run(questions(1), targets=target, objective=["exact_match"])
    assert len(provider.received) == 1
