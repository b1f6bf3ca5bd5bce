"""The logs of DeepEval, Inspect and lm-evaluation-harness, as cases. Their own scores are left behind."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from string import ascii_uppercase
from typing import Any, NamedTuple

from evalstack.core import limits
from evalstack.core.cases import as_list, as_text, as_typed, is_blank
from evalstack.core.disk.files import read_text, reading, shown
from evalstack.core.errors import InvalidInput, Problem, describe, invalid
from evalstack.core.json_values.json_paths import value_at
from evalstack.core.messages import ToolCall, text_of, tool_call
from evalstack.datasets.readers.files import read_file
from evalstack.datasets.rows import Row
from evalstack.datasets.source import Source

Entry = dict[str, Any]

_DEEPEVAL = {
    "input": "input",
    "output": "actualOutput",
    "reference": "expectedOutput",
    "contexts": "retrievalContext",
    "tool_calls": "toolsCalled",
    "expected_tool_calls": "expectedTools",
    "messages": "turns",
}


class PeerLog(NamedTuple):
    """Another tool's log as cases, with the part of it that became their `output`."""

    tool: str
    answers_from: str
    cases: list[Entry]


def read_peer_log(file: Path) -> PeerLog | None:
    """Read the log of one of these tools. None for any other file."""
    try:
        log = _recognised(file)
    except (AttributeError, TypeError, LookupError, ValueError, RecursionError) as error:
        raise invalid(shown(file), f"This log is not laid out as its tool writes it ({describe(error)}).") from None
    return log and log._replace(cases=[_without_blanks(case) for case in log.cases])


def _recognised(file: Path) -> PeerLog | None:
    ending = file.suffix.lower()
    if ending == ".eval":
        return _inspect(_archived_samples(file))
    document = _document(file) if ending == ".json" else {}
    if (run := document.get("testRunData") or document).keys() & {"testCases", "conversationalTestCases"}:
        entries = [*as_list(run.get("testCases")), *as_list(run.get("conversationalTestCases"))]
        if any(entry.keys() & {"actualOutput", "turns"} for entry in entries):
            return PeerLog("DeepEval", "actualOutput", list(map(_deepeval_case, entries)))
    if isinstance(document.get("eval"), dict) and "task" in document["eval"]:
        return _inspect(document.get("samples") or [])
    if isinstance(samples := document.get("samples"), dict) and "results" in document:
        return _harness(file, [sample | {"task": task} for task, listed in samples.items() for sample in listed])
    if {"results", "configs", "versions"} <= document.keys():
        raise invalid(shown(file), "This holds only the harness's figures.", "Give a file that --log_samples wrote.")
    if ending in (".json", ".jsonl"):
        rows = read_file(file, Source(path=file.name))
        if isinstance(first := next(rows, None), Row) and {"doc_id", "filtered_resps"} <= first.values.keys():
            return _harness(file, [_values(row) for row in (first, *rows)])
    return None


def _document(file: Path) -> Entry:
    with suppress(ValueError, RecursionError):  # the reader of data says what is wrong
        if isinstance(document := json.loads(read_text(file, limits.JSON_BYTES)), dict):
            return document
    return {}


def _values(row: Row | Problem) -> Entry:
    if isinstance(row, Problem):
        raise InvalidInput(row)
    return row.values


def _without_blanks(case: Entry) -> Entry:
    return {name: value for name, value in case.items() if name == "output" or not (is_blank(value) or value == [])}


def _deepeval_case(entry: Entry) -> Entry:
    case = {ours: entry.get(theirs) for ours, theirs in _DEEPEVAL.items()}
    for name in ("tool_calls", "expected_tool_calls"):
        case[name] = list(map(_deepeval_call, as_list(case[name])))
    case["messages"] = [
        {"role": turn["role"], "content": turn["content"]}
        | ({"tool_calls": list(map(_deepeval_call, calls))} if (calls := turn.get("toolsCalled")) else {})
        for turn in as_list(case["messages"])
    ]
    if case["messages"] and case["messages"][-1]["role"] == "assistant":
        case["output"] = case["messages"][-1]["content"]
    return case


def _deepeval_call(call: Any) -> Any:
    if not isinstance(call, dict):
        return call
    return {"name": call["name"], "arguments": call.get("inputParameters", call.get("input_parameters"))}


