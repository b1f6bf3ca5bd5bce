"""The pages that edit and run, which need the edit token."""
