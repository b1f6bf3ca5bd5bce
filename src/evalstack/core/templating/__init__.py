"""Jinja2 templates and conditions over a case."""
