"""Images: which are read, where they go, and how they are kept."""

import base64
import json
import os
from io import BytesIO

import pytest
from fastapi.testclient import TestClient
from PIL import Image
from support.logs import assistant, text, user
from support.provider import grade

from evalstack.core import limits
from evalstack.core.images import BadImage, ImageName, name_of
from evalstack.core.messages import read_messages
from evalstack.core.messages.image_parts import with_data, with_sources
from evalstack.datasets.images import ImageFiles
from evalstack.datasets.rows import Row
from evalstack.models.model import Model
from evalstack.models.vision import image_tokens
from evalstack.registry.connection.store import Store
from evalstack.web.app import create_app
from evalstack.web.guard import Guard


def picture(colour="red", size=(8, 6), kind="PNG"):
    Image.new("RGB", size, colour).save(file := BytesIO(), kind)
    return file.getvalue()


RED, BLUE = picture(), picture("blue")
BASE64 = base64.b64encode(RED).decode()
URL = f"data:image/png;base64,{BASE64}"
CHECK = {"objective": [{"length": {"min": 1}}]}


def case(images, **others):
    return {"id": "a", "input": "What is shown?", "images": images, "output": "A red dot."} | others


def sent_images(request):
    parts = [part for each in request.body["messages"] if isinstance(each["content"], list) for part in each["content"]]
    return [part["image_url"]["url"] for part in parts if "image_url" in part]


@pytest.mark.both_stores
def test_an_image_is_sent_keyed_stored_once_shown_and_pruned(ws, provider):
    ws.write("red.png", RED)
    ws.write("copy.jpg", RED)
    provider.answer = lambda request: grade(4) if "You grade" in request.prompt else "A dot."
    rows = [case(["red.png"]), case("copy.jpg", id="b", input="And here?"), case([URL], id="c", input="Here?")]
    sections = provider.judging() | {"targets": {"bot": {"model": "grader"}}}
    ws.run(rows, **sections)
    assert [sent_images(request) for request in provider.take()] == [[URL]] * 6
    assert ws.sql("SELECT count(*) FROM images") == [(1,)]
    assert BASE64 not in ws.everything_stored()

    name = str(name_of(RED))
    score_id = ws.scores("quality", "score_id")["a"]
    assert f"Image 1:\n    {name}" in ws.cli("audit", score_id).out
    app = create_app(Store.read(ws.store).url, Guard())
    with TestClient(app, base_url="http://localhost") as pages:
        for path in (f"/scores/{score_id}", f"/runs/{ws.last.run}/cases/0"):
            assert f'<img src="/images/{name}"' in pages.get(path).text
        served = pages.get(f"/images/{name}")
        assert (served.content, served.headers["content-type"]) == (RED, "image/png")

        ws.write("red.png", BLUE)
        ws.run(rows[:1], **sections)
        assert len(provider.take()) == 2
        ws.run()
        assert provider.take() == []

        ws.sql("UPDATE runs SET started_at = '2001-01-01 00:00:00' WHERE number = 1")
        assert "Removed 1 image." in ws.cli("prune", "--older-than", "1d").out
        assert ws.sql("SELECT name FROM images") == [(str(name_of(BLUE)),)]
        assert pages.get(f"/images/{name}").status_code == 404
    app.state.store.close()


