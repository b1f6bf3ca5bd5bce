# A house judge, shared by name: `use: polite`.
rubric:
  criteria: The answer is polite to the customer.
  scale: pass_fail
  reference: false
