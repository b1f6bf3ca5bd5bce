import pydantic_evals
import work
from pydantic_evals import evaluators


def evaluator(name):
    if name == "exact_match":
        return evaluators.EqualsExpected()
    if name == "rubric":
        from pydantic_ai.models import infer_model

        return evaluators.LLMJudge(work.CRITERIA, model=infer_model(f"openai-chat:{work.MODEL}"))
    measure = work.reference_metric(name)

    class Overlap(evaluators.Evaluator):
        async def evaluate(self, context):
            return {name: measure(context.output, context.expected_output)}

    return Overlap()


async def unchanged(answer):
    return answer


cases = [pydantic_evals.Case(inputs=case["output"], expected_output=case["reference"]) for case in work.CASES]
suite = pydantic_evals.Dataset(name="bench", cases=cases, evaluators=list(map(evaluator, work.METRICS)))
done = suite.evaluate_sync(unchanged, max_concurrency=work.AT_ONCE, progress=False)
work.finish(check.value for case in done.cases for check in case.assertions.values())
