"""The command line: parse, call, show. Each command imports what it needs when it is called."""

import os
import sys

from evalstack.launcher.identity import Identity, Program, is_enabled

# Compiled code reads these as NumPy, PyTorch and their like are imported, and Prefect and fsspec search for theirs.
_FROZEN = (
    *("OMP_", "GOMP_", "KMP_", "MKL_", "OPENBLAS_", "GOTO_", "NPY_", "NUMPY_", "ARROW_"),
    *("ATEN_", "ONEDNN_", "TORCH", "PYTORCH_", "CUDA_", "HF_", "TRANSFORMERS_", "TQDM_"),
    *("FSSPEC_", "OTEL_", "PREFECT_", "DO_NOT_TRACK"),
)
COMMANDS = Program("evalstack.cli.program", _FROZEN, reapplied=("PREFECT_API_",))

# The others ask questions at the terminal, run for days, or are quick as they are.
_STARTING_A_LAUNCHER = ("run", "try", "check", "calibrate", "tune", "generate", "failures")
_LAUNCHED = (*_STARTING_A_LAUNCHER, "show", "runs", "compare", "audit", "export", "cases", "verify", "prune")


def main() -> None:
    """The `evalstack` program: run the command, in a launcher's fork or here, and exit with its code."""
    command, identity = "".join(sys.argv[1:2]), None
    has_python_options = not set(sys.orig_argv[1 : -len(sys.argv)]) <= {"-m", "-P"}
    if command in _LAUNCHED and not has_python_options and is_enabled():
        from evalstack.launcher.client import hand_over

        hand_over(identity := Identity(COMMANDS, os.environ))
    from evalstack.cli import program

    code = program.main()
    if identity and command in _STARTING_A_LAUNCHER and not {"-h", "--help"} & set(sys.argv):
        program.start_launchers(identity)  # only now, or their imports would slow this command's
    os._exit(code)  # all is stored by now; waiting for abandoned threads and freeing modules would only take time
