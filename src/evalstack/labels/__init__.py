"""People's labels: review, calibration, correction, and agreement over time."""
