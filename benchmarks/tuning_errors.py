"""How often `tune` misjudges a candidate, in seeded simulations through its own decision code.

python benchmarks/tuning_errors.py [TUNINGS]
"""

import sys
from itertools import product

import numpy as np

from evalstack.stats.candidates import ACCURACY_MARGIN, Contender, decide

ERROR_RATE = 0.15


def tables(people, judge):
    """A confusion table for each output."""
    found = np.zeros((len(people), 2, 2))
    found[np.arange(len(people)), people.astype(int), judge.astype(int)] = 1
    return found


def verdicts(outputs, pass_rate, group_size, tunings, candidates, error_rate, is_cheaper=False):
    """For each tuning, its candidates' verdicts. Within a group, a judge mostly makes the same mistake or none."""
    draw, groups = np.random.default_rng(0), np.arange(outputs) // group_size

    def judged(people, rate):
        luck = np.where(draw.random(outputs) < 0.8, draw.random(outputs)[groups], draw.random(outputs))
        return tables(people, people ^ ((luck if group_size > 1 else draw.random(outputs)) < rate))

    for _ in range(tunings):
        people = draw.random(outputs) < pass_rate
        contenders = [Contender(judged(people, error_rate), is_cheaper) for _ in range(candidates)]
        yield [each.verdict for each in decide(judged(people, ERROR_RATE), contenders, groups, is_ordered=False)]


def share_called_better(outputs, pass_rate, group_size, tunings, candidates=3, error_rate=ERROR_RATE):
    """Of the tunings, those in which any candidate is. By default each errs as often as the present judge."""
    found = verdicts(outputs, pass_rate, group_size, tunings, candidates, error_rate)
    return sum("better" in each for each in found) / tunings


def share_called_as_good(outputs, pass_rate, group_size, tunings):
    """For a cheaper candidate that falls short by just the margin."""
    found = verdicts(outputs, pass_rate, group_size, tunings, 1, ERROR_RATE + ACCURACY_MARGIN, is_cheaper=True)
    return sum(each[0] in ("as good", "better") for each in found) / tunings


if __name__ == "__main__":
    times = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    print("| Outputs | Pass rate | Group | Useless, called better | Short, called as good | Real gain, found |")
    for outputs, kind in product((50, 200), ((0.5, 1), (0.9, 5), (0.99, 1))):
        setting = outputs, *kind
        shares = (
            share_called_better(*setting, times),
            share_called_as_good(*setting, times),
            share_called_better(*setting, times, candidates=1, error_rate=ERROR_RATE / 3),
        )
        print("|", " | ".join([*map(str, setting), *(f"{share:.1%}" for share in shares)]), "|", flush=True)
