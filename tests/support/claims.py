"""A scripted judge of claims: each sentence is a claim, supported where the sources hold it word for word."""

import json
import re


def between(tag, text):
    return text.partition(f"<{tag}>\n")[2].partition(f"\n</{tag}>")[0]


def judge_claims(request):
    prompt, sources = request.prompt, between("sources", request.prompt)
    listed = between("claims", prompt).splitlines() or re.findall(r"\S[^.]*\.", between("answer", prompt))
    claims = [{"claim": claim} for claim in listed if not claim.startswith("Sorry")]
    for entry in claims if sources else ():
        verdict = (
            "supported"
            if entry["claim"] in sources
            else "contradicted"
            if f"Not: {entry['claim'][:-1]}" in sources
            else "unsupported"
        )
        entry.update(evidence=entry["claim"] * (verdict == "supported"), verdict=verdict)
    return json.dumps({"claims": claims})
