"""`tune --models` on LLMBar's recorded judges, whose verdicts a server on loopback plays back.

python benchmarks/tuning_models.py FOLDER

FOLDER has files `llmbar_SUBSET_JUDGE.jsonl` with `id`, `input`, `output_a`, `output_b`, `human_label`, and the judge's
verdict in each order as `judge_winner_ab` and `judge_winner_ba`.
"""

import json
import re
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import evalstack
from evalstack.formats import tuning_text

PRESENT = {"natural": "gpt-4_cot", "gptout": "gpt-4_vanilla"}
# Assumed, in dollars for a million tokens in and out. The recordings have no token counts: four characters make one.
PRICES = {"gpt-4": (30, 60), "chatgpt": (1.5, 2), "llama2": (1, 1), "falcon": (2, 2)}


class Playback(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = "\n".join(message["content"] for message in request["messages"])
        case, first = re.search(r"<answer-a>\n\[(\S+) (a|b)\]", prompt).groups()
        row, order = self.server.recorded[request["model"]][case], "ab" if first == "a" else "ba"
        winner = row[f"judge_winner_{order}"]
        recorded = row.get(f"judge_reply_{order}") or row.get(f"judge_reply_{first}") or ""
        content = json.dumps({"reason": "As recorded.", "winner": winner and "AB"[winner != first]})
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": content}}
        usage = {"prompt_tokens": len(prompt) // 4, "completion_tokens": 1 + len(str(recorded)) // 4}
        body = json.dumps({"model": request["model"], "choices": [choice], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def tune(server, folder, subset, store):
    server.recorded = {
        file.stem.removeprefix(f"llmbar_{subset}_"): {
            row["id"]: row for row in map(json.loads, file.read_text().splitlines())
        }
        for file in sorted(folder.glob(f"llmbar_{subset}_*.jsonl"))
    }
    models = {
        name: {
            "model": f"openai/{name}",
            "api_base": f"http://127.0.0.1:{server.server_port}/v1",
            "price": dict(zip(("input", "output"), PRICES[name.partition("_")[0]], strict=True)),
            "concurrency": 4,
        }
        for name in server.recorded
    }
    cases = [  # each answer starts with its name, by which the server knows the case and the order
        {"id": case, "input": row["input"], "human": row["human_label"]}
        | {f"answer_{side}": f"[{case} {side}] {row[f'output_{side}']}" for side in "ab"}
        for case, row in server.recorded[PRESENT[subset]].items()
    ]
    judge = {"pairwise": {"criteria": "It follows the instruction.", "a": "answer_a", "b": "answer_b"}}
    spec = {"name": subset, "models": models, "judge_model": PRESENT[subset], "judge": [judge]}
    spec["human"] = {"labels": {"pairwise": "human"}}
    return evalstack.tune(spec, data=cases, models=[name for name in models if name != PRESENT[subset]], store=store)


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", 0), Playback) as playback, tempfile.TemporaryDirectory() as scratch:
        threading.Thread(target=playback.serve_forever, daemon=True).start()
        for name in PRESENT:
            found = tune(playback, Path(sys.argv[1]), name, f"sqlite:///{scratch}/store.db")
            print(f"\n{name}, {found.tested_on} pairs")
            for cells in ([each.lstrip(">") for each in tuning_text.HEADERS], *map(tuning_text.row, found.candidates)):
                print("|", " | ".join(cells), "|")
            print(*tuning_text.caveats(found.candidates), sep="\n")
            print(tuning_text.recommendation(found.candidates, found.recommended))
