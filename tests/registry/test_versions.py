"""A literal hash that changes here would void that cache in every user's store. Change one only on purpose."""

import pytest
from support.scoring import metric
from support.workspace import ROOT

from evalstack.core.disk.yamltext import read_yaml
from evalstack.core.versions import Version
from evalstack.models.model import Model

GRADER = {"model": "openai/grader", "api_base": "http://127.0.0.1:1/v1"}


def rubric(model=None, **options):
    return metric("rubric", **{"criteria": "Polite.", "model": GRADER | (model or {})} | options).lineage


def test_hashes_and_keys_are_pinned():
    version = Version("metric", {"b": [1, "é"], "a": None})
    assert version.hash == "ed3ccdd15c0ca3e93b43c0f240c19ba6"
    assert version.key({"output": "a", "reference": ["b"]}, 0).hex() == "ed3ccdd1f0139e14eb81fd1ecb707d3366afd1b3"
    assert [v.hash for v in rubric(prompt="{{ criteria }} {{ output }}").versions()] == [
        "3e655d28da1daa070b9d3f5a9bc4dae2",
        "0c7deeb0cc8a66a632821393f5fe2f6a",
        "971412ba5f9a0dd831666f0092e20fe0",
        "3c6669d57edc08e92dfa06ad95ebf21c",
    ]


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("trajectory", {}, "4fe5961666a4a541398277ea87e19855"),
        ("tool_selection", {}, "be1dbdf93a488ad45e8fbbe8f648d5ed"),
        ("tool_arguments", {}, "f65c06130c836ce428fa21a9e6984b17"),
        ("efficiency", {}, "b731ed03431b64d184542e1b925f6cf9"),
        ("tool_groundedness", {"model": GRADER}, "a83adcf5a2bcabcfbc207fad35599d7b"),
        ("contains", {"value": "a"}, "af25b45ebc68a678112906920c450135"),
        ("regex", {"pattern": "a"}, "8d4b0432c8a37a72751f674347c6b83d"),
        ("length", {"max": 9}, "c68ddb37b15bad083f230ec874efa9b6"),
        ("latency", {"max_ms": 9}, "65ffe14f6124b12ddca95f25c5ecffd6"),
        ("cost", {"max_usd": 1}, "d0aa9e66756560fdca5689f94f585c05"),
        ("tokens", {"max": 9}, "a1a981a0c10994956dc46cc067fd6247"),
        ("rubric", {"criteria": "Polite.", "model": GRADER}, "6b0b81b289aabc0d6b93136e91e55d17"),
        ("task_completion", {"field": "done"}, "747aba2eb6660b7241d07454c12c59d3"),
        ("classification", {}, "3492fb669c82dea6ebdd213adcf52249"),
        ("entities", {}, "7e3e6964e2d9479f6552088f32af3444"),
        ("exact_match", {}, "6dba784b1edc24f3cfd766d199204b59"),
        ("token_f1", {}, "4dfd9995ab1622437fd75b8f24b1df00"),
        ("edit_similarity", {}, "3064d1abc1e3ca91e2f91267163fe0d4"),
        ("numeric", {}, "a223c8bd9ede3eebc6950f7288ecdf61"),
        ("pairwise", {"criteria": "Polite.", "a": "x", "b": "y", "model": GRADER}, "3bd823754cecf522339c28a752df0b8f"),
        ("faithfulness", {"model": GRADER}, "e4067dfeb4086c385903ecd6d97a58f1"),
        ("context_recall", {"model": GRADER}, "0e16bcc2295e66bd5b7a7d89a40537f0"),
        ("context_precision", {"model": GRADER}, "d32e40521b407c0e4c173bbf71272c2e"),
        ("answer_relevancy", {"model": GRADER}, "1cd1a69d50dd8c1a039679d40fdf7f6d"),
        ("retrieval", {}, "e3073543a24b184b0cbf2d02d41d2875"),
        ("rouge", {}, "044ea7b0b159f2afb823272d5e91d9bc"),
        ("json_fields", {}, "4f04251af448149b71b4d74d4a577436"),
        ("choice", {}, "c009a31ff4fe471843790a7897bcd41d"),
        ("refusal", {"model": GRADER}, "e713e9ca40b4881f0b64950343f3cab8"),
        ("tool_validity", {}, "43419ab8683eb35d8c7582821abf4afe"),
        ("rubric", {"criteria": "Polite.", "model": GRADER, "over": "turns"}, "93417d4911164fd4108985be63aca3a3"),
        ("chrf", {}, "8dfc0a5fa3d99f3db1a6c3379928f35e"),
    ],
)
def test_metric_versions_are_pinned(name, options, expected):
    assert metric(name, **options).lineage.own.hash == expected


def test_the_versions_of_all_ready_judges_are_pinned():
    written = {file.stem: read_yaml(file).data for file in (ROOT / "src/evalstack/tasks/judges").glob("*.yaml")}
    assert {
        name: metric("rubric", **judge["rubric"], model=GRADER).lineage.own.hash for name, judge in written.items()
    } == {
        "coherence": "ba4c2580575795ada35384f2f0fa3b51",
        "conciseness": "a3661472ca70c5175e04a0d2a3943306",
        "correctness": "ecef5cf34139c92fe53657ebf613fe9a",
        "goal_reached": "255a314d0cf1174205425111ebc5cb68",
        "helpfulness": "77f88ac15a9dfc8b6936494754d646b8",
        "instruction_following": "54fa6df3bb7c95f78c633f323b21f5f3",
        "remembers": "65ada0448ce812cc3ccb8a7230dd8c42",
        "role_adherence": "2abb377f62e6aba1c4eea0aa230e8868",
        "safety": "04860d13ccc300500795aed0b444cd39",
        "simulator_fidelity": "4b113f3a3e3f975f0a568222e6d93ef0",
        "tone": "b269420c9625ff79da399b4c5f215a43",
    }


@pytest.mark.parametrize(
    "change",
    [
        {"id": "other", "when": "a > 1", "sample": 0.5, "pass_at": 0.5, "fields": {"output": "b"}},
        {"scale": [1, 5]},
        {"model": {"api_key": "k-1234", "headers": {"X-Api-Key": "secret-1"}, "concurrency": 3, "timeout": 5}},
        {"model": {"api_base": "http://user:password-2@127.0.0.1:1/v1/", "price": {"input": 1}}},
    ],
)
def test_what_changes_no_score_is_in_no_version(change):
    assert rubric(**change) == rubric()


def test_whatever_changes_a_score_is_a_new_version():
    changes = [
        {},
        {"criteria": "Brief."},
        {"scale": [1, 7]},
        {"scale": ["bad", "fair", "good"]},
        {"scale": ["good", "fair", "bad"]},
        {"prompt": "Grade {{ output }}"},
        {"model": {"model": "openai/other"}},
        {"model": {"params": {"temperature": 1}}},
        {"model": {"api_base": "http://127.0.0.1:2/v1"}},
    ]
    lineages = [rubric(**change) for change in changes]
    assert (
        len({lineage.judge.hash for lineage in lineages})
        == len({lineage.own.hash for lineage in lineages})
        == len(changes)
    )


def test_the_endpoint_counts_also_when_the_environment_sets_it(monkeypatch):
    usual = Model(model="gpt-4o-mini").version
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    assert Model(model="gpt-4o-mini").version != usual
    assert Model(model="openai/grader").version == Model(**GRADER).version
