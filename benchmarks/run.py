"""Prints the tables of docs/performance.md: python benchmarks/run.py [NAME ...].

Use a machine that is otherwise idle.
"""

import inspect
import sys
import tempfile
from pathlib import Path

import cluster
import whole_loop
import whole_loop_pages

import breadth
import features
import peers
import scaling
from bench import Bench
from endpoint import Endpoint

BENCHMARKS = {
    name: function
    for module in (peers, features, breadth, scaling, whole_loop, whole_loop_pages, cluster)
    for name, function in vars(module).items()
    if inspect.isfunction(function) and function.__module__ == module.__name__ and name[0] != "_"
}


def main(names):
    if unknown := set(names) - BENCHMARKS.keys():
        sys.exit(f"There is no benchmark {', '.join(unknown)}. Choose from: {', '.join(BENCHMARKS)}.")
    endpoint = Endpoint()
    print("| Work | Time | Ratio | |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as home:
        for name in names or BENCHMARKS:
            with tempfile.TemporaryDirectory() as folder:
                bench = Bench(Path(folder), home, endpoint)
                bench.spec(dataset=[{"output": "a", "reference": "a"}], objective=["exact_match"])
                bench.run()  # so that the server is warm
                bench.await_launchers()
                bench.forget()
                endpoint.reset()
                try:
                    BENCHMARKS[name](bench)
                finally:
                    bench.cli("server", "stop")


if __name__ == "__main__":
    main(sys.argv[1:])
