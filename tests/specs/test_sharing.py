import json

from support.workspace import rows

import evalstack
from evalstack.core.disk.yamltext import parse_yaml
from evalstack.specs.documents.redaction import redacted


def test_models_judges_and_prompts_are_shared_by_name(ws, provider):
    ws.write(".env", "SHARED_KEY=sk-from-dotenv-1234567\n")
    ws.write("registry/models/grader.yaml", json.dumps(provider.model(api_key="${SHARED_KEY}")))
    ws.write("registry/prompts/short.j2", "{% include 'house' %} {{ criteria }}: {{ output }}")
    ws.write("registry/prompts/house.j2", "House rules.")
    ws.write("registry/judges/tone.yaml", "rubric: {criteria: Polite, prompt: short}")
    ws.write(
        "specs/a.yaml",
        """
        name: a
        dataset: {cases: [{output: "costs ${SHARED_KEY}"}]}
        judge_model: grader
        judge: [{use: tone}, {use: tone, id: strict, criteria: Very polite}]
        """,
    )
    assert [result.metric for result in evalstack.run("specs/a.yaml").results] == ["tone", "strict"]
    sent = provider.take()
    assert sorted(request.body["messages"][-1]["content"] for request in sent) == [
        "House rules. Polite: costs ${SHARED_KEY}",
        "House rules. Very polite: costs ${SHARED_KEY}",
    ]
    assert sent[0].headers["Authorization"] == "Bearer sk-from-dotenv-1234567"

    ws.write("registry/prompts/house.j2", "New rules.")
    assert [step["version"] for step in ws.cli("check", "specs/a.yaml", "--json").json["steps"]] == [
        "tone@2",
        "strict@2",
    ]


def test_a_mistake_in_a_shared_file_names_that_file(ws):
    ws.write("registry/judges/tone.yaml", "rubric:\n  criteria: Polite\n  scael: [1, 3]\n")
    refusal = ws.refusal(rows(1), judge_model="openai/x", judge=[{"use": "tone"}])
    assert refusal == "registry/judges/tone.yaml:3: There is no option `scael` here. Did you mean `scale`?"


def test_stored_spec_text_holds_no_secret_and_stays_yaml():
    text = """\
models:
  a:
    api_key: "ab\\x63-typed"  # was api_key: older-one
    api_base: https://me:hunter2@host/v1
    headers: {X-Team: blue, Authorization: "Bearer ${TOKEN}"}
    params: {max_tokens: 5}
  b:
    api_key: >
      folded
  c: {api_key: "${KEY:-fallback}"}
dataset:
  cases:
    - output: private words
name: kept
"""
    stored = redacted(parse_yaml(text, "f"))
    for secret in ("typed", "older-one", "hunter2", "blue", "folded", "fallback", "private"):
        assert secret not in stored
    parsed = parse_yaml(stored, "f").data
    assert parsed["name"] == "kept"
    assert parsed["models"]["a"]["params"] == {"max_tokens": 5}
    assert parsed["models"]["a"]["headers"]["Authorization"] == "Bearer ${TOKEN}"


def test_each_run_reads_its_own_env_file_as_it_is_then(ws, provider):
    model = {"model": "openai/grader", "api_base": f"{provider.url}/v1"}
    spec = json.dumps({"name": "a", "dataset": rows(1), **provider.judging(model=model)})
    for team, key in (
        ("a", "sk-first-0123456789"),
        ("a", "sk-edited-0123456789"),
        ("b", "sk-other-0123456789"),
        ("c", ""),
    ):
        ws.write(f"{team}/.env", f"OPENAI_BASE_URL={provider.url}/v1\n" + (f"OPENAI_API_KEY={key}" if key else ""))
        evalstack.run(ws.write(f"{team}/specs/a.yaml", spec), fresh=True)
        assert [request.headers["Authorization"] for request in provider.take()] == [f"Bearer {key or 'none'}"]
