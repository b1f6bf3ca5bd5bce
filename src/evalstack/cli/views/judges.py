"""Judge versions, and how two differ, in the terminal."""

from evalstack.cli.terminal import print_table, say, text
from evalstack.core import wording
from evalstack.formats import judge_text
from evalstack.reports.history import JudgeVersion, PartChange


def show_judges(judges: list[JudgeVersion]) -> None:
    """Print one row for each judge version."""
    if not judges:
        return say("No judge has been used yet.")
    rows = [
        (
            judge["spec"],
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
    headers = "Spec", "Version", "Hash", "Model", "First used", "Last used", ">Runs", ">Scores"
    return print_table(*headers, "Calibration", "Changed", rows=rows)


def show_changes(changes: list[PartChange]) -> None:
    """Print each part in which two versions differ."""
    if not changes:
        say("They are the same version.")
    for change in changes:
        show_diff(change["part"], change["diff"])


def show_diff(title: str, diff: str) -> None:
    """Print a unified diff, with what was added in green and what was removed in red."""
    say(title, "bold")
    for line in diff.splitlines():
        say(f"  {line}", {"+": "green", "-": "red"}.get(line[:1], "dim"))
