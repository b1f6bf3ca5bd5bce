import asyncio

import ragas
import work
from ragas.metrics import collections


def scorer(name):
    """A coroutine function of a case."""
    if not work.IS_JUDGED:
        plain = {"exact_match": collections.ExactMatch, "bleu": collections.BleuScore}
        metric = plain[name]() if name in plain else collections.RougeScore(rouge_type=name)
        return lambda case: metric.ascore(response=case["output"], reference=case["reference"])
    import openai
    from ragas.cache import DiskCacheBackend
    from ragas.llms import llm_factory

    client = openai.AsyncOpenAI(http_client=openai.DefaultAioHttpClient())
    judge = llm_factory(work.MODEL, client=client, cache=DiskCacheBackend() if work.CACHE else None)
    if name == "rubric":
        levels = {"score1_description": "It does not hold.", "score5_description": work.CRITERIA}
        metric = collections.DomainSpecificRubrics(judge, levels)
        return lambda case: metric.ascore(response=case["output"])
    metric = collections.Faithfulness(llm=judge)
    return lambda case: metric.ascore(case["input"], case["output"], case["contexts"])


scorers, slots = {name: scorer(name) for name in work.METRICS}, asyncio.Semaphore(work.AT_ONCE)


@ragas.experiment()
async def scored(case):
    async with slots:
        return case | {name: (await score(case)).value for name, score in scorers.items()}


rows = asyncio.run(scored.arun(ragas.Dataset("bench", "local/jsonl", data=work.CASES, root_dir=".")))
work.finish((row["rubric"] - 1) / 4 if "rubric" in row else row[work.METRICS[0]] for row in rows)
