rubric:
  criteria: >
    After reading the answer, the person can do or knows what they asked about. Count the needs that their message
    states, and how many the answer meets. Length earns nothing.
  scale:
    1: It meets none of the needs and gives no next step.
    2: It meets none of the needs, but names a specific next step or asks for a detail that is really missing.
    3: It meets some of the needs and leaves at least one out.
    4: It addresses every need, but the person must still look up or ask one thing before they can act.
    5: It meets every need, and the person can act on it as it stands.
  reference: false