def _archived_samples(file: Path) -> list[Entry]:
    as_json = "Convert it: inspect log convert --to json --output-dir FOLDER FILE"
    try:
        with reading(file), zipfile.ZipFile(file) as archive:
            members = [member for member in archive.infolist() if member.filename.startswith("samples/")]
            if sum(member.file_size for member in members) > limits.JSON_BYTES:
                raise invalid(shown(file), f"Its samples are over the limit of {limits.JSON_BYTES // 10**6} MB.")
            latest = {member.filename: member for member in members if not member.is_dir()}
            return [json.loads(archive.read(member)) for member in latest.values()]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise invalid(shown(file), f"This archive cannot be read: {error}.", as_json) from None


def _inspect(samples: list[Entry]) -> PeerLog:
    has_epochs = any(sample.get("epoch", 1) > 1 for sample in samples)
    return PeerLog("Inspect", "the model's last message", [_inspect_case(each, has_epochs) for each in samples])


def _inspect_case(sample: Entry, has_epochs: bool) -> Entry:
    def text(content: Any) -> str:
        attached = sample.get("attachments") or {}  # long texts are kept once, apart
        parts = content if isinstance(content, list) else [{"type": "text", "text": as_text(content)}]
        said = [part["text"] for part in parts if part.get("type") == "text"]
        return text_of([attached.get(each.removeprefix("attachment://"), each) for each in said])

    given = sample["input"]
    if isinstance(given, list):
        given = [{"role": message["role"], "content": text(message["content"])} for message in given]
    answer = value_at(sample, "output.choices[0].message.content") or value_at(sample, "output.completion")
    calls = [call for message in sample.get("messages") or [] for call in _inspect_calls(message)]
    metadata = sample.get("metadata") or {}
    return {name: value for name, value in metadata.items() if not isinstance(value, dict | list)} | {
        "id": sample["id"],
        "trial": sample["epoch"] - 1 if has_epochs else None,
        "input": given if isinstance(given, list) else text(given),
        "choices": sample.get("choices"),
        "output": text(answer),
        "reference": sample.get("target"),
        "tool_calls": [{"name": call.name, "arguments": call.arguments} for call in calls],
    }


def _inspect_calls(message: Entry) -> list[ToolCall]:
    """Those that the provider ran itself are among the content's parts."""
    run_by_server = [part for part in as_list(message.get("content")) if value_at(part, "type") == "tool_use"]
    listed = [
        {"name": call["function"], "arguments": call.get("arguments")} for call in message.get("tool_calls") or []
    ]
    return list(map(tool_call, [*run_by_server, *listed]))


def _harness(file: Path, samples: list[Entry]) -> PeerLog:
    """A document is logged again for each filter, with the same reply."""
    once = {(sample.get("task"), sample["doc_id"]): sample for sample in samples}
    return PeerLog("lm-evaluation-harness", "resps", [_harness_case(file, sample) for sample in once.values()])


def _harness_case(file: Path, sample: Entry) -> Entry:
    requests = sample.get("arguments") or []
    requests = [list(each.values()) for each in requests.values()] if isinstance(requests, dict) else requests
    replies = [list(_flat(reply)) for reply in sample.get("resps") or sample["filtered_resps"]]
    case = {
        "id": "-".join(as_text(sample[name]) for name in ("task", "doc_id") if name in sample),
        "task": sample.get("task"),
        "input": value_at(requests, "[0][0]"),
    }
    if len(replies) > 1 and all(type(as_typed(reply[0])) in (int, float) for reply in replies):
        return case | _likeliest_choice(file, sample, requests, [as_typed(reply[0]) for reply in replies])
    if len(requests[0] if requests else []) == 1 or isinstance(value_at(requests, "[0][1]"), str):
        raise invalid(shown(file), "This task logs likelihoods of texts, and no answers that could be scored.")
    return case | {"output": replies[0][0], "reference": sample.get("target")}


def _likeliest_choice(file: Path, sample: Entry, requests: list[Any], likelihoods: list[float]) -> Entry:
    """The choice that the harness's `acc` takes for the model's answer."""
    choices, target = [as_text(request[1]).strip() for request in requests], as_text(sample["target"]).strip()
    is_index = type(index := as_typed(target)) is int and 0 <= index < len(choices)
    if len(choices) > len(ascii_uppercase) or len(set(choices)) == 1 or not (is_index or target in choices):
        raise invalid(shown(file), f"The right choice of document {sample['doc_id']} cannot be told from this log.")
    return {
        "choices": choices,
        "output": ascii_uppercase[likelihoods.index(max(likelihoods))],
        "reference": ascii_uppercase[index if is_index else choices.index(target)],
    }


def _flat(value: Any) -> Iterator[Any]:
    for item in value if isinstance(value, list) else [value]:
        yield from _flat(item) if isinstance(item, list) else [item]
