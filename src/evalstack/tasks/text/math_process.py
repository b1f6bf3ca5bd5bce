"""math-verify in a process of its own, so that a comparison that does not end can be stopped.

Its own time-outs are signals, which work in the main thread alone, and metrics run in other threads.
"""

import atexit
import cmath
import faulthandler
import json
import logging
import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal, TypeAlias, cast

from evalstack.core.errors import CaseError

Comparison: TypeAlias = Literal["equal", "different", "unreadable answer", "unreadable reference"]

SECONDS = 10.0  # for one comparison
_WORD = re.compile(r"(?:\\text\{ ?)?([A-Za-z]{4,}) ?\}?")
_APPLIED = re.compile(r"[A-Za-z]\S{0,8}\([^()]*\)")  # f(2), which may be read as a product
_BASE = re.compile(r"(?<=\d)_\{?(\d+)")
_LARGEST_RELATIVE_DIFFERENCE = 1e-4
_EQUAL_IN_ANOTHER_SENSE = re.compile(r"mod|\\circ|\\text|\\mathrm|%|_")  # as in 90^\circ = \pi/2


class _Comparer:
    """Starts the process when it is first needed, and again after it has ended."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self.stop)
        os.register_at_fork(after_in_child=lambda: setattr(self, "_process", None))  # a copy starts its own

    def compare(self, answer: str, reference: str) -> Comparison:
        """Compare two LaTeX expressions. Raises CaseError where that takes too long."""
        with self._lock:
            if self._process is None:
                command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
                self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
            assert self._process.stdin and self._process.stdout
            with suppress(BrokenPipeError):
                self._process.stdin.write(json.dumps([answer, reference, SECONDS]).encode() + b"\n")
                self._process.stdin.flush()
            if not (reply := self._process.stdout.readline()):
                self.stop()
                raise CaseError(f"math-verify did not finish comparing the expressions within {SECONDS:g} s.")
        result, failure = json.loads(reply)
        if failure:
            raise CaseError(f"math-verify failed. {failure}")
        return cast("Comparison", result)

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.communicate()


compare = _Comparer().compare


def _serve() -> None:
    """Answer each line of the input, until that ends with the parent."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.disable()
    replies, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        answer, reference, seconds = json.loads(line)
        try:
            _parsed("1")  # the import does not count against the limit
            # Its timer needs no lock of the interpreter's, so it also ends one long multiplication.
            faulthandler.dump_traceback_later(seconds, exit=True)
            reply = [_compared(answer, reference), ""]
        except Exception as error:
            reply = ["", f"{type(error).__name__}: {error}"]
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(reply), file=replies, flush=True)


def _compared(answer: str, reference: str) -> Comparison:
    from math_verify import verify

    if word := _WORD.fullmatch(reference):  # as a product of its letters, `listen` would equal `silent`
        said = _WORD.fullmatch(answer)
        return "equal" if said and said[1].casefold() == word[1].casefold() else "different"
    if len(set(_BASE.findall(f"{answer} {reference}"))) > 1:  # math-verify drops the base of 52_8
        return "different"
    if (wanted := _parsed(reference)) is None:
        return "unreadable reference"
    if (given := _parsed(answer)) is None:
        return "unreadable answer"
    if not verify(wanted, given, timeout_seconds=None) or _is_false_equation(answer):
        return "different"
    if "=" not in reference and not getattr(wanted, "free_symbols", None) and _is_unsolved(answer):
        return "different"
    return "different" if "%" not in answer + reference and _are_small_and_apart(wanted, given) else "equal"


@lru_cache(maxsize=256)
def _parsed(latex: str) -> Any:
    """The whole expression or nothing: by default math-verify falls back on any number within it."""
    from math_verify import LatexExtractionConfig, parse

    keeping_letters = replace(LatexExtractionConfig().normalization_config, units=False)  # else `2m` would be 2
    config = [LatexExtractionConfig(boxed_match_priority=0, normalization_config=keeping_letters)]
    found = parse(f"\\boxed{{{latex}}}", config, "no_fallback", "first_match", parsing_timeout=None)
    return found[0] if found else None


def _is_false_equation(latex: str) -> bool:
    """math-verify takes the last side of an equation for the answer, also of `3 = 5`. A decimal may be rounded."""
    if "=" not in latex or _EQUAL_IN_ANOTHER_SENSE.search(latex):
        return False
    sides = (_parsed(side) for side in latex.split("="))
    values = [complex(side.doit()) for side in sides if getattr(side, "is_number", False)]
    decimals = [len(digits) for digits in re.findall(r"\.(\d+)", latex)]
    rounding = 10.0 ** -min(decimals) if decimals else 0
    return any(not cmath.isclose(value, values[0], abs_tol=rounding) for value in values[1:])


def _is_unsolved(latex: str) -> bool:
    """Whether it has an equation such as `2x = 5`, whose right side is not the value of its one unknown.

    `x + y = 5` and `f(x) = 5` may well state what was asked for.
    """
    from sympy import Add, Function, Mul, Pow

    for equation in latex.split(","):
        left, is_equation, _ = equation.partition("=")
        side = _parsed(left) if is_equation and not _APPLIED.fullmatch(left.strip()) else None
        if isinstance(side, Add | Mul | Pow) and len(side.free_symbols) == 1 and not side.has(Function):
            return True
    return False


def _are_small_and_apart(first: Any, second: Any) -> bool:
    """math-verify rounds to six decimals, which would make 0.0000001 equal 0.0000002."""
    try:
        one, other = (complex(getattr(side, "rhs", side).doit()) for side in (first, second))
    except (TypeError, AttributeError, OverflowError):
        return False  # not numbers
    return abs(one - other) > _LARGEST_RELATIVE_DIFFERENCE * max(abs(one), abs(other))


if __name__ == "__main__":
    _serve()
