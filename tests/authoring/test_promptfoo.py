import json

import evalstack


def convert(ws, config):
    ws.write("promptfooconfig.yaml", json.dumps(config))
    return ws.cli("init", "--from", "promptfooconfig.yaml", "--json").json


def local(provider, **config):
    return {
        "id": "openai:chat:gpt-4o-mini",
        "config": {"apiBaseUrl": f"{provider.url}/v1", "apiKeyEnvar": "LOOPBACK_KEY", **config},
    }


def verdicts(run):
    frame = run.to_frame()
    return {(row.case_id, row.metric): row.value for row in frame[frame.status == "scored"].itertuples()}


def test_checks_that_differ_from_case_to_case(ws, provider):
    provider.answer = lambda request: '{"score": "pass"}' if "You grade" in request.prompt else request.prompt
    ws.write("more.csv", 'word,__expected,__expected2\nCSV,Say CSV,"icontains-any: x, csv"\n')
    config = {
        "prompts": ["Say {{ word }}{{ unset }}"],
        "providers": [local(provider, seed=3)],
        "defaultTest": {"assert": [{"$ref": "#/assertionTemplates/clean"}], "options": {"provider": local(provider)}},
        "assertionTemplates": {"clean": {"type": "not-contains", "value": "${secret}"}},
        "tests": [
            {
                "vars": {"word": ["Hi", "hi"]},
                "assert": [{"type": "contains", "value": "Hi"}, {"type": "contains", "value": "{{ word }}"}],
            },
            {
                "vars": {"word": "x"},
                "assert": [{"type": "equals", "value": "say x"}, {"type": "llm-rubric", "value": "Is short"}],
            },
            "file://more.csv",
        ],
    }
    converted = convert(ws, config)
    assert not [note for note in converted["notes"] if "Not carried" in note]
    run = evalstack.run(converted["spec"])
    assert verdicts(run) == {(f"test-{n}", "not_contains"): 0 for n in (1, 2, 3, 4)} | {
        ("test-1", "contains"): 1,
        ("test-2", "contains"): 0,
        ("test-1", "contains_2"): 1,
        ("test-2", "contains_2"): 1,
        ("test-3", "equals"): 0,
        ("test-3", "llm_rubric"): 1,
        ("test-4", "equals"): 1,
        ("test-4", "icontains_any"): 1,
    }
    assert [gate.metric for gate in run.gates if not gate.passed] == ["contains", "equals"]
    assert {name: provider.received[0].body[name] for name in ("temperature", "seed")} == {"temperature": 0, "seed": 3}


def test_whatever_is_not_carried_over_is_listed(ws):
    config = {
        "prompts": ["Say {{ word.trim() }}", "file://prompt.js", "Plain {{ word | dump }}"],
        "providers": [
            "exec:./bot.sh",
            {"id": "anthropic:messages:claude-x", "config": {"apiKey": "sk-typed-1234567890", "showThinking": False}},
        ],
        "redteam": {},
        "tests": [
            {
                "vars": {"word": "file://gone.md"},
                "threshold": 0.5,
                "options": {"storeOutputAs": "x"},
                "assert": [
                    {"type": "javascript", "value": "true"},
                    {"type": "is-json", "transform": "output"},
                    {"type": "regex", "value": "a"},
                ],
            }
        ],
    }
    converted = convert(ws, config)
    notes, text = "\n".join(converted["notes"]), (ws.folder / converted["spec"]).read_text()
    words = [
        "calls JavaScript",
        "prompt.js",
        "exec:./bot.sh",
        "`apiKey`",
        "showThinking",
        "redteam",
        "gone.md",
        "threshold",
        "storeOutputAs",
        "`javascript`",
        "`transform`",
    ]
    assert [word for word in words if word not in notes or word not in text] == []
    assert "sk-typed" not in text
    assert [step["step"] for step in ws.cli("check", converted["spec"], "--json").json["steps"]] == [
        "call: claude-x",
        "regex",
    ]


def test_scenarios_prompt_files_and_a_service(ws):
    ws.write("prompts.txt", "One {{ a }}\n---\nTwo {{ a }} {{ b }}\n")
    service = {
        "id": "https",
        "config": {"url": "http://127.0.0.1:1/x", "body": {"q": "{{prompt}}"}, "transformResponse": "json.data.text"},
    }
    scenario = {
        "config": [{"vars": {"a": 1}}, {"vars": {"a": 2}}],
        "tests": [{"vars": {"b": 3}, "assert": [{"type": "select-best", "value": "Wit"}]}],
    }
    converted = convert(ws, {"prompts": "file://prompts.txt", "providers": [service], "scenarios": [scenario]})
    plan = ws.cli("check", converted["spec"], "--json").json
    assert (plan["cases"], plan["steps"][-1]["after"]) == (2, ["call: prompt1", "call: prompt2"])
    assert "q: Two {{ a }} {{ b }}" in (ws.folder / converted["spec"]).read_text()
