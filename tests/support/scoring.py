"""One metric on a few cases, without a run around it."""

from pathlib import Path

from evalstack.specs.checker import Checker
from evalstack.specs.names import SpecNames
from evalstack.specs.workspace import Workspace
from evalstack.stats.bootstrap import CountsBuilder
from evalstack.tasks import catalog


def metric(name, /, **options):
    here = Path(__file__).parent
    return (
        catalog.built_in()[name]
        .for_options(options)
        .model_validate(options, context=SpecNames(here, Workspace(here), Checker()))
    )


def score(name, output, reference=None, /, case=None, **options):
    return metric(name, **options).score_all([{"output": output, "reference": reference, **(case or {})}])[0]


def value(name, output, reference=None, /, **options):
    result = score(name, output, reference, **options)
    assert result.status == "scored", result.reason
    return result.value


def corpus(name, pairs, /, **options):
    """The figures and tables of a whole data set."""
    scorer, counts = metric(name, **options), CountsBuilder()
    scores = scorer.score_all([{"output": output, "reference": reference} for output, reference in pairs])
    counts.extend([score.counts for score in scores])
    totals = counts.build().totals()
    return scorer.figures({key: totals[key] for key in ["rows", *scorer.figured(list(totals))]}) | scorer.tables(totals)
