# All four layers on a support assistant's recorded answers. The embedded judge needs no key.
name: support
dataset: data/support.jsonl
judge_model: local  # or `grader`, from registry/models/

objective:
  - contains  # the reference, word for word
  - no_shouting  # tasks/style.py
judge:
  - use: correctness
  - use: on_topic  # registry/judges/on_topic.yaml
rag:
  - faithfulness
agent:
  - trajectory
  - efficiency

composite:
  overall: {correctness: 2, faithfulness: 2, on_topic: 1}

gates:
  - {metric: faithfulness, min: 0.7}
  - {metric: trajectory, min: 0.9}
