"""Which labels count, and how many it takes. They stand apart so that an audit need not import specs and judges."""

HUMAN = "human"  # the `made_by` of a person's label, as opposed to a model's
FEWEST_LABELS = 50  # of a calibration that can be relied on
