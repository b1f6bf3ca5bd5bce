"""Timing the same work at one size and at ten times that."""

from functools import wraps

import loop_provider

from bench import line


def at_two_sizes(work):
    """Make a benchmark of `work(bench, n)`, which yields what grows and its timing for each thing that it times."""

    @wraps(work)
    def benchmark(bench):
        timings = []
        for n in (1, 10):
            bench.forget()
            loop_provider.declare_models(bench.folder)
            timings.append(dict(work(bench, n)))
        for what, whole in timings[1].items():
            tenfold_line(what, timings[0][what], whole)

    return benchmark


def tenfold_line(what, tenth, whole):
    memory = f"{whole.megabytes / tenth.megabytes:.1f}x the memory" if tenth.megabytes else ""
    line(f"Ten times the {what}", whole.seconds, "a tenth", tenth.seconds, memory)
