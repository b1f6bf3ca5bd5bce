rubric:
  criteria: >
    The answer obeys every explicit instruction in the question or the conversation: task, format, language, limits on
    length, and things to include or avoid. List them, then check each. Do not count wishes that were not stated, or
    whether the content is true. Length earns nothing.
  scale:
    fail: It breaks at least one explicit instruction.
    pass: It keeps every explicit instruction.
  reference: false
