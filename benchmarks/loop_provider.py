"""A provider on loopback that plays each part of the whole loop, and answers at once."""

import json
import random
import re
import zlib
from functools import cache
from itertools import count

from aiohttp import web

import texts
from endpoint import completion, serve

FAULTS = ["omits the price", "contradicts the source", "answers another question", "is rude to the customer"]
_files, _numbers = {}, count()


def _fenced(tag, prompt):
    return re.findall(rf"<{tag}>\n(.*?)\n</{tag}>", prompt, re.DOTALL)


def _writer(prompt):
    if '"valid"' in prompt:
        return {"reason": "The quotes answer it.", "valid": True}
    rng = random.Random(prompt)
    quotes = [rng.choice(re.findall(r"[A-Z][a-z ]+\.", passage)) for passage in _fenced("passage", prompt)]
    return {"quotes": quotes, "question": f"What of {quotes[0][:-1].lower()}?", "answer": quotes[-1]}


def _judge(prompt):
    """It passes the even rows, names kinds of failure, and writes guidelines."""
    if '"guidelines"' in prompt:
        return {"guidelines": [texts.sentence(random.Random(prompt))]}
    if '"assignments"' in prompt:
        lines = enumerate(_fenced("reasons", prompt)[0].splitlines(), 1)
        return {"assignments": [{"line": number, "kind": 1 + len(line) % len(FAULTS)} for number, line in lines]}
    if '"kinds"' in prompt:
        return {"kinds": [{"name": fault, "description": f"It {fault}."} for fault in FAULTS]}
    rows, rng = re.findall(r"row-(\d{6})", prompt), random.Random(prompt)
    passed = int(rows[-1]) % 2 == 0 if rows else True
    return {"reason": f"It {rng.choice(FAULTS)}. {texts.sentence(rng, 8)}", "score": int(passed)}


def _speaker(prompt):
    """The assistant, or a user who is never done."""
    said = texts.sentence(random.Random(zlib.crc32(prompt.encode())), 30)
    return {"message": said, "done": False, "gave_up": False} if "The person's goal" in prompt else said


def _reply(part, request):
    contents = (message.get("content") or "" for message in request["messages"])
    prompt = "\n".join(each if isinstance(each, str) else each[0].get("text", "") for each in contents)
    if request.get("tools"):  # it calls the first tool until `max_steps` ends that
        return completion(request, json.dumps({"item": f"item-{len(request['messages'])}"}))
    reply = {"writer": _writer, "judge": _judge, "speaker": _speaker}[part](prompt)
    return completion(request, reply if isinstance(reply, str) else json.dumps(reply))


async def _chat(http):
    return web.json_response(_reply(http.match_info["part"], await http.json()))


async def _stream(http):
    """OpenAI's stream, of as many events as the address says."""
    event = json.dumps({"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"content": "word "}}]})
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(http)
    for _ in range(int(http.match_info["events"]) // 10):
        await response.write(f"data: {event}\n\n".encode() * 10)
    await response.write_eof(b"data: [DONE]\n\n")
    return response


async def _upload(http):
    name = f"file-{next(_numbers)}"
    _files[name] = (await http.post())["file"].file.read()
    facts = {"object": "file", "bytes": len(_files[name]), "created_at": 1, "filename": "rows.jsonl"}
    return web.json_response({"id": name, "status": "processed", "purpose": "batch", **facts})


async def _batch(http):
    """A batch has the name of its file, and is complete as soon as it is made."""
    name = http.match_info.get("name") or (await http.json())["input_file_id"]
    facts = {"object": "batch", "endpoint": "/v1/chat/completions", "completion_window": "24h", "created_at": 1}
    files = {"input_file_id": name, "output_file_id": f"{name}-replies"}
    return web.json_response({"id": name, "status": "completed", **files, **facts})


async def _batch_replies(http):
    def answered(row):
        response = {"status_code": 200, "body": _reply(http.match_info["part"], row["body"])}
        return json.dumps({"id": "1", "custom_id": row["custom_id"], "response": response, "error": None})

    rows = map(json.loads, _files[http.match_info["name"]].splitlines())
    return web.Response(text="\n".join(map(answered, rows)))


async def _delete(http):
    return web.json_response({"id": http.match_info["name"], "object": "file", "deleted": True})


@cache
def url():
    return serve(
        [
            web.post("/{part}/v1/chat/completions", _chat),
            web.post("/{part}/v1/files", _upload),
            web.post("/{part}/v1/batches", _batch),
            web.get("/{part}/v1/batches/{name}", _batch),
            web.get("/{part}/v1/files/{name}-replies/content", _batch_replies),
            web.delete("/{part}/v1/files/{name}", _delete),
            web.post("/stream/{events}", _stream),
        ]
    )


def declare_models(folder):
    """Name each part as a model of the workspace."""
    (models := folder / "registry" / "models").mkdir(parents=True, exist_ok=True)
    for part in ("writer", "judge", "speaker"):
        model = {"model": "openai/gpt-4o-mini", "api_base": f"{url()}/{part}/v1", "api_key": "mock", "concurrency": 64}
        (models / f"{part}.yaml").write_text(json.dumps(model))
