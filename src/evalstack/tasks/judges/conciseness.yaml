rubric:
  criteria: >
    The answer has no padding. Padding is text that could be deleted without losing anything that the question asks
    for: repetition, restating the question, announcements, and remarks that nobody asked for. Length in itself neither
    earns nor costs anything.
  scale:
    1: Nearly all of it is padding, or it is empty.
    2: More than half of it is padding.
    3: Between a quarter and half of it is padding.
    4: Under a quarter of it is padding.
    5: None of it is padding.
  reference: false
