"""The web app: read runs, audit scores, compare, and review."""
