"""Help with writing specs: a first workspace, advice, the editor schema, and conversion from promptfoo."""
