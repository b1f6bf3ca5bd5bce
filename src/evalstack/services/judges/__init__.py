"""Finding out whether judges can be trusted: their versions, calibration, and review by people."""
