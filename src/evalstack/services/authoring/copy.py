"""`copy`: a ready judge or a built-in prompt, put where it can be edited."""

from pathlib import Path

from evalstack.specs.workspace import Workspace


def copy_built_in(folder: Path, name: str) -> Path:
    """Write it into the registry/ of the workspace around this folder, and return the new file."""
    return Workspace.around(folder).copy_out(name)
