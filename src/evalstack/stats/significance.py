"""The level of every test of a difference. It stands apart so that gates and views can read it without SciPy."""

ALPHA = 0.05
