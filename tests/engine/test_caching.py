import pytest
from support.provider import KEY, Http, grade
from support.workspace import rows


@pytest.mark.both_stores
def test_only_what_changed_is_judged_again(ws, provider):
    data = rows(30)
    assert ws.run(data, **provider.judging()).result("quality").value == 0.75
    assert len(provider.take()) == 30

    renamed = {"rubric": {"id": "other", "criteria": "It is right.", "pass_at": 0.8, "sample": 1, "when": "true"}}
    data = [row | {"note": "unread"} for row in data[::-1]]
    result = ws.run(data, **provider.judging(renamed, model=provider.model(concurrency=2, api_key="other"))).results[0]
    assert (result.reused, result.value, result.details["mean"]) == (30, 0, 0.75)
    assert provider.take() == []

    data[4]["output"] = "edited"
    assert ws.run(data, **provider.judging()).result("quality").reused == 29
    assert ["edited" in request.prompt for request in provider.take()] == [True]


@pytest.mark.both_stores
def test_fresh_reuses_nothing_and_the_newest_score_wins_afterwards(ws, provider):
    first = ws.run(rows(3), **provider.judging())
    provider.answer = lambda _: grade(1)
    assert ws.run(options={"fresh": True}).result("quality").value == 0
    assert ws.run().result("quality").value == 0
    assert len(provider.take()) == 6
    assert set(first.to_frame().value) == {0.75}


def test_an_error_is_passed_on_and_never_reused(ws, provider):
    provider.answer = lambda request: "Hm." if "reply-00001" in request.prompt else grade(5)
    sections = provider.judging() | {"objective": [{"rouge": {"when": "quality > 0.5"}}]}
    run = ws.run(rows(4), **sections)
    assert run.status == "incomplete"
    assert [(result.value, result.scored, result.errors) for result in run.results] == [(1, 3, 1)] * 2
    assert ws.scores("rouge", "reason")["c1"] == "`quality` has an error on this case."
    assert ws.run(rows(4), **sections, max_error_rate=0.25).status == "passed"

    provider.take()
    provider.answer = lambda _: grade(5)
    assert ws.run().result("rouge").scored == 4
    assert len(provider.take()) == 1


def test_check_shows_what_a_run_then_does(ws, provider):
    judge = provider.judging(
        {"rubric": {"criteria": "Right.", "when": "exact_match == 0"}}, model=provider.model("openai/gpt-4o-mini")
    )
    ws.spec(rows(20, wrong=range(5)), objective=["exact_match"], **judge)

    def forecast():
        plan = ws.cli("check", "spec.yaml", "--json").json
        return [
            (step["version"], step["after"], step["cached"], step["to_compute"], step["calls"])
            for step in plan["steps"]
        ]

    assert forecast() == [("exact_match@1", [], 0, 20, 0), ("rubric@1", ["exact_match"], 0, 5, 5)]
    assert "about 5 calls" in ws.cli("check", "spec.yaml").out
    assert not (ws.folder / "store.db").exists()
    assert ws.run().usage.calls == 5
    assert forecast() == [("exact_match@1", [], 20, 0, 0), ("rubric@1", ["exact_match"], 5, 0, 0)]


def test_a_change_of_served_model_is_reported(ws, provider):
    ws.run(rows(2), **provider.judging())
    provider.served = "served-2026-09-09"
    assert "served-2026-01-01 (2), served-2026-09-09 (1)" in ws.run(rows(3), **provider.judging()).notes[0]


@pytest.mark.both_stores
def test_no_secret_is_kept(ws, provider):
    provider.answer = lambda _: grade(3, f"You sent {KEY}.")
    base = provider.url.replace("//", "//user:url-password-1@") + "/v1"
    ws.run(rows(2), **provider.judging(model=provider.model(api_key=KEY, headers={"X-Org": "org-header-value"})))
    ws.run(rows(2), **provider.judging(model=provider.model(api_base=base)))
    stored = ws.everything_stored()
    assert "You sent [secret:" in stored
    assert [secret for secret in (KEY, "url-password-1", "org-header-value") if secret in stored] == []


@pytest.mark.parametrize("place", ["headers", "url", "body"])
def test_services_that_differ_only_in_a_key_never_share_outputs(ws, provider, place):
    def service(key):
        parts = {"headers": {"X-Api-Key": key}, "url": f"{provider.url}/?api_key={key}", "body": {"api_key": key}}
        return {"http": {"url": provider.url, place: parts[place]}}

    provider.answer = lambda request: Http(200, {"output": "a"})
    targets = {name: service(f"app-{name}-1234567890abcdef") for name in ("old", "new")}
    ws.run(rows(1), targets=targets, objective=["exact_match"])
    assert "one would get the other's outputs" in ws.cli("run", "spec.yaml", "--resume", "latest", code=2).err
    versioned = {name: target | {"version": "1"} for name, target in targets.items()}
    assert "would share outputs" in ws.refusal(rows(1), targets=versioned, objective=["exact_match"])
