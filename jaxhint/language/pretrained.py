"""A pretrained sentence encoder, downloaded when it is first asked for."""

import functools
import itertools
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from jaxhint.data.text import words
from jaxhint.errors import InputError

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"  # sentence-transformers' model, in ONNX
_BATCH = 64


def check_installed() -> None:
    if not all(map(find_spec, ("huggingface_hub", "onnxruntime", "tokenizers"))):
        raise InputError('classifier.text_encoder=minilm needs pip install ".[minilm]"')


@functools.cache
def _load() -> tuple[Any, Any]:
    check_installed()
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(_REPOSITORY, "tokenizer.json"))
    tokenizer.padding = None
    return tokenizer.compile(), InferenceSession(hf_hub_download(_REPOSITORY, "onnx/model.onnx"))


def embed(sentences: Sequence[str]) -> np.ndarray:
    """[N, 384]: the mean over each sentence's tokens."""
    tokenizer, session = _load()
    tokens = [tuple(tokenizer.encode(" ".join(words(text))).ids) for text in sentences]
    means: dict[tuple[int, ...], np.ndarray] = {}
    for _, alike in itertools.groupby(sorted(sorted(set(tokens)), key=len), len):
        for batch in itertools.batched(alike, _BATCH):
            ids = np.array(batch, np.int64)
            inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
            means.update(zip(batch, session.run(None, inputs)[0].mean(1), strict=True))
    return np.array([means[ids] for ids in tokens])
