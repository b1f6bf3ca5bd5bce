rubric:
  criteria: >
    The answer gives what the question asks for, and agrees with a reference where there is one. Other wording, units
    or precision are fine if they mean the same. Extra detail earns nothing, and counts against the answer if it is
    wrong.
  scale:
    fail: It gives another answer, several conflicting ones, only a part of what is asked, or none.
    pass: It gives all that is asked, and nothing in it conflicts with the reference or with established fact.
  local_prompt: correctness_local
