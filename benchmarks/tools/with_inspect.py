import inspect_ai
import work
from inspect_ai import dataset, model, scorer, solver


@solver.solver
def replay():
    async def answer(state, _):
        state.output = model.ModelOutput.from_content("replay", state.metadata["output"])
        return state

    return answer


@scorer.scorer(metrics=[scorer.mean()])
def overlap(name):
    measure = work.reference_metric(name)

    async def compare(state, target):
        return scorer.Score(value=measure(state.output.completion, target.text))

    return compare


def grader():
    settings = model.GenerateConfig(max_connections=work.AT_ONCE)
    return scorer.model_graded_qa(model=model.get_model(f"openai/{work.MODEL}", config=settings, responses_api=False))


samples = [
    dataset.Sample(case["input"], target=work.CRITERIA if work.IS_JUDGED else case["reference"], metadata=case)
    for case in work.CASES
]
scorers = [grader() if work.IS_JUDGED else scorer.match("exact"), *map(overlap, work.METRICS[1:])]
quiet = {"display": "none", "log_realtime": False, "score_display": False, "ctl_server": False}
task = inspect_ai.Task(samples, solver=replay(), scorer=scorers)
[log] = inspect_ai.eval(task, model="none", max_samples=work.AT_ONCE, **quiet)
print(next(iter(log.results.scores[0].metrics.values())).value)
