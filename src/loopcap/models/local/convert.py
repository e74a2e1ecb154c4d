"""Turn a Llama-layout safetensors checkpoint into a quantised GGUF, without torch."""

import json
import mmap
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub.utils.tqdm import tqdm
from numpy.typing import NDArray

Type, Token = gguf.GGMLQuantizationType, gguf.TokenType
_STORED = {"BF16": np.uint16, "F16": np.float16, "F32": np.float32}
# A checkpoint's class and pre-tokenizers, to llama.cpp's names for them.
_FAMILIES: dict[tuple[str, ...], tuple[str, str]] = {
    ("LlamaForCausalLM", "Digits", "ByteLevel"): ("llama", "smollm"),
    ("SmolLM3ForCausalLM", "Split", "ByteLevel"): ("smollm3", "smaug-bpe"),
}
_FOUR_BITS_FROM = 1_000_000_000  # Smaller models lose too much at four bits.
# Like attention, these take little room and lose most at four bits: they hold a few huge weights.
_FRAGILE = re.compile(r"blk\.[0-3]\.ffn_down")
_ROWS = 64  # Quantised at a time, so that the work stays in the processor's cache.


def convertible(config: dict[str, Any], tokenizer: dict[str, Any]) -> bool:
    """Return whether the checkpoint is laid out and tokenised like SmolLM2 or SmolLM3."""
    return _family(config, tokenizer) in _FAMILIES and not config.get("rope_scaling")


def _family(config: dict[str, Any], tokenizer: dict[str, Any]) -> tuple[str, ...]:
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    return (*(config.get("architectures") or ()), *(step["type"] for step in steps))


def convert(
    shards: Sequence[Path],
    config: dict[str, Any],
    tokenizer: dict[str, Any],
    template: str,
    target: Path,
) -> None:
    architecture, splitter = _FAMILIES[_family(config, tokenizer)]
    writer = gguf.GGUFWriter(target, architecture)
    writer.add_tokenizer_pre(splitter)
    _describe_layout(writer, config)
    _describe_vocabulary(writer, config, tokenizer, template)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors = [
        (names.get_name(name, (".weight", ".bias")) or name, values)
        for shard in shards
        for name, values in _read(shard)
    ]
    large = sum(values.size for _, values in tensors) >= _FOUR_BITS_FROM
    kinds = [_kind(name, values.shape, large) for name, values in tensors]
    for (name, values), kind in zip(tensors, kinds, strict=True):
        shape = gguf.quant_shape_to_byte_shape(values.shape, kind)
        writer.add_tensor_info(name, shape, np.dtype(np.uint8), int(np.prod(shape)), kind)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        work = list(zip(tensors, kinds, strict=True))
        bar = tqdm(work, "Preparing the model", unit="tensor")  # type: ignore[no-untyped-call]
        for (name, values), kind in bar:
            writer.write_tensor_data(_quantised(_rotary_order(name, values, config), kind))
    finally:
        writer.close()


def _read(path: Path) -> Iterator[tuple[str, NDArray[Any]]]:
    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            shape, offset = entry["shape"], start + entry["data_offsets"][0]
            yield name, np.ndarray(shape, _STORED[entry["dtype"]], data, offset)


def _kind(name: str, shape: Sequence[int], large: bool) -> gguf.GGMLQuantizationType:
    if len(shape) == 1 or shape[-1] % 32:
        return Type.F32
    is_robust = ".ffn_" in name and not _FRAGILE.match(name)
    return Type.Q4_0 if large and is_robust else Type.Q8_0


def _rotary_order(name: str, values: NDArray[Any], config: dict[str, Any]) -> NDArray[Any]:
    """llama.cpp rotates neighbouring rows of a head, where the checkpoint pairs its halves."""
    heads = config["num_attention_heads"]
    if ".attn_k." in name:
        heads = config.get("num_key_value_heads", heads)
    elif ".attn_q." not in name:
        return values
    return values.reshape(heads, 2, -1, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)


def _quantised(values: NDArray[Any], kind: gguf.GGMLQuantizationType) -> NDArray[np.uint8]:
    parts = []
    for start in range(0, len(values), _ROWS):
        rows = values[start : start + _ROWS]
        if rows.dtype == np.uint16:  # bfloat16 is the top half of a float32.
            rows = (rows.astype(np.uint32) << 16).view(np.float32)
        parts.append(gguf.quantize(rows.astype(np.float32, copy=False), kind).view(np.uint8))
    return np.concatenate(parts)


def _describe_layout(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    heads = config["num_attention_heads"]
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads", heads))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config.get("rope_theta", 10_000.0))
    writer.add_rope_dimension_count(config["hidden_size"] // heads)


def _describe_vocabulary(
    writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any], template: str
) -> None:
    added = tokenizer["added_tokens"]
    tokens = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    tokens |= {token["id"]: token["content"] for token in added}
    # As NORMAL, an added token such as <tool_call> would be split into pieces.
    kinds = {t["id"]: Token.CONTROL if t["special"] else Token.USER_DEFINED for t in added}
    numbers = range(config["vocab_size"])
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list([tokens.get(number, f"[PAD{number}]") for number in numbers])
    writer.add_token_types([kinds.get(number, Token.NORMAL) for number in numbers])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    if template:
        writer.add_chat_template(template)
