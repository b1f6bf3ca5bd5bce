"""LiteLLM's import is the longest wait before a run's first call, so it begins before even the spec is checked."""

import os
import re
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from evalstack.core import limits
from evalstack.core.errors import InvalidInput
from evalstack.core.files import read_text
from evalstack.specs.workspace import Workspace

_NAMES_A_MODEL = re.compile(r"""model["']?: *(?!["' ]*local\b)""")


def import_litellm_early(spec: Path, verbose: bool) -> AbstractContextManager[None]:
    """Start LiteLLM's process if the spec's text seems to name a remote model.

    A wrong guess costs some time on another core, and changes nothing else.
    """
    with suppress(InvalidInput):  # the loader reports it
        if (os.cpu_count() or 1) > 1 and spec.is_file() and _NAMES_A_MODEL.search(read_text(spec, limits.SPEC_BYTES)):
            from evalstack.models.calls.litellm_client import started_early

            Workspace.around(spec.absolute().parent).load_env()
            return started_early(verbose)
    return nullcontext()
