"""The level of every test of a difference. It stands apart so that gates and views can read it without NumPy."""

ALPHA = 0.05
Z = 1.959963984540054  # standard errors to each side of a 95% interval
