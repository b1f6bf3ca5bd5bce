# Questions with one correct answer: objective checks, and no judge.
name: short-answers
dataset:
  path: data/short_answers.jsonl
  slices: [topic]

objective:
  - exact_match
  - token_f1

gates:
  - {metric: token_f1, min: 0.6}
