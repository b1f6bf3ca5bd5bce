"""What reports and comparisons say of where a run's cases came from."""

from evalstack.registry.records import StoredRun


def origin_notes(run: StoredRun) -> list[str]:
    """A warning where a model made any of a run's cases."""
    if not (made := run.model_made_cases):
        return []
    return [f"A model made {made:,} of {run.cases:,} cases. They may be wrong, and easier than what people ask."]
