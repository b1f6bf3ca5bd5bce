"""Screens on made-up cases, through the product's own rounds, gates and intervals.

python benchmarks/screen_simulation.py [--runs 1000]
"""

import argparse
from dataclasses import dataclass
from functools import cache

import numpy as np

from evalstack.engine.screening.doubts import GateDoubts
from evalstack.engine.screening.rounds import Rounds, draw_order
from evalstack.reports.comparisons import pairing
from evalstack.reports.figures.coverage import Unscored
from evalstack.reports.figures.measures import Grouping, Measured, RankedNames
from evalstack.specs.sections import Gate

RATES = (0.5, 0.7, 0.9, 0.95, 0.99)
SIGNALS = {"sharp": (0.3, 0), "weak": (0.6, 0), "sometimes fooled": (0.2, 0.02), "useless": (50, 0)}


@dataclass
class Screened:
    """One run: its values as a report reads them, and the judge's share of the work."""

    side: pairing.Side
    asked: np.ndarray
    rounds: Rounds


def side_of(values, screened=None):
    rows = np.arange(len(values))
    grouping = Grouping(RankedNames(_ids(len(values)), rows), None, {})
    measured = Measured.of_values(grouping, rows, np.zeros_like(rows), values, screened, 0)
    return pairing.Side("judge", "recorded", "version", measured, Unscored())


@cache
def _ids(size):
    return [f"{row:07}" for row in range(size)]


@cache
def _order(size, salt):
    return draw_order(_ids(size), salt)


def screen(signals, verdicts, doubts=None, orders=None):
    """Screen a judge whose verdicts are known, revealing only those that it is asked for."""
    size, doubts = len(verdicts), doubts or GateDoubts([])
    pilot_order, audit_order = orders or (_order(size, "pilot"), _order(size, "audit"))
    none, unknown = np.zeros(size, dtype=bool), np.full(size, np.nan)
    rounds = Rounds(signals, pilot_order, audit_order, none, unknown, ~none)
    for rows in rounds.ask(lambda values, screened: doubts.of(side_of(values, screened))):
        rounds.verdicts[rows], rounds.is_open[rows] = verdicts[rows], False
    values = np.where(rounds.is_open, rounds.screened.verdicts, verdicts) if rounds.screened else verdicts
    return Screened(side_of(values, rounds.screened), ~rounds.is_open, rounds)


def signals_of(verdicts, noise, fooled, random):
    """The verdict with noise. On the share `fooled` it points the wrong way."""
    shown = np.where(random.random(len(verdicts)) < fooled, 1 - verdicts, verdicts)
    return (shown + random.normal(0, noise, len(verdicts)))[:, None]


def simulate(rate, noise, fooled, size, runs, seed=0):
    """Shares of the runs, but for `calls`, a share of the cases. Limits lie within 3 points of the judge's figure."""
    random, outcomes = np.random.default_rng(seed), []
    for _ in range(runs):
        verdicts = (random.random(size) < rate).astype(float)
        signals = signals_of(verdicts, noise, fooled, random)
        ungated = screen(signals, verdicts)
        value, (low, high) = ungated.side.measured.headline()

        limit = verdicts.mean() + random.uniform(-0.03, 0.03)
        gated = screen(signals, verdicts, GateDoubts([Gate(metric="judge", min=limit)]))

        earlier = side_of(np.where(random.random(size) < 0.08 / max(1 - rate, 0.08), 1, verdicts))
        drop = earlier.measured.mean() - verdicts.mean()
        gate = Gate(metric="judge", max_drop=max(0, drop + random.uniform(-0.03, 0.03)))
        later = screen(signals, verdicts, GateDoubts([gate], [earlier]))
        seen_drop = -pairing.compare([(earlier, later.side)])[0].difference
        outcomes.append(
            {
                "calls": ungated.asked.mean(),
                "bias": value - verdicts.mean(),
                "covers the true rate": low <= rate <= high,
                "covers the judge's": low <= verdicts.mean() <= high,
                "min as unscreened": (gated.side.measured.mean() >= limit) == (verdicts.mean() >= limit),
                "max_drop as unscreened": (seen_drop <= gate.max_drop) == (drop <= gate.max_drop),
            }
        )
    return {name: float(np.mean([each[name] for each in outcomes])) for name in outcomes[0]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="for each row of the table")
    runs = parser.parse_args().runs
    for number, (name, (noise, fooled)) in enumerate(SIGNALS.items()):
        for rate in RATES:
            size = 3000 if rate < 0.9 else 6000 if rate < 0.99 else 25_000  # a pilot needs 45 failures
            found = simulate(rate, noise, fooled, size, runs, seed=[number, round(100 * rate)])
            figures = ", ".join(f"{figure} {value:.2%}" for figure, value in found.items())
            print(f"{name}, {rate:.0%} of {size:,} pass: {figures}", flush=True)


if __name__ == "__main__":
    main()
