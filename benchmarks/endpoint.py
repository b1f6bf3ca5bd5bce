"""A judge and a service on loopback. `/TOOL/v1` answers in the form that TOOL's prompts ask for."""

import asyncio
import json
import re
import socket
import threading
import time

from aiohttp import web

WHY = "Checked against the request."


def passes(number, one_failure_in):
    return number % one_failure_in != 0


def grade(tool, passed):
    if tool == "inspect":
        return f"{WHY}\nGRADE: {'C' if passed else 'I'}"
    scores = {"deepeval": 10 * passed, "promptfoo": float(passed), "pydantic-evals": float(passed)}
    return {"feedback" if tool == "ragas" else "reason": WHY, "pass": passed, "score": scores.get(tool, 1 + 4 * passed)}


def check_claims(tool, case, prompt, request):
    def split(text):
        return re.findall(r"\S.*?\.", text)

    held = {claim: claim in " ".join(case["contexts"]) for claim in split(case["output"])}
    yes_no = ["yes" if found else "no" for found in held.values()]
    if tool == "promptfoo":
        return (
            f"Final verdict for each statement in order: {'. '.join(yes_no)}."
            if "Final verdict" in prompt
            else "\n".join(held)
        )
    if tool == "ragas":
        judged = [{"statement": claim, "reason": WHY, "verdict": int(found)} for claim, found in held.items()]
        return {"statements": judged if "verdict" in prompt else list(held)}
    if tool == "deepeval":
        lists = {"truths": split(" ".join(case["contexts"])), "claims": list(held)}
        asked = request["response_format"]["json_schema"]["name"].lower()
        return {asked: lists.get(asked) or [{"verdict": word, "reason": WHY} for word in yes_no]}
    return {
        "claims": [
            {"claim": c, "evidence": c * found, "verdict": "un" * (not found) + "supported"}
            for c, found in held.items()
        ]
    }


def serve(routes):
    """Serve some routes from a thread, for as long as the program runs, and return the address."""
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    app = web.Application(client_max_size=10**9)
    app.add_routes(routes)
    options = {"sock": listener, "backlog": 1024, "print": None, "access_log": None, "handle_signals": False}
    threading.Thread(target=web.run_app, args=[app], kwargs=options, daemon=True).start()
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


class Endpoint:
    def __init__(self):
        self.reset()
        self.url = serve([web.post("/{tool}/v1/chat/completions", self._judge), web.post("/service", self._serve)])

    def reset(self, with_contexts=(), latency=0.2, one_failure_in=4):
        self.with_contexts, self.latency, self.one_failure_in = list(with_contexts), latency, one_failure_in
        self.calls = self.characters = 0
        self.first = self.last = None

    async def _serve(self, http):
        answer = {"output": (await http.json())["input"]}
        await asyncio.sleep(self.latency)
        return web.json_response(answer)

    async def _judge(self, http):
        self.first = self.first or time.perf_counter()
        request, tool = await http.json(), http.match_info["tool"]
        contents = (message.get("content") or "" for message in request["messages"])
        prompt = "\n".join(part if isinstance(part, str) else "".join(p["text"] for p in part) for part in contents)
        self.calls, self.characters = self.calls + 1, self.characters + len(prompt)
        number = int(re.search(r"row-(\d{6})", prompt)[1])
        if self.with_contexts:
            reply = check_claims(tool, self.with_contexts[number], prompt, request)
        else:
            reply = grade(tool, passes(number, self.one_failure_in))
        await asyncio.sleep(self.latency)
        self.last = time.perf_counter()
        return web.json_response(completion(request, reply if isinstance(reply, str) else json.dumps(reply)))


def completion(request, text):
    message = {"role": "assistant", "content": text}
    if tools := request.get("tools"):
        call = {"id": "1", "type": "function", "function": {"name": tools[0]["function"]["name"], "arguments": text}}
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if tools else "stop"}
    usage = {"prompt_tokens": 200, "completion_tokens": 20, "total_tokens": 220}
    return {
        "id": "1",
        "object": "chat.completion",
        "created": 0,
        "model": request["model"],
        "choices": [choice],
        "usage": usage,
    }
