"""Tool calls, made and expected."""
