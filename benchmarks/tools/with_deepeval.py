import work
from deepeval import metrics, test_case
from deepeval.evaluate import AsyncConfig, CacheConfig, DisplayConfig, evaluate


class Overlap(metrics.BaseMetric):
    threshold, success = 0, True

    def __init__(self, kind):
        self.kind, self.compute = kind, work.reference_metric(kind)

    def measure(self, case, **_):
        self.score = self.compute(case.actual_output, case.expected_output)

    async def a_measure(self, case, **_):
        self.measure(case)

    def is_successful(self):
        return True


def metric(name):
    if not work.IS_JUDGED:
        return metrics.ExactMatchMetric() if name == "exact_match" else Overlap(name)
    import openai
    from deepeval.models import OpenAIModel

    # One client, fixed steps and no closing reason: each saves it time or calls.
    judge = OpenAIModel(work.MODEL, async_http_client=openai.DefaultAioHttpClient())
    if name == "rubric":
        shown = [test_case.SingleTurnParams.ACTUAL_OUTPUT]
        return metrics.GEval(name, shown, evaluation_steps=[work.CRITERIA], model=judge)
    return metrics.FaithfulnessMetric(model=judge, include_reason=False)


NAMES = {"input": "input", "actual_output": "output", "expected_output": "reference", "retrieval_context": "contexts"}
done = evaluate(
    [test_case.LLMTestCase(**{theirs: case.get(ours) for theirs, ours in NAMES.items()}) for case in work.CASES],
    list(map(metric, work.METRICS)),
    async_config=AsyncConfig(run_async=work.IS_JUDGED, max_concurrent=work.AT_ONCE),
    cache_config=CacheConfig(write_cache=False),
    display_config=DisplayConfig(show_indicator=False, print_results=False, inspect_after_run=False),
)
work.finish(result.metrics_data[0].score for result in done.test_results)
