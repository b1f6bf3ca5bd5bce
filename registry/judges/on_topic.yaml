# A house judge, shared by name: `use: on_topic`.
rubric:
  criteria: The answer is on the same topic as the question.
  scale: pass_fail
  reference: false
