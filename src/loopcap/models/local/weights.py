"""From a model's name to a GGUF file on this computer."""

import contextlib
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import filelock

from loopcap.errors import ModelError, UsageError
from loopcap.models.local import hub
from loopcap.paths import cache_dir

DEFAULT = "HuggingFaceTB/SmolLM3-3B"
SMOLLM2 = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
# Repositories of ready GGUFs, which are a third of the download and need no converting.
_PUBLISHED = {DEFAULT: "ggml-org/SmolLM3-3B-GGUF", SMOLLM2: f"{SMOLLM2}-GGUF"}
_SMALL_BYTES = 3 * 10**9  # About four billion parameters, at four or five bits each.
_INDEX = "model.safetensors.index.json"
_SPLIT = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf")
_ON_HUB = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:/(\w.*\.gguf))?", re.ASCII | re.IGNORECASE)
_BEST_FIRST = ("q4_k_m", "q4_0", "q4_k", "q5_k_m", "q8_0", "")


def resolve(source: str) -> Path | str:
    """Return the file that the source names, or its name on the hub. This is instant."""
    source = source or DEFAULT
    path, named = Path(source).expanduser(), _ON_HUB.fullmatch(source)
    is_gguf = source.lower().endswith(".gguf")
    if path.is_file():
        return path.resolve()
    if named and (not is_gguf or (named[2] and not Path(path.parts[0]).is_dir())):
        return source
    problem = "There is no file" if is_gguf else "Cannot understand the model name"
    raise UsageError(
        f"{problem} {source!r}. "
        "Use local, local:PATH.gguf, local:OWNER/REPO or local:OWNER/REPO/FILE.gguf."
    )


def is_small(source: Path | str) -> bool:
    """Return whether these are weights of a few billion parameters at most. This is instant."""
    if isinstance(source, str):
        if source.startswith("HuggingFaceTB/SmolLM"):
            return True
        repo, file = _named(source)
        found = hub.cached(repo, file) if file else _ready(_target(repo))
        return found is not None and is_small(found)
    parts = (source.with_name(name) for name in _parts(source.name))
    return sum(part.stat().st_size for part in parts if part.is_file()) <= _SMALL_BYTES


def prepare(source: Path | str) -> Path:
    """Return the weights, downloading and converting them the first time."""
    if isinstance(source, Path):
        return source
    repo, file = _named(source)
    if file:
        return _fetch(repo, _parts(file))[0]
    target = _target(repo)
    try:
        if ready := _ready(target):
            return ready
        target.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(f"{target}.lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            announce(f"Waiting for another process to prepare {source}.")
            lock.acquire()
        try:
            return _ready(target) or _obtain(source, target)
        finally:
            lock.release()
    except OSError as error:
        raise ModelError(
            f"Cannot prepare {source} in {target.parent}: {error.strerror or error}. "
            "Free some space there, or set LOOPCAP_CACHE to another folder."
        ) from error


def _named(source: str) -> tuple[str, str]:
    owner, name, *file = source.split("/", 2)
    return f"{owner}/{name}", "".join(file)


def _target(repo: str) -> Path:
    return cache_dir() / "models" / f"{repo.replace('/', '--')}.gguf"


def _ready(target: Path) -> Path | None:
    """The converted file, or the downloaded one whose path was noted beside it."""
    noted = Path(f"{target}.path")
    found = Path(noted.read_text("utf-8")) if noted.is_file() else target
    return next((path for path in (target, found) if path.is_file()), None)


def _obtain(repo: str, target: Path) -> Path:
    if downloaded := _published_gguf(repo):
        Path(f"{target}.path").write_text(str(downloaded), "utf-8")
        return downloaded
    from loopcap.models.local.convert import convert, convertible

    config, tokenizer = _json(repo, "config.json"), _json(repo, "tokenizer.json")
    if not convertible(config, tokenizer):
        raise ModelError(
            f"{repo} has no GGUF file, and only SmolLM2 and SmolLM3 are converted here. "
            f"Name a repository with one, often {repo}-GGUF."
        )
    template = _json(repo, "tokenizer_config.json").get("chat_template")
    template = template or hub.fetch(repo, "chat_template.jinja").read_text("utf-8")
    shards, partial = _fetch(repo, _shard_names(repo)), Path(f"{target}.partial")
    try:
        convert(shards, config, tokenizer, template, partial)
        return partial.replace(target)
    except (ValueError, TypeError, KeyError) as error:
        raise ModelError(
            f"Cannot convert {shards[0].parent}: {error}. Delete it and try again."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def _shard_names(repo: str) -> list[str]:
    if not hub.cached(repo, "model.safetensors"):
        with contextlib.suppress(hub.NotOnHubError):
            return sorted(set(_json(repo, _INDEX)["weight_map"].values()))
    return ["model.safetensors"]


def _published_gguf(repo: str) -> Path | None:
    if hub.cached(repo, "model.safetensors") or hub.cached(repo, _INDEX):
        return None  # Its safetensors were chosen before, and may be here already.
    repo = _PUBLISHED.get(repo, repo)
    try:
        names = sorted(name for name in hub.file_names(repo) if name.lower().endswith(".gguf"))
        models = [name for name in names if "mmproj" not in name.lower()]
        ranked = [name for kind in _BEST_FIRST for name in models if kind in name.lower()]
        return _fetch(repo, _parts(ranked[0]))[0] if ranked else None
    except hub.NotOnHubError:
        return None


def _parts(name: str) -> list[str]:
    """List every part of a split GGUF. llama.cpp opens the first."""
    if not (split := _SPLIT.fullmatch(name)):
        return [name]
    return [f"{split[1]}-{n:05}-of-{split[2]}.gguf" for n in range(1, int(split[2]) + 1)]


def _fetch(repo: str, names: Sequence[str]) -> list[Path]:
    """Fetch large files, saying first how much there is to download."""
    if missing := [name for name in names if not hub.cached(repo, name)]:
        size = sum(hub.size(repo, name) for name in missing)
        announce(
            f"Downloading {repo} ({size / 1e9:.1f} GB). "
            "This happens once; later runs need no network."
        )
    return [hub.fetch(repo, name) for name in names]


def _json(repo: str, name: str) -> Any:
    return json.loads(hub.fetch(repo, name).read_bytes())


def announce(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
