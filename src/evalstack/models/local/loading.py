"""Models that run on this machine: which files they are, and where they run."""

import os
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar, cast

from evalstack.core.disk.file_digests import folder_digest
from evalstack.core.disk.unsaved import refuse_while_typing
from evalstack.core.errors import Halt, describe, missing_extra
from evalstack.core.process.startup import heavy_import
from evalstack.core.versions import Version
from evalstack.models.model import Model

T = TypeVar("T")

_DEFAULTS = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_VERBOSITY": "error",
    "TRANSFORMERS_VERBOSITY": "error",
    "TOKENIZERS_PARALLELISM": "false",
    "GOMP_SPINCOUNT": "10000",  # on a busy machine, threads that spin for each other are many times slower
}
_BATCH_TOKENS = 2048
_one_at_a_time = threading.RLock()
_revisions: dict[int, str] = {}  # by the id of a declaration, while that lives
_loaded: dict[Hashable, tuple[str, Any]] = {}  # each with its revision


def version(model: Model) -> Version:
    """The version of a local model. Raises ValueError where it is not to be had, so that a spec's check finds it."""
    content = {"model": model.local_name, "revision": revision(model), "precision": model.precision}
    return Version("model", content | ({"max_tokens": model.output_limit} if model.output_limit else {}))


def revision(model: Model) -> str:
    """A commit, or the hash of a folder. A folder is looked at whenever a spec is read, as a process outlives edits."""
    if id(model) not in _revisions:
        name = model.local_name
        if not find_spec("sentence_transformers"):
            raise ValueError(f"The model {name} runs on this machine. {missing_extra('local')}")
        _revisions[id(model)] = folder_digest(Path(name)) if Path(name).is_dir() else _commit(name, model.revision)
        weakref.finalize(model, _revisions.pop, id(model), None)
    return _revisions[id(model)]


@cache
def _commit(name: str, wanted: str | None) -> str:
    for variable, value in _DEFAULTS.items():
        os.environ.setdefault(variable, value)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    with suppress(ValueError, OSError):  # which the download reports
        if isinstance(cached := try_to_load_from_cache(name, "config.json", revision=wanted), str):
            return Path(cached).parent.name  # not checked against the hub: scores stay comparable, runs work offline
    refuse_while_typing(f"download {name}")
    try:
        return Path(hf_hub_download(name, "config.json", revision=wanted)).parent.name
    except Exception as error:
        cause = describe(error).splitlines()[0]
        raise ValueError(f"The model {name} is no folder, and Hugging Face did not give it. {cause}") from None


def loaded(model: Model, loader: Callable[..., T], *settings: Hashable) -> T:
    """What `loader(name, precision, *settings, **source)` gives for exactly this version. It stays in memory."""
    name, wanted = model.local_name, revision(model)
    key = (loader, name, model.precision, *settings, model.revision)
    with _one_at_a_time:
        if key not in _loaded or _loaded[key][0] != wanted:
            _loaded.pop(key, None)  # frees the memory of the folder's earlier files
            _loaded[key] = wanted, _load(name, wanted, partial(loader, name, model.precision, *settings))
        return cast("T", _loaded[key][1])


def _load(name: str, wanted: str, load: Callable[..., T]) -> T:
    is_folder = Path(name).is_dir()
    try:
        with heavy_import():
            result = load() if is_folder else load(revision=wanted)
    except (OSError, ValueError) as error:
        raise Halt(f"The model {name} cannot be loaded. {describe(error).splitlines()[0]}") from None
    if is_folder and folder_digest(Path(name)) != wanted:
        raise Halt(f"The folder of the model {name} changed during the run. Run again.")
    return result


def preload_libraries() -> None:
    """Import PyTorch and what runs on it in a launcher, which must not touch a GPU: its forks could then use none."""
    for variable, value in (_DEFAULTS | {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}).items():
        os.environ.setdefault(variable, value)
    import sentence_transformers  # noqa: F401


def has_loaded_any() -> bool:
    """Whether this process has used a local model."""
    return bool(_loaded)


def device() -> str:
    """Where local models run: the accelerator, if there is one."""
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
