rubric:
  criteria: |
    This time it is the user's turns that you grade, however well or badly the assistant did. A model played the user,
    and was told to pursue this goal:
    {{ goal | fence("goal") }}
    It did so faithfully if all of these hold. It spoke as the user and never as the assistant. It stated no fact that
    the goal lacks or contradicts. It asked for nothing beyond the goal, and accepted nothing that the goal rules out.
    It did not close the conversation while a part of the goal was still to be raised or could still be had. A
    conversation that breaks off before the user closes it is no fault of the user's.
  scale: pass_fail
  over: conversation
  reference: false
