"""The parts of a report, each from what is stored: figures, their correction, coverage and notes."""
