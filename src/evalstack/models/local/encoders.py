"""Local models that turn text into vectors. Text past a model's window is read in several windows, never cut."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from evalstack.models.local import loading
from evalstack.models.model import Model

Vectors: TypeAlias = NDArray[np.float32]

_REMEMBERED_TEXTS = 50_000
_MARGIN = 8  # tokens: a window that starts within a word is tokenised a little differently


@dataclass(frozen=True, slots=True)
class Embedded:
    """A text as vectors, with the number of windows in which it was read."""

    vectors: Vectors  # of unit length: one for the text, or one for each token
    windows: int
    is_text: NDArray[np.bool_] | None = None  # for each token: False for the marks at a window's ends


def pooled(vectors: Sequence[Any], sizes: Sequence[int]) -> Embedded:
    """One vector for a text: the mean of its windows' vectors, weighted by their sizes."""
    mean = np.average(np.asarray(vectors, dtype=np.float32), axis=0, weights=sizes)
    return Embedded(mean / (np.linalg.norm(mean) or 1), len(sizes))


def sentence_vectors(model: Model, texts: Sequence[str]) -> dict[str, Embedded]:
    """One vector for each text. Each distinct text is encoded once, also across calls."""
    encoder, known = loading.loaded(model, _sentence_model)
    found = {text: known[text] for text in texts if text in known}
    new = [text for text in dict.fromkeys(texts) if text not in found]
    split = loading.windows(
        encoder.tokenizer, new, encoder.max_seq_length - _MARGIN, fitting=encoder.max_seq_length - 2
    )
    pieces = [piece for windows in split for piece in windows]
    vectors: list[Any] = [None] * len(pieces)
    for batch in loading.by_length([size for _, size in pieces]):
        encoded = encoder.encode([pieces[i][0] for i in batch], batch_size=len(batch), show_progress_bar=False)
        for index, vector in zip(batch, encoded, strict=True):
            vectors[index] = vector
    remaining = iter(vectors)
    for text, windows in zip(new, split, strict=True):
        found[text] = known[text] = pooled([next(remaining) for _ in windows], [size or 1 for _, size in windows])
    for text in list(known)[:-_REMEMBERED_TEXTS]:
        del known[text]
    return found


def sentence_tokenizer(model: Model) -> Any:
    """The tokenizer behind `sentence_vectors`."""
    return loading.loaded(model, _sentence_model)[0].tokenizer


def _sentence_model(name: str, precision: str, **source: Any) -> tuple[Any, dict[str, Embedded]]:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(name, device=loading.device(), model_kwargs={"dtype": precision}, **source), {}


def token_vectors(model: Model, layer: int, texts: Sequence[str]) -> dict[str, Embedded]:
    """A vector for each token of each text, from one hidden layer."""
    import torch

    tokenizer, encoder = loading.loaded(model, _token_model, layer)
    distinct, marks = list(dict.fromkeys(texts)), [tokenizer.cls_token_id, tokenizer.sep_token_id]
    room = min(tokenizer.model_max_length, encoder.config.max_position_embeddings) - 2
    lead = " " if "roberta" in encoder.config.model_type and "xlm" not in encoder.config.model_type else ""
    tokens = tokenizer([lead + text.strip() for text in distinct], add_special_tokens=False, verbose=False)["input_ids"]
    split = [[[marks[0], *ids[at : at + room], marks[1]] for at in range(0, len(ids) or 1, room)] for ids in tokens]
    pieces = [piece for windows in split for piece in windows]
    states: list[Any] = [None] * len(pieces)
    for batch in loading.by_length(list(map(len, pieces))):
        padded = tokenizer.pad({"input_ids": [pieces[i] for i in batch]}, return_tensors="pt").to(encoder.device)
        with torch.inference_mode():
            hidden = encoder(**padded, output_hidden_states=True).hidden_states[layer].float()
        for index, rows in zip(batch, torch.nn.functional.normalize(hidden, dim=-1).cpu().numpy(), strict=True):
            states[index] = rows[: len(pieces[index])]
    remaining = iter(states)
    return {
        text: Embedded(
            np.concatenate([next(remaining) for _ in windows]), len(windows), ~np.isin(np.concatenate(windows), marks)
        )
        for text, windows in zip(distinct, split, strict=True)
    }


def token_tokenizer(model: Model, layer: int) -> Any:
    """The tokenizer behind `token_vectors`."""
    return loading.loaded(model, _token_model, layer)[0]


def _token_model(name: str, precision: str, layer: int, **source: Any) -> tuple[Any, Any]:
    from transformers import AutoModel, AutoTokenizer

    encoder = AutoModel.from_pretrained(name, dtype=precision, **source).to(loading.device()).eval()
    if layer > encoder.config.num_hidden_layers:
        raise ValueError(f"It has only {encoder.config.num_hidden_layers} layers.")
    if hasattr(getattr(encoder, "encoder", None), "layer"):
        encoder.encoder.layer = encoder.encoder.layer[:layer]  # the later ones would be computed for nothing
    return AutoTokenizer.from_pretrained(name, **source), encoder


def pair_scores(model: Model, pairs: Sequence[tuple[str, str]]) -> dict[tuple[str, str], tuple[float, int]]:
    """A cross-encoder's score and number of windows for each pair.

    A short first text takes its best window of the second. Two long texts are compared part by part.
    """
    encoder = loading.loaded(model, _cross_encoder)
    distinct, room = list(dict.fromkeys(pairs)), min(encoder.tokenizer.model_max_length, 512) - 4
    texts = list(dict.fromkeys(text for pair in distinct for text in pair))
    halves = dict(zip(texts, loading.windows(encoder.tokenizer, texts, room // 2 - _MARGIN), strict=True))
    sizes = {text: sum(size for _, size in windows) for text, windows in halves.items()}

    def aligned(first: str, second: str) -> list[tuple[str, str]]:
        if sizes[first] + sizes[second] <= room:
            return [(first, second)]
        ours, theirs = halves[first], halves[second]
        count = max(len(ours), len(theirs))
        return [(ours[at * len(ours) // count][0], theirs[at * len(theirs) // count][0]) for at in range(count)]

    parts = {pair: aligned(*pair) for pair in distinct}
    cells = sorted({cell for cells in parts.values() for cell in cells}, key=lambda cell: (len("".join(cell)), cell))
    scores = dict(zip(cells, map(float, encoder.predict(cells, show_progress_bar=False)), strict=True))
    return {
        pair: ((max if len(halves[pair[0]]) == 1 else fmean)([scores[cell] for cell in cells]), len(cells))
        for pair, cells in parts.items()
    }


def pair_tokenizer(model: Model) -> Any:
    """The tokenizer behind `pair_scores`."""
    return loading.loaded(model, _cross_encoder).tokenizer


def _cross_encoder(name: str, precision: str, **source: Any) -> Any:
    from sentence_transformers import CrossEncoder

    return CrossEncoder(name, device=loading.device(), model_kwargs={"dtype": precision}, **source)
