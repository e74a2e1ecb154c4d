"""From a model's name to a GGUF file on this computer."""

import json
import re
import sys
from pathlib import Path
from typing import Any

import filelock

from loopcap.errors import ModelError, UsageError
from loopcap.models.local import hub
from loopcap.paths import cache_dir

DEFAULT = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_PUBLISHED = {DEFAULT: (f"{DEFAULT}-GGUF", "smollm2-1.7b-instruct-q4_k_m.gguf")}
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


def prepare(source: Path | str) -> Path:
    """Return the weights, downloading and converting them the first time."""
    if isinstance(source, Path):
        return source
    owner, name, *file = source.split("/", 2)
    if file:
        return _fetch_gguf(f"{owner}/{name}", file[0])
    target = cache_dir() / "models" / f"{owner}--{name}.gguf"
    try:
        if ready := _ready(target):
            return ready
        target.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(f"{target}.lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            _say(f"Waiting for another process to prepare {source}.")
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


def _ready(target: Path) -> Path | None:
    """The converted file, or the downloaded one whose path was noted beside it."""
    noted = Path(f"{target}.path")
    found = Path(noted.read_text("utf-8")) if noted.is_file() else target
    return next((path for path in (target, found) if path.is_file()), None)


def _obtain(repo: str, target: Path) -> Path:
    _say(f"Getting {repo}. This happens once; later runs need no network.")
    if downloaded := _published_gguf(repo):
        Path(f"{target}.path").write_text(str(downloaded), "utf-8")
        return downloaded
    from loopcap.models.local.convert import convert, convertible

    config, tokenizer = _json(repo, "config.json"), _json(repo, "tokenizer.json")
    if not convertible(config, tokenizer):
        raise ModelError(
            f"{repo} has no GGUF file, and only the SmolLM2 family is converted here. "
            f"Name a repository with one, often {repo}-GGUF."
        )
    template = _json(repo, "tokenizer_config.json").get("chat_template", "")
    weights, partial = hub.fetch(repo, "model.safetensors"), Path(f"{target}.partial")
    try:
        convert(weights, config, tokenizer, template, partial)
        return partial.replace(target)
    except (ValueError, TypeError, KeyError) as error:
        raise ModelError(f"Cannot convert {weights}: {error}. Delete it and try again.") from error
    finally:
        partial.unlink(missing_ok=True)


def _published_gguf(repo: str) -> Path | None:
    if hub.cached(repo, "model.safetensors"):
        return None
    try:
        if repo in _PUBLISHED:  # A third of the download, where the hub gives it.
            return hub.fetch(*_PUBLISHED[repo])
        names = sorted(name for name in hub.file_names(repo) if name.lower().endswith(".gguf"))
    except hub.NotOnHubError:
        return None
    models = [name for name in names if "mmproj" not in name.lower()]
    ranked = [name for kind in _BEST_FIRST for name in models if kind in name.lower()]
    return _fetch_gguf(repo, ranked[0]) if ranked else None


def _fetch_gguf(repo: str, name: str) -> Path:
    """Fetch the file, or every part of a split one, and return what llama.cpp opens."""
    split = re.fullmatch(r"(.*)-\d{5}-of-(\d{5})\.gguf", name)
    if not split:
        return hub.fetch(repo, name)
    parts = [f"{split[1]}-{n:05}-of-{split[2]}.gguf" for n in range(1, int(split[2]) + 1)]
    paths = [hub.fetch(repo, part) for part in parts]
    return paths[0]


def _json(repo: str, name: str) -> Any:
    return json.loads(hub.fetch(repo, name).read_bytes())


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
