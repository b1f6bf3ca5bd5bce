"""The same work in other tools, each in an environment of its own. promptfoo needs npm, and is left out without it."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import texts
from bench import CRITERIA, LEXICAL, line

ENVIRONMENTS = Path(os.environ.get("PEER_ENVIRONMENTS") or Path.home() / ".cache" / "evalstack-peers")
PACKAGES = {
    "pydantic-evals": ["pydantic-evals==2.85.0", "pydantic-ai-slim[openai]==2.85.0"],
    "deepeval": ["deepeval==4.3.1"],
    "ragas": ["ragas==0.4.3", "langchain-community==0.4.1"],
    "inspect": ["inspect-ai==0.3.299"],
}
FOR_ALL = ["openai[aiohttp]==3.77.0", "rouge-score==0.1.2", "sacrebleu==2.6.0"]
TOOLS = [*PACKAGES, "promptfoo"]
SILENT = {"DEEPEVAL_TELEMETRY_OPT_OUT": "1", "RAGAS_DO_NOT_TRACK": "true", "OPENAI_API_KEY": "mock"}
SILENT |= dict.fromkeys(
    ("PROMPTFOO_DISABLE_TELEMETRY", "PROMPTFOO_DISABLE_UPDATE", "PROMPTFOO_DISABLE_REMOTE_GENERATION"), "1"
)
ASSERTIONS = {
    "exact_match": {"type": "equals", "value": "{{reference}}"},
    "rouge1": {"type": "rouge-n", "value": "{{reference}}"},
    "rougeL": {"type": "rouge-l", "value": "{{reference}}"},
    "bleu": {"type": "bleu", "value": "{{reference}}"},
    "rubric": {"type": "llm-rubric", "value": CRITERIA},
    "faithfulness": {"type": "context-faithfulness", "threshold": 0.5},
}


def small(bench):
    bench.data(texts.summaries(20))
    bench.spec(objective=["exact_match", "rouge"])
    _against(bench, "20 cases", "exact_match,rougeL", times=7)


def lexical(bench):
    bench.data(texts.summaries(10_000))
    bench.spec(objective=LEXICAL)
    _against(bench, "10,000 cases, four metrics", "exact_match,rouge1,rougeL,bleu")


def judge(bench):
    bench.data(texts.summaries(2000))
    bench.spec(**bench.judging())
    _against(bench, "2,000 judge calls", "rubric")


def rerun(bench):
    """Among the tools whose cache copes with 2,000 cases."""
    cases = list(texts.summaries(2000))
    edited = [case | {"output": case["output"] + " More." * (at % 100 == 1)} for at, case in enumerate(cases)]
    bench.spec(**bench.judging())

    def second(run):
        for data in (cases, edited):
            bench.data(data)
            bench.endpoint.reset()
            outcome = run()
        return outcome

    ours = second(bench.run)
    for tool in filter(_installed, ("ragas", "promptfoo")):
        theirs = second(partial(_run, bench, tool, "rubric", "cache"))
        line("The same, 1% changed", ours.seconds, tool, theirs.seconds, f"{bench.endpoint.calls} calls there")


def faithfulness(bench):
    cases = list(texts.answers(200))
    bench.data(cases)
    bench.spec(**bench.judging() | {"judge": [], "rag": ["faithfulness"]})
    bench.endpoint.reset(cases)
    ours, sent = bench.run(), bench.endpoint.characters
    for tool in filter(_installed, ("deepeval", "ragas", "promptfoo")):
        bench.endpoint.reset(cases)
        theirs = _checked(_run(bench, tool, "faithfulness"), ours)
        note = f"{sent / bench.endpoint.characters:.2f}x its prompt characters"
        line("Faithfulness of 200 answers", ours.seconds, tool, theirs.seconds, note)


def _against(bench, what, metrics, times=1):
    """Turn by turn, so that a machine whose speed drifts favours neither."""
    for tool in filter(_installed, TOOLS):
        pairs = [(ours := bench.first_runs(1), _checked(_run(bench, tool, metrics), ours)) for _ in range(times)]
        ours, theirs = sorted(pairs, key=lambda pair: pair[0].seconds / pair[1].seconds)[times // 2]
        line(what, ours.seconds, tool, theirs.seconds)


def _checked(theirs, ours):
    """A tool that got another mean has not done the same work."""
    mean, wanted = float(theirs.out.split()[-1]), next(iter(ours.results.values()))["value"]
    if abs(mean - wanted) > 1e-6:
        raise RuntimeError(f"The peer's mean is {mean}, not {wanted}.")
    return theirs


def _installed(tool):
    folder = ENVIRONMENTS / tool
    if not folder.exists() and tool in PACKAGES:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *PACKAGES[tool], *FOR_ALL], check=True)
    elif not folder.exists() and shutil.which("npm"):
        for package in ("node@24.24.0", "promptfoo@0.126.0"):
            subprocess.run(["npm", "install", "--prefix", folder, package], env=os.environ | _node_path(), check=True)
    return folder.exists()


def _node_path():
    return {"PATH": f"{ENVIRONMENTS}/promptfoo/node_modules/.bin:{os.environ['PATH']}"}


def _run(bench, tool, metrics, *flags):
    env = SILENT | {"OPENAI_BASE_URL": f"{bench.endpoint.url}/{tool}/v1", "CRITERIA": CRITERIA}
    if tool == "promptfoo":
        return _promptfoo(bench, metrics.split(","), flags, env)
    script = Path(__file__).parent / "tools" / f"with_{tool.replace('-', '_')}.py"
    return bench.timed(ENVIRONMENTS / tool / "bin/python", script, metrics, *flags, env=env, codes=(0,))


def _promptfoo(bench, metrics, flags, env):
    cases = map(json.loads, (bench.folder / "cases.jsonl").read_text().splitlines())
    flat = (case | {"query": case["input"], "context": "\n\n".join(case.pop("contexts", []))} for case in cases)
    bench.data(({"vars": {k: v for k, v in case.items() if k != "contexts"}} for case in flat), "tests.jsonl")
    checks = [ASSERTIONS[name] | {"metric": name} for name in metrics]
    each = {"assert": checks, "options": {"provider": "openai:chat:gpt-4o-mini"}}
    config = {"providers": ["echo"], "prompts": ["{{output}}"], "defaultTest": each, "tests": "file://tests.jsonl"}
    (bench.folder / "promptfooconfig.json").write_text(json.dumps(config))
    home = bench.folder / "promptfoo"
    env |= _node_path() | {"PROMPTFOO_CONFIG_DIR": str(home)}
    options = ["-j", 64, "--no-table", "--no-progress-bar", "--no-share", *["--no-cache"] * ("cache" not in flags)]
    timing = bench.timed("promptfoo", "eval", *options, env=env, codes=(0, 100))
    newest = "SELECT id FROM evals ORDER BY created_at DESC LIMIT 1"
    with closing(sqlite3.connect(home / "promptfoo.db")) as database:
        query = f"SELECT avg(json_extract(named_scores, ?)) FROM eval_results WHERE eval_id = ({newest})"
        timing.out = str(database.execute(query, [f"$.{metrics[0]}"]).fetchone()[0])
    return timing
