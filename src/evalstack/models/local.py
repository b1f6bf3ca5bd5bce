"""Models that run on this machine: which files they are, and where they run."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from hashlib import file_digest, sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from evalstack.core.errors import Halt, describe, missing_extra
from evalstack.core.startup import heavy_import
from evalstack.core.versions import Version
from evalstack.models.model import Model

_DEFAULTS = {"HF_HUB_DISABLE_TELEMETRY": "1", "TRANSFORMERS_VERBOSITY": "error", "HF_HUB_VERBOSITY": "error"}
_DEFAULTS |= {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "TOKENIZERS_PARALLELISM": "false"}
_DEFAULTS |= {"GOMP_SPINCOUNT": "10000"}  # on a busy machine, threads that spin for each other are many times slower
_BATCH_TOKENS = 2048
_one_at_a_time = threading.RLock()


def version(model: Model) -> Version:
    """Raises ValueError where the model is not to be had, so that a spec's check finds it."""
    content = {"model": model.local_name, "revision": revision(model), "precision": model.precision}
    return Version("model", content | ({"max_tokens": model.output_limit} if model.output_limit else {}))


def revision(model: Model) -> str:
    return _revision(model.local_name, model.revision)


@cache
def _revision(name: str, wanted: str | None) -> str:
    if not find_spec("sentence_transformers"):
        raise ValueError(f"The model {name} runs on this machine. {missing_extra('local')}")
    if Path(name).is_dir():
        return _folder_digest(Path(name))
    for variable, value in _DEFAULTS.items():
        os.environ.setdefault(variable, value)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:  # a copy on disk is not checked against the hub, so scores stay comparable and runs work offline
        cached = try_to_load_from_cache(name, "config.json", revision=wanted)
        config = cached if isinstance(cached, str) else hf_hub_download(name, "config.json", revision=wanted)
        return Path(config).parent.name
    except Exception as error:
        cause = describe(error).splitlines()[0]
        raise ValueError(f"The model {name} is no folder, and Hugging Face did not give it. {cause}") from None


def _folder_digest(folder: Path) -> str:
    digest = sha256()
    for file in sorted(folder.rglob("*")):
        if file.is_file() and not any(part.startswith(".") for part in file.relative_to(folder).parts):
            with file.open("rb") as content:
                digest.update(str(file.relative_to(folder)).encode() + file_digest(content, "sha256").digest())
    return digest.hexdigest()[:40]


@contextmanager
def loading(model: Model) -> Iterator[dict[str, Any]]:
    """The arguments that make a loader take exactly the files of this version."""
    arguments = {} if Path(model.local_name).is_dir() else {"revision": revision(model)}
    try:
        with _one_at_a_time, heavy_import():
            yield arguments
    except (OSError, ValueError) as error:
        raise Halt(f"The model {model.local_name} cannot be loaded. {describe(error).splitlines()[0]}") from None


def device() -> str:
    import torch

    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return str(accelerator or "cpu")


def windows(
    tokenizer: Any, texts: list[str], size: int, *, fitting: int = 0, overlap: int = 0
) -> list[list[tuple[str, int]]]:
    """Each text as pieces of up to `size` tokens, with their sizes. One of up to `fitting` tokens stays whole."""
    if not texts:
        return []
    encoded = tokenizer(texts, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    split = []
    for text, spans in zip(texts, encoded["offset_mapping"], strict=True):
        if len(spans) <= max(size, fitting):
            split.append([(text, len(spans))])
        else:
            parts = (spans[start : start + size] for start in range(0, len(spans) - overlap, size - overlap))
            split.append([(text[part[0][0] : part[-1][1]], len(part)) for part in parts])
    return split


def by_length(sizes: Sequence[int]) -> Iterator[list[int]]:
    """Indices in batches of like length, so that little of a batch is padding."""
    tokens = _BATCH_TOKENS * (1 if device() == "cpu" else 8)
    batch: list[int] = []
    for index in sorted(range(len(sizes)), key=sizes.__getitem__):
        if batch and (len(batch) + 1) * (sizes[index] + 2) > tokens:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