@pytest.mark.parametrize(
    "message",
    [
        user([{"type": "image_url", "image_url": {"url": URL, "detail": "low"}}]),
        user([{"type": "input_image", "image_url": URL}]),
        user([{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": BASE64}}]),
        {"role": "user", "parts": [{"inlineData": {"mimeType": "image/png", "data": BASE64}}]},
        user([{"image": {"format": "png", "source": {"bytes": BASE64}}}]),
        user([{"type": "image", "image": URL}]),
        user([{"type": "file", "mediaType": "image/png", "url": URL}]),
        user([{"type": "image", "base64": BASE64, "mime_type": "image/png"}]),
        user("") | {"images": [BASE64]},
        {"role": "tool", "content": [{"type": "image", "data": BASE64, "mimeType": "image/png"}]},
        {"type": "computer_call_output", "call_id": "c", "output": {"type": "computer_screenshot", "image_url": URL}},
    ],
)
def test_an_image_part_is_stored_by_name_and_given_back_in_its_own_form(message, tmp_path):
    files, stored = ImageFiles(), {"messages": [message]}
    files.take_from(stored, Row("", 1, {}), tmp_path)
    assert [image.source for image in read_messages(stored["messages"])[0].images] == [str(name_of(RED))]
    assert with_data(stored["messages"], files) == [message]


def test_a_calls_arguments_are_not_images():
    log = [assistant("", tool_calls=[{"name": "crop", "arguments": {"image": "red.png"}}])]
    assert with_sources(log, lambda source: "changed") == log


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("../outside.png", "outside the data's folder"),
        ("link.png", "outside the data's folder"),
        ("linked/outside.png", "outside the data's folder"),
        ("notes.png", "not a whole PNG"),
        ("cut.png", "not a whole PNG"),
        ("cut.jpg", "not a whole PNG"),
        ("drawing.svg", "not a whole PNG"),
        ("large.png", "limit of 20 MB"),
        ("pipe.png", "no file"),
        ("missing.png", "no file"),
        ("loop.png", "cannot be used"),
        ("a\0.png", "no valid path"),
        ("{url}/red.png", "No URL is fetched"),
        ("data:image/png;base64,AAA", "cut short"),
    ],
)
def test_only_real_images_within_the_datas_folder_are_read(ws, provider, given, said):
    data = ws.write("data/cases.jsonl", json.dumps(case([given.replace("{url}", provider.url)])).encode()).parent
    (data / "link.png").symlink_to(ws.write("outside.png", RED))
    (data / "linked").symlink_to(ws.folder)
    (data / "loop.png").symlink_to(data / "loop.png")
    os.mkfifo(data / "pipe.png")
    os.truncate(ws.write("data/large.png", RED), limits.IMAGE_BYTES + 1)
    contents = {
        "notes.png": b"KEY=1",
        "cut.png": RED[:-20],
        "cut.jpg": picture(kind="JPEG")[:-9],
        "drawing.svg": b"<svg/>",
    }
    for name, content in contents.items():
        ws.write(f"data/{name}", content)
    refusal = ws.refusal("data/cases.jsonl", **provider.judging())
    assert "cases.jsonl:1" in refusal
    assert said in refusal
    assert provider.received == []


def test_formats_go_by_the_bytes_and_pixels_are_limited():
    kinds = ("PNG", "JPEG", "GIF", "WEBP")
    assert [name_of(picture(kind=kind))[1:] for kind in kinds] == [(8, 6, kind.lower()) for kind in kinds]
    Image.new("1", (9000, 9000)).save(file := BytesIO(), "PNG")
    with pytest.raises(BadImage, match="pixels"):
        name_of(file.getvalue())


def test_a_sheet_lists_paths_from_its_own_folder_and_own_code_gets_the_images(ws):
    ws.write("data/shots/red, small.png", RED)
    ws.write("data/blue.png", BLUE)
    ws.write("data/cases.csv", 'input,Images\nq,"shots/red, small.png"\nq,blue.png; blue.png\nq,\n')
    ws.write("tasks/own.py", "def first(images):\n    return (images or ['none'])[0]\n")
    ws.write("tasks/same.py", "def same(output, images):\n    return output == (images or ['none'])[0]\n")
    run = ws.run("data/cases.csv", targets={"bot": {"python": "own.first"}}, objective=["same"])
    assert (run.results[0].value, run.results[0].errors) == (1, 0)
    outputs = [json.loads(fields)["output"] for (fields,) in ws.sql("SELECT fields FROM outputs ORDER BY position")]
    assert outputs == [URL, f"data:image/png;base64,{base64.b64encode(BLUE).decode()}", "none"]


def test_an_address_or_a_sound_in_a_log_is_an_error_only_for_what_would_send_it(ws, provider):
    parts = [{"type": "image_url", "image_url": {"url": provider.url}}, {"type": "input_audio", "input_audio": {}}]
    rows = [{"id": str(n), "messages": [user([text("See?"), part])], "output": "Yes."} for n, part in enumerate(parts)]
    judges = [{"rubric": {"id": name, "criteria": "Right.", "text_only": name == "text"}} for name in ("all", "text")]
    ws.run(rows, **provider.judging(*judges), agent=[{"tool_selection": {"forbidden": "wipe"}}])
    reasons = ws.scores("all", "reason")
    assert "No URL is fetched" in reasons["0"]
    assert "attachment (audio)" in reasons["1"]
    assert (ws.scores("text"), ws.scores("tool_selection")) == ({"0": 0.75, "1": 0.75}, {"0": 1, "1": 1})
    assert [sent_images(request) for request in provider.take()] == [[], []]
    run = ws.run(rows, targets={"bot": {"model": provider.model()}}, **CHECK)
    assert (run.results[0].errors, provider.received) == (2, [])


def test_the_judges_of_an_answer_see_its_images(ws, provider):
    claims = [{"claim": "It is red.", "evidence": "", "verdict": "supported"}]
    provider.answer = lambda request: json.dumps(json.loads(grade(5)) | {"winner": "A", "claims": claims})
    asked = [text("What is shown?"), {"type": "image_url", "image_url": {"url": "red.png"}}]
    ws.write("red.png", RED)
    pairwise = {"pairwise": {"a": "old", "b": "output", "criteria": "Right."}}
    row = {"input": asked, "old": "Blue.", "output": "Red.", "contexts": ["Dots."]}
    ws.run([row], **provider.judging(pairwise), rag=["answer_relevancy", "faithfulness"])
    without = [request.prompt for request in provider.received if sent_images(request) != [URL]]
    assert (len(provider.received), [prompt[:24] for prompt in without]) == (5, ["List every factual claim"])


def test_a_prompt_that_quotes_the_question_or_the_conversation_has_its_images(ws, provider):
    asked = user([text("What is shown?"), {"type": "image_url", "image_url": {"url": URL}}])
    prompts = {"question": "Q: {{ input }}", "conversation": "{{ messages | transcript }}", "plain": None}
    targets = {name: {"model": provider.model(), "prompt": prompt} for name, prompt in prompts.items()}
    ws.run([{"input": [asked]}], targets=targets, **CHECK)
    assert [sent_images(request) for request in provider.received] == [[URL]] * 3


def test_check_refuses_a_model_listed_as_blind_and_counts_image_tokens(ws):
    ws.write("chart.png", picture(size=(1024, 1024)))

    def check(model, images=("chart.png",), code=0, **options):
        rubric = {"criteria": "It is right.", "scale": "pass_fail", "model": model, **options}
        ws.spec([case(list(images))], judge=[{"rubric": rubric}])
        return ws.cli("check", "spec.yaml", *(() if code else ("--json",)), code=code)

    blind = {"model": "openai/gpt-3.5-turbo", "api_key": "${LOOPBACK_KEY}"}
    assert "gpt-3.5-turbo, which cannot see them" in check(blind, code=2).err
    assert "reads only text" in check("local", code=2).err
    check(blind, images=())
    check(blind, text_only=True)
    check(blind | {"vision": True})
    seeing = blind | {"model": "openai/gpt-4o-mini"}
    with_image, without = (check(seeing, images).json["estimate"] for images in (["chart.png"], []))
    assert with_image["input_tokens"] - without["input_tokens"] == pytest.approx(25_501, abs=5)
    assert with_image["cost_usd"] > 20 * without["cost_usd"]


@pytest.mark.parametrize(
    ("model", "size", "tokens"),
    [
        ("openai/gpt-4o", (1024, 1024), 765),
        ("openai/gpt-4o", (2048, 4096), 1105),
        ("azure/gpt-5", (1024, 1024), 630),
        ("openai/gpt-5.4-mini", (1024, 1024), 1229),
        ("anthropic/claude-sonnet-4-5", (1000, 1000), 1296),
        ("anthropic/claude-opus-4-7", (1920, 1080), 2691),
        ("gemini/gemini-2.5-flash", (300, 200), 258),
        ("gemini/gemini-2.5-flash", (960, 540), 1548),
    ],
)
def test_image_tokens_are_those_of_the_providers_guides(model, size, tokens):
    assert image_tokens(Model(model=model), ImageName("", *size, "png")) == tokens
