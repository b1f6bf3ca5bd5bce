"""Audited and tried scores in the terminal."""

from textwrap import indent
from typing import TYPE_CHECKING, Any

from evalstack.cli.terminal import heading, print_table, say, text
from evalstack.core import wording
from evalstack.core.cases import as_text
from evalstack.core.messages.writing import shown_content, transcript
from evalstack.formats import judge_text, run_text, screen_text, seal_text
from evalstack.reports.audit import Audit
from evalstack.reports.cases.score_details import Details
from evalstack.reports.history import parts

if TYPE_CHECKING:  # an audit has no need to import the engine
    from evalstack.services.authoring.try_cases import TriedCase, TriedStep
    from evalstack.services.store.replay import Replay


def show_audit(audit: Audit) -> None:
    """Print a score with its versions, its case, and every prompt and reply behind it."""
    scale = wording.on_scale(audit["value"], audit["scale"])
    value = _value_or_status(audit) + (f" ({scale})" if scale else "")
    say(f"Score {audit['score_id']}: {audit['metric']} on case {audit['case_id']}: {value}", "bold")
    say(seal_text.standing(audit), "bold red" if audit["altered"] else "dim" if audit["seal"] else "yellow")
    if audit["pruned_at"]:
        say(run_text.pruned(audit["pruned_at"]), "yellow")
    reused = f", in run {audit['computed_in_run']}" if audit["computed_in_run"] != audit["run"] else ""
    _facts(
        {
            "reason": audit["reason"],
            "decided by": audit["decided_by"],
            "run": f"{audit['run']} of {audit['spec']}, target {audit['target']}, trial {audit['trial']}",
            "git commit": audit["git_commit"],
            "scored": wording.moment(audit["scored_at"]) + reused,
            "version": audit["version"],
            "metric version": audit["metric_version"],
            "judge version": audit["judge_version"],
            "prompt version": audit["prompt_version"],
            "model version": audit["model_version"],
            "model served": audit["model_served"],
            "calibration": judge_text.calibration(audit["calibration"]),
            "calibrated since": judge_text.calibration(audit["calibrated_since"]),
        }
    )
    details = Details.of(audit["details"])
    if details.claims:
        heading("Claims")
        rows = [(text(c.verdict, "green" if c.verdict == "supported" else "red"), *c[1:]) for c in details.claims]
        print_table("Verdict", "Claim", "Evidence", rows=rows)
    _section("Turns", {f"turn {t.turn}": f"{wording.number(t.value, 2)} {t.reason}".strip() for t in details.turns})
    _section("Details", details.others)
    _section("Screen", screen_text.facts(audit["screen"]) if audit["screen"] else {})
    _section("Case", {name: value for name, value in audit["case"].items() if name not in ("id", "trial")})
    if produced := audit["produced"]:
        _section(f"Target {produced['version']}", dict(parts(produced["definition"])))
        _calls(produced["calls"], "Target's call")
        _section("Produced", _readable(produced["fields"] or {}) | {"error": produced["error"]})
    _section(f"Definition of {audit['version']}", dict(parts(audit["definition"])))
    _calls(audit["calls"], "Call")
    say()


def show_replay(audit: Audit, replay: "Replay") -> None:
    """Print the calls of a replay, and its verdict beside the stored one."""
    _calls(replay["calls"], "Replayed call")
    heading("Replay")
    rows = [
        (when, _value_or_status(result), result["model_served"] or "", result["reason"] or "")
        for when, result in ((wording.moment(audit["scored_at"]), audit), ("now", replay))
    ]
    print_table("Asked", ">Value", "Model served", "Reason", rows=rows)
    if replay["new_requests"]:
        say(
            f"{wording.count(replay['new_requests'], 'later request')} built on a new reply, and so differed.", "yellow"
        )
    say("The stored score is unchanged.", "dim")


def show_tried(tried: list["TriedCase"]) -> None:
    """Print each tried case with its prompts, replies and scores."""
    for each in tried:
        case = dict(each["case"])
        say(f"Case {case.pop('id')}", "bold reverse")
        _facts({name: value for name, value in case.items() if name != "trial"})
        for step in each["steps"]:
            if "ended" not in step.get("fields", {}):  # a dialogue's requests only repeat it; --json has them
                _calls(step["calls"], f"{step['step']} asked")
            heading(f"{step['step']}: {_value_or_status(step)}")
            _facts({"reason": step.get("reason") or step.get("error"), **_readable(step.get("fields", {}))})
        say()


def _readable(fields: dict[str, Any]) -> dict[str, Any]:
    """A target's fields with its dialogue first, as text, and without what only repeats that or the spec."""
    repeated = ("tools", "messages", "tool_calls", "input") if "ended" in fields else ("tools",)
    dialogue = {"dialogue": transcript(fields.get("messages"))} if "ended" in fields else {}
    return dialogue | {name: value for name, value in fields.items() if name not in repeated}


def _value_or_status(result: "Audit | TriedStep | Replay") -> str:
    return wording.number(result["value"]) if result["status"] == "scored" else str(result["status"])


def _calls(calls: list[dict[str, Any]], title: str) -> None:
    for call in calls:
        heading(f"{title} {call['id'] or ''}".strip() + f": {run_text.call_facts(call)}")
        for message in (call["request"] or {}).get("messages", []):
            _facts({message["role"]: shown_content(message)})
        reply = dict(call["reply"] or {}) | {"logprobs": None}  # --json has them
        _facts({"raw reply": reply.pop("content", None), **reply, "error": call["error"]})


def _section(title: str, facts: dict[str, Any]) -> None:
    if facts:
        heading(title)
        _facts(facts)


def _facts(facts: dict[str, Any]) -> None:
    for name, value in facts.items():
        lines = "\n".join(map(as_text, value)) if isinstance(value, list) else as_text(value)
        if "\n" in lines:
            say(f"  {name}:", "cyan")
            say(indent(lines, "    "))
        elif lines:
            say(text(f"  {name}: ", "cyan") + text(lines))
