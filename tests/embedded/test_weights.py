import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tokenizers import Tokenizer

from loopcap.errors import ModelError, UsageError
from loopcap.models.embeddings import embed
from loopcap.models.local import EmbeddedModel, convert, hub, weights
from loopcap.models.local.server import Server
from tests.embedded.conftest import TINY


@pytest.fixture
def cache(tiny_weights, tmp_path, monkeypatch):
    monkeypatch.setenv("LOOPCAP_CACHE", str(tmp_path))
    return tmp_path / "models"


@pytest.mark.parametrize("source", ["no.gguf", "models/no.gguf", "/a/b/no.gguf", "qwen", "a/b/c"])
def test_a_bad_source_is_refused_at_once(source):
    with pytest.raises(UsageError, match=r"local:PATH\.gguf"):
        EmbeddedModel(source)


def test_the_converted_model_knows_what_the_checkpoint_did(model):
    assert "Paris" in model.invoke("What is the capital of France?", max_tokens=12).content


@pytest.mark.slow
def test_llama_cpp_splits_text_as_the_original_tokenizer_does(tmp_path):
    tokenizer = json.loads(hub.fetch(TINY, "tokenizer.json").read_bytes())
    tokenizer["added_tokens"][-1]["special"] = False  # as SmolLM3's <tool_call> is
    text = f"Größe 1234{tokenizer['added_tokens'][-1]['content']}\n{{'a': 1}}<|im_end|>"
    config = json.loads(hub.fetch(TINY, "config.json").read_bytes())
    shards = [hub.fetch(TINY, "model.safetensors")]
    convert.convert(shards, config, tokenizer, "{{ messages }}", tmp_path / "m.gguf")
    with contextlib.closing(Server(tmp_path / "m.gguf", 256, tmp_path)) as server:
        tokens = server.ask("/tokenize", {"content": text})["tokens"]
    assert tokens == Tokenizer.from_str(json.dumps(tokenizer)).compile().encode(text).ids


def test_an_interrupted_conversion_leaves_nothing_and_two_starts_convert_once(cache, monkeypatch):
    written = []

    def write(*arguments):
        written.append(arguments[-1].write_text("weights"))
        if len(written) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(convert, "convert", write)
    monkeypatch.setattr(weights, "_published_gguf", lambda repo: None)
    with pytest.raises(KeyboardInterrupt):
        weights.prepare(TINY)
    assert {path.suffix for path in cache.iterdir()} <= {".lock"}
    with ThreadPoolExecutor(3) as pool:
        [path] = set(pool.map(weights.prepare, [TINY] * 3))
    assert (path.read_text(), len(written)) == ("weights", 2)


def test_the_best_gguf_of_a_repository_is_fetched_whole_and_once(
    cache, tmp_path, monkeypatch, capsys
):
    parts = ["m-Q4_K_M-00001-of-00002.gguf", "m-Q4_K_M-00002-of-00002.gguf"]
    fetched = []

    def fetch(repo, name):
        assert fetched or "(1.8 GB)" in capsys.readouterr().err
        fetched.append(name)
        (tmp_path / name).touch()
        return tmp_path / name

    monkeypatch.setattr(hub, "file_names", lambda repo: ["m-Q8_0.gguf", "README.md", *parts])
    monkeypatch.setattr(hub, "size", lambda repo, name: 9 * 10**8)
    monkeypatch.setattr(hub, "fetch", fetch)
    assert weights.prepare("some/model") == weights.prepare("some/model") == tmp_path / parts[0]
    assert fetched == parts


def test_no_network_says_what_to_do(cache, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match="Check the network"):
        weights.prepare("some/model/file.gguf")


def test_embeddings_are_unit_rows_that_follow_meaning():
    vectors = embed(["my parcel is late", "word " * 9000, "", "the delivery is delayed", "\ud800"])
    assert (vectors.shape, vectors.dtype) == ((5, 384), np.float32)
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
    assert (vectors[1:] @ vectors[0]).argmax() == 2
    assert np.allclose(embed(["my parcel is late"])[0], vectors[0], atol=1e-4)
    assert embed([]).shape == (0, 384)
