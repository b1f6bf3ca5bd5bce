"""Results as text, JUnit, Markdown and exported tables."""
