rubric:
  criteria: >
    The answer can be followed in one reading. A break is a sentence that has no link to those around it, a word such
    as "it" or "this" with nothing to refer to, or a step that comes before what it needs. Whether it is true does not
    matter, and length earns nothing.
  scale:
    1: No main point can be made out.
    2: It contradicts itself, or has three or more breaks.
    3: It has two breaks.
    4: It has one break.
    5: It has no break and no contradiction.
  reference: false
