"""The exit codes other than 0, which scripts and CI rely on."""

GATE_FAILED = 1
BAD_INPUT = 2
INCOMPLETE = 3
