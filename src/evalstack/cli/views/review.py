"""Review sheets and imported labels in the terminal."""

from evalstack.cli.terminal import heading, print_table, say
from evalstack.core.wording import count, moment
from evalstack.formats import judge_text
from evalstack.services.judges.review import ImportedLabels, WrittenSheet

_POINTS_SHOWN = 8


def show_sheet(sheet: WrittenSheet) -> None:
    """Say what was written, and what to do with it."""
    if sheet.file is None:
        say("All of this queue is labelled.")
    else:
        next_step = f"Fill in `label`, then run `evalstack review import {sheet.file}`."
        say(f"Wrote {count(sheet.items, 'item')} to {sheet.file}. {next_step}")


def show_import(imported: ImportedLabels) -> None:
    """Say how many labels were added, and how each judge has agreed with people of late."""
    by = f" by {', '.join(imported.raters)}" if imported.raters else ""
    say(
        f"Added {count(imported.added, 'label')}{by}; {imported.known:,} known already, "
        f"{count(imported.blank, 'row')} left open."
    )
    if imported.chosen:
        agreed = f"The judge agrees with {imported.chosen_agreed:,} of {count(imported.chosen, 'label')}"
        say(f"{agreed} of chosen cases. They are no random sample, and so count in no rate or calibration.")
    for queue in (queue for queue in imported.queues if queue.agreement.n):
        heading(judge_text.queue_title(queue))
        print_table("Figure", ">Value", "95% interval", rows=judge_text.calibration_figures(queue.agreement))
        for line in (judge_text.queue_rate(queue), *judge_text.rater_lines(queue.agreement)):
            say(line)
    for judge in imported.judges:
        if len(judge.agreement) > 1:
            heading(f"Agreement of {judge.version} with people")
            rows = [
                (moment(point.at), point.source, f"{point.n:,}", f"{point.accuracy:.0%}")
                for point in judge.agreement[-_POINTS_SHOWN:]
            ]
            print_table("When", "From", ">Labels", ">Agreement", rows=rows)
        if judge.drift:
            say(f"Drift: {judge.drift}.", "red")
