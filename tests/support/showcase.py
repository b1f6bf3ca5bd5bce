"""A store with some history in it, for the web app to show."""

import json
import re

from support.claims import between, judge_claims
from support.provider import grade
from support.workspace import ROOT

MARKUP = '<img src=x onerror="document.title=\'broken\'"><script>document.title="broken"</script>'


def fill(ws, provider, markup=MARKUP):
    """Five runs: the answers improve, the judge is edited once, and the last run is worse."""
    tickets = [json.loads(line) for line in (ROOT / "specs/data/support.jsonl").read_text().splitlines()]

    def answer(request):
        if "claim" in request.prompt[:200]:
            return judge_claims(request)
        rude = "idiot" in between("answer", request.prompt)
        return grade(
            1 if rude else 4 + len(request.prompt) % 2,
            f"It {'insults the customer' if rude else 'is courteous'}.{markup}",
        )

    provider.answer = answer
    for wrong, criteria in (
        (5, "Polite."),
        (7, "Polite."),
        (9, "Polite, and never blames the customer."),
        (30, None),
        (4, None),
    ):
        tone = {
            "rubric": {
                "id": "tone",
                "criteria": criteria or "Polite, and never blames the customer.",
                "reference": False,
            }
        }
        data = [_case(tickets[n % len(tickets)], n, n % wrong == 0, markup) for n in range(96)]
        ws.run(
            {"rows": data, "slices": "topic"},
            name="support",
            **provider.judging(tone, model=provider.model("openai/gpt-4o-mini")),
            objective=[
                "contains",
                {"classification": {"id": "routing", "fields": {"output": "routed", "reference": "topic"}}},
            ],
            rag=["faithfulness"],
            agent=["trajectory"],
            composite={"overall": {"faithfulness": 2, "tone": 1}},
            human={"sample": 0.04},
            gates=[{"metric": "faithfulness", "min": 0.85}, {"metric": "tone", "min": 0.7}],
        )


def _case(ticket, number, is_wrong, markup):
    fact = next((s for s in re.findall(r"\S[^.]*\.", ticket["contexts"][0]) if ticket["reference"] in s), "")
    extra = " Every order comes with a free bell." if is_wrong else " Read the site, idiot." * (number % 24 == 5)
    changes = {"id": f"ticket-{number:03}", "input": f"{ticket['input']} {markup}".strip(), "output": fact + extra}
    return ticket | changes | {"routed": "shipping" if number % 7 == 0 else ticket["topic"]}
