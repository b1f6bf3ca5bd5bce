"""YAML in, a checked stack out, with every mistake named by file and line."""
