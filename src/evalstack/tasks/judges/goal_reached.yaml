rubric:
  criteria: |
    By the end of the conversation the user has all that this goal asks for:
    {{ goal | fence("goal") }}
    Go through the goal part by part. An action counts if a tool's result shows it or, in a conversation without
    tools, if the assistant reports it as done. An offer or a promise does not count, and neither do the user's thanks.
  scale: pass_fail
  over: conversation
  reference: false
