"""Who may read, label, edit and run."""

import json

import httpx
from support.web import ServedApp

TOKEN = "a+token/of-some-length"


def test_other_hosts_and_sites_are_refused(ws, app):
    assert app.client.get("/", headers={"Host": "rebound.example"}).status_code == 400
    for origin in ("", "http://other.example", "null"):
        assert app.editor.post("/runs/latest/review", headers={"Origin": origin}).status_code == 403
    assert "EVALSTACK_UI_TOKEN" in ws.cli("ui", "--host", "0.0.0.0", code=2).err


def test_the_review_token(ws):
    with ServedApp(ws.store, token=TOKEN) as app:
        client = app.client
        assert [client.get(path).status_code for path in ("/", "/static/keys.js", "/?token=wrong")] == [401] * 3
        assert client.get(f"/compare?token={TOKEN}&a=").headers["location"] == "/compare?a="
        assert client.get("/").status_code == 200


def test_the_printed_address_has_the_edit_token(ws):
    served = ws.start("ui", "--port", "0", "--json", env={"EVALSTACK_UI_TOKEN": TOKEN})
    printed = json.loads("".join(served.stdout.readline() for _ in range(4)))
    with httpx.Client(follow_redirects=True) as client:
        assert client.get(printed["url"]).status_code == 401
        assert TOKEN not in printed["edit_url"]
        assert client.get(printed["edit_url"]).status_code == 200
