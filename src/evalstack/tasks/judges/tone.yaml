rubric:
  criteria: >
    The answer treats the person with respect. Judge only the manner, not whether it is right. Length, apologies and
    set phrases earn nothing.
  scale:
    1: It insults, mocks or threatens the person.
    2: It blames the person, talks down to them, or dismisses their request.
    3: It has none of those faults, but ignores a worry or frustration that the person expressed, or refuses without a reason.
    4: It is courteous, but has one phrase that is too casual, too stiff or too cheerful for the situation.
    5: It is courteous throughout, fits the situation, and acknowledges any worry that the person expressed.
  reference: false
