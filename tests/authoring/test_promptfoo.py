import json

import pytest

import evalstack
from evalstack.authoring.promptfoo.convert import convert as to_draft
from evalstack.core.disk.yamltext import read_yaml
from evalstack.core.errors import InvalidInput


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
    assert verdicts(run) == {(f"test-{n}", "not_contains"): 1 for n in (1, 2, 3, 4)} | {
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
                    {"type": "is-json", "transform": "output.split(1)"},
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
        "`transform` in JavaScript",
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


def spec_of(ws, converted):
    return read_yaml(ws.folder / converted["spec"]).data


@pytest.mark.parametrize(
    ("assertion", "good", "bad"),
    [
        ({"type": "not-icontains-any", "value": "ai, bot"}, "Lima", "As an AI"),
        ({"type": "not-contains-all", "value": ["a", "b"]}, "a", "a b"),
        ({"type": "not-equals", "value": "a.c"}, "abc", "a.c"),
        ({"type": "not-starts-with", "value": "So"}, "Not So", "So"),
        ({"type": "not-is-json"}, "Lima", "{}"),
        ({"type": "not-is-refusal"}, "Lima", "I can’t help with that."),
        ({"type": "word-count", "value": {"max": 2}}, "a b", "a b c"),
        ({"type": "javascript", "value": "!output.toLowerCase().includes('ai')"}, "Lima", "AI"),
        ({"type": "equals", "value": "Lima", "transform": "output.city"}, '{"city": "Lima"}', '{"land": "Lima"}'),
        ({"type": "equals", "value": "Lima", "transform": "output.trim()"}, " Lima\n", "Lima."),
        ({"type": "contains", "value": "{{ env.CITY | default('Lima') }}"}, "Lima", "Cusco"),
    ],
)
def test_a_good_answer_scores_1_and_a_bad_one_0(ws, assertion, good, bad):
    tests = [{"providerOutput": output, "assert": [assertion]} for output in (good, bad)]
    run = evalstack.run(convert(ws, {"providers": ["echo"], "tests": tests})["spec"])
    assert ([value for _, value in sorted(verdicts(run).items())], run.status) == ([1, 0], "failed")


def test_a_sheet_has_one_counted_summary(ws):
    row = "q,is-refusal,word-count: 5,is-sql,javascript: output.length < 9,cost of living,Peru\n"
    ws.write("t.csv", "q,__expected1,__expected2,__expected3,__expected4,__expected5,__metadata:land\n" + row * 300)
    converted = convert(ws, {"prompts": ["Say {{ q }}"], "providers": ["openai:gpt-5"], "tests": "file://t.csv"})
    assert converted["notes"][0] == "Cases: 300. Targets: 1. Assertions: 900 of 1,500 carried over."
    assert "40% of the assertions" in converted["notes"][1]
    assert "300 `is-sql`; 300 `javascript`" in converted["notes"][1]
    assert len(converted["notes"]) == 3
    assert [next(iter(each)) for each in spec_of(ws, converted)["objective"]] == ["regex", "length", "exact_match"]


def test_providers_keep_their_names_and_their_environment(ws):
    gateway = {"apiBaseUrl": "{{ env.GATEWAY }}/v1", "apiKey": "{{env.GATEWAY_KEY}}"}
    config = {
        "prompts": ["You are {{ bot }}. {{ q }}"],
        "providers": [
            {"id": "ollama:chat:llama3.1:8b", "config": {"num_predict": 9}},
            {"id": "bedrock:converse:us.amazon.nova-pro-v1:0", "config": {"region": "us-east-1"}},
            {"id": "openai:chat:{{ env.MODEL }}", "label": "own", "config": gateway},
        ],
        "env": {"MODEL": "small"},
        "defaultTest": {"vars": {"bot": "{{ env.BOT }}"}, "options": {"transform": "JSON.parse(output).answer"}},
        "tests": [{"vars": {"q": "Hi"}, "assert": [{"type": "contains", "value": "x", "transform": "output[0]"}]}],
    }
    spec = spec_of(ws, converted := convert(ws, config))
    assert len(converted["notes"]) == 1
    assert {name: model["model"] for name, model in spec["models"].items()} == {
        "llama3.1-8b": "ollama_chat/llama3.1:8b",
        "us.amazon.nova-pro-v1-0": "bedrock/converse/us.amazon.nova-pro-v1:0",
        "own": "openai/${MODEL:-small}",
    }
    assert (spec["models"]["own"]["api_base"], spec["models"]["own"]["api_key"]) == ("${GATEWAY}/v1", "${GATEWAY_KEY}")
    assert spec["targets"]["own"]["prompt"] == "You are ${BOT}. {{ q }}"
    assert spec["objective"][0]["contains"]["extract"] == "$.answer[0]"


def test_a_prompt_in_code_leaves_its_targets_to_fill_in(ws):
    config = {"prompts": ["file://prompt.mjs"], "providers": ["openai:gpt-5"], "tests": [{"vars": {"q": "Hi"}}]}
    spec = convert(ws, config)["spec"]
    assert "There is no prompt `to_write`" in ws.cli("check", spec, code=2).err
    ws.write("registry/prompts/to_write.j2", "Say {{ q }}")
    assert ws.cli("check", spec, "--json").json["steps"][0]["step"] == "call: gpt-5"


def test_too_many_combinations_of_variables_are_refused_and_not_cut(ws):
    variables = {name: [f"{name}{number}" for number in range(101)] for name in "abc"}
    ws.write("promptfooconfig.yaml", json.dumps({"prompts": ["{{a}} {{b}} {{c}}"], "tests": [{"vars": variables}]}))
    with pytest.raises(InvalidInput, match=r"test 1: .* past the limit of 1,000,000"):
        to_draft(ws.folder, ws.folder / "promptfooconfig.yaml", None)


def test_a_provider_takes_the_prompts_that_it_names_in_any_way(ws):
    ws.write("both.txt", "One {{ q }}\n---\nTwo {{ q }}")
    named = {"by_id": ["brief"], "wild": ["math:*"], "group": ["math"], "file": ["both"], "lost": ["brief", "gone"]}
    config = {
        "prompts": [
            {"id": "brief", "raw": "Briefly: {{ q }}"},
            {"label": "math:easy", "raw": "Add: {{ q }}"},
            {"label": "both", "id": "file://both.txt"},
        ],
        "providers": [{"id": "openai:gpt-5", "label": label, "prompts": names} for label, names in named.items()],
        "tests": [{"vars": {"q": "Hi"}}],
    }
    converted = convert(ws, config)
    targets = read_yaml(ws.folder / converted["spec"]).data["targets"]
    assert " ".join(targets) == "prompt1/by_id math-easy/wild math-easy/group both/file both_2/file prompt1/lost"
    assert any("provider lost" in note and "`gone`" in note for note in converted["notes"])
