"""Sentence embeddings from MiniLM, on this computer."""

import functools
import os
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loopcap.errors import ModelError
from loopcap.text import brief, storable

REPO = "Xenova/all-MiniLM-L6-v2"
WIDTH = 384
_MAX_TOKENS = 256  # The length that MiniLM was trained to read.
_MAX_CHARACTERS = _MAX_TOKENS * 16
_BATCH = 16
_loading = threading.Lock()


def embed(texts: Sequence[str]) -> NDArray[np.float32]:
    """Return one row of unit length for each text, from its first 256 tokens."""
    vectors = np.empty((len(texts), WIDTH), np.float32)
    if not len(texts):
        return vectors
    with _loading:
        tokenizer, session = _load()
    tokens = [tokenizer.encode(storable(text[:_MAX_CHARACTERS])).ids for text in texts]
    # Texts of like length share a batch, so that little time goes on padding.
    order = sorted(range(len(tokens)), key=lambda row: len(tokens[row]))
    for start in range(0, len(order), _BATCH):
        rows = order[start : start + _BATCH]
        vectors[rows] = _pooled(session, [tokens[row] for row in rows])
    return vectors


def _pooled(session: Any, batch: list[list[int]]) -> NDArray[np.float32]:
    ids = np.zeros((len(batch), max(map(len, batch))), np.int64)
    mask = np.zeros_like(ids)
    for row, tokens in enumerate(batch):
        ids[row, : len(tokens)] = tokens
        mask[row, : len(tokens)] = 1
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    sums = (session.run(None, inputs)[0] * mask[:, :, None]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)


@functools.cache
def _load() -> tuple[Any, Any]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Read when the library loads.
    import onnxruntime
    from tokenizers import Tokenizer, Truncation

    from loopcap.models.local.hub import fetch

    vocabulary, weights = fetch(REPO, "tokenizer.json"), fetch(REPO, "onnx/model.onnx")
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        tokenizer = Tokenizer.from_file(str(vocabulary))
        session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
    except Exception as error:
        raise ModelError(
            f"The embedding model is damaged: {brief(str(error), 160)} "
            f"Delete {vocabulary.parents[2]} and it will be downloaded again."
        ) from error
    tokenizer.padding = None
    tokenizer.truncation = Truncation(_MAX_TOKENS)
    return tokenizer.compile(), session
