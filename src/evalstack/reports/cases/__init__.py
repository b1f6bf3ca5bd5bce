"""The cases of stored runs: finding them, and what their scores say of each."""
