"""Judge versions, and how two differ, in the terminal."""

from typing import Any

from evalstack.cli.terminal import print_table, say, text
from evalstack.core import wording
from evalstack.formats import judge_text


def show_judges(judges: list[dict[str, Any]]) -> None:
    if not judges:
        return say("No judge has been used yet.")
    rows = [
        (
            judge["version"],
            text(judge["judge_version"][:8], "dim"),
            judge["model"],
            wording.moment(judge["first_used"]),
            wording.moment(judge["last_used"]),
            f"{judge['runs']:,}",
            f"{judge['scores']:,}",
            judge_text.calibration(judge["calibration"]) + (", drifted" if judge["drift"] else ""),
            ", ".join(judge["changed"]),
        )
        for judge in judges
    ]
    return print_table(
        "Version", "Hash", "Model", "First used", "Last used", ">Runs", ">Scores", "Calibration", "Changed", rows=rows
    )


def show_changes(changes: list[dict[str, Any]], if_none: str = "They are the same version.") -> None:
    if not changes:
        say(if_none)
    for change in changes:
        say(change["part"], "bold")
        for line in change["diff"].splitlines():
            say(f"  {line}", {"+": "green", "-": "red"}.get(line[:1], "dim"))
