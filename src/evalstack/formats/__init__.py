"""Results as text, JUnit, Markdown and tables."""
