import pytest
from support.provider import KEY
from support.workspace import rows


def test_every_mistake_is_reported_at_once_with_its_line(ws):
    ws.spec(rows(2))
    ws.write(
        "spec.yaml",
        """
        name: test
        dataset: cases.jsonl
        models:
          grader: {model: openai/x, api_key: "${NOT_SET_ANYWHERE}", concurency: 3}
          other: {model: openai/y}
        judge_model: grader
        objective:
          - exact_mach
          - rouge: {varient: rouge1, id: a, when: b > 0}
          - rouge: {id: b, when: c > 0}
          - rouge: {id: c, when: b > 0, stem: true, stem: false}
          - rouge: {id: d, variant: rougel}
        judge:
          - rubric: {criteria: "Fits {{ inptu }}", model: other}
          - rubric: {id: e, criteria: Fine, model: othr}
          - use: nobody
        gates:
          - {metric: rubrik, min: 0.5}
          - {metric: rubric, min: 4}
        gate: []
        """,
    )
    assert [line.split(" Choose from")[0] for line in ws.refusal().splitlines()] == [
        "spec.yaml:4: The variable NOT_SET_ANYWHERE is not set. Export it, or put it in the workspace's .env file.",
        "spec.yaml:4: There is no option `concurency` here. Did you mean `concurrency`?",
        "spec.yaml:8: There is no metric `exact_mach`. Did you mean `exact_match`?",
        "spec.yaml:9: There is no option `varient` here. Did you mean `variant`?",
        "spec.yaml:10: These metrics wait for each other: b -> c -> b. Remove one of the references.",
        "spec.yaml:11: `stem` is given twice. Keep one.",
        "spec.yaml:12: `variant` cannot be `rougel`. Did you mean `rougeL`?",
        "spec.yaml:14: `rubric` reads `inptu`, which the data lacks. Did you mean `input`?",
        "spec.yaml:15: There is no model `othr`. Did you mean `other`?",
        "spec.yaml:16: There is no judge `nobody` in registry/judges.",
        "spec.yaml:18: There is no metric `rubrik` in this spec. Did you mean `rubric`?",
        "spec.yaml:19: `min: 4` is outside 0..1, the range of `rubric`. For 4 on the scale 1 to 5, write 0.75.",
        "spec.yaml:20: There is no option `gate` here. Did you mean `gates`?",
    ]


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({}, "The spec has no metric"),
        ({"objective": ["rouge", "rouge"]}, "Two metrics are called `rouge`"),
        ({"objective": [{"rouge": None, "stem": True}]}, "`stem` stands beside `rouge`, not under it"),
        ({"objective": [7]}, "This is not a metric"),
        ({"objective": [{"rouge": {"pass_at": 80}}]}, "For 80%, write 0.8"),
        ({"objective": [{"rouge": {"when": "langage == 1"}}]}, "`when` reads `langage`"),
        ({"objective": [{"rouge": {"when": "a =="}}]}, "not valid Jinja2"),
        ({"objective": [{"rouge": {"fields": {"reference": "gold"}}}]}, "reads `gold`, which the data lacks"),
        ({"objective": [{"rouge": {"fields": {"referense": "input"}}}]}, "Did you mean `reference`?"),
        ({"objective": ["rouge"], "gates": [{"metric": "rouge"}]}, "A gate needs"),
        ({"judge": [{"rubric": {"criteria": "Good"}}]}, "This judge has no model"),
        ({"judge": ["rubric"], "judge_model": "openai/x"}, "needs `criteria`"),
        ({"judge": [{"rubric": {"prompt": "rubrik"}}], "judge_model": "openai/x"}, "Did you mean `rubric`?"),
        ({"objective": ["rouge"], "models": {"m": {"model": "x", "params": {"api_key": "k"}}}}, "beside `params`"),
        ({"objective": ["rouge"], "models": []}, "must be a mapping"),
    ],
)
def test_a_mistake_says_how_to_mend_it(ws, sections, message):
    assert message in ws.refusal(rows(1), **sections)


def test_mistakes_in_spec_and_data_come_together(ws):
    ws.spec([*rows(2), *rows(1)], objective=["rogue"])
    refusal = ws.refusal()
    assert "cases.jsonl:3: The id `c0` is used again" in refusal
    assert "no metric `rogue`" in refusal


@pytest.mark.parametrize("text", ["", "- a", "just words"])
def test_a_file_that_is_no_spec(ws, text):
    ws.write("spec.yaml", text)
    assert "A spec is a mapping" in ws.refusal()


def test_a_missing_spec_names_its_neighbour(ws):
    ws.spec(rows(1))
    assert "Did you mean `spec.yaml`?" in ws.cli("run", "spek.yaml", code=2).err


def test_a_refusal_does_not_quote_a_key(ws):
    refusal = ws.refusal(rows(1), objective=["rouge"], models={"m": {"model": "x", "api_base": "${LOOPBACK_KEY}"}})
    assert "starts with http" in refusal
    assert KEY not in refusal


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"targets": {"t": {"model": "openai/gpt-4o", "tools": [{"function": 3}]}}}, "needs a `name`"),
        ({"judge": [{"rubric": {"criteria": "Kind.", "panel": "{{ input }}"}}]}, "names its models outright"),
        ({"judge": [{"rubric": {"criteria": "Kind.", "scale": {"1": "a", "1.0": "b"}}}]}, "given twice"),
        ({"objective": [{"exact_match": {"when": "input }} {{ input"}}]}, "one expression"),
        ({"judge": [{"rubric": "Kind."}, {"contains": {"when": "rubric >= 4"}}]}, "write 0.75"),
        ({"objective": [{"token_f1": {"id": "my-f1"}}, {"contains": {"when": "my-f1 > 0"}}]}, "cannot stand in"),
        ({"objective": [{"exact_match": "Paris"}]}, "takes no value by itself"),
    ],
)
def test_options_that_could_never_work_are_refused(ws, sections, message):
    usual = {"objective": ["exact_match"], "judge_model": "openai/gpt-4o"}
    assert message in ws.refusal([{"input": "q", "output": "a", "reference": "a"}], **usual | sections)
