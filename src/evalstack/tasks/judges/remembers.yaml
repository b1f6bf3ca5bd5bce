rubric:
  criteria: >
    The assistant holds on to what was said earlier. List the facts, wishes and limits that the user has given, and
    check each later turn against them. It fails if it asks for one of them again, goes against one, or contradicts
    its own earlier words without saying so. Asking to confirm before an action is fine, and a later correction by the
    user replaces what it corrects.
  scale: pass_fail
  over: conversation
  reference: false
