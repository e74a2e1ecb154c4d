"""Loading the user's Python files: `FILE.py:NAME`."""

import hashlib
import sys
import threading
import traceback
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from loopcap.errors import UsageError
from loopcap.text import redact

_loading = threading.RLock()


def absolute(reference: str) -> str:
    """`FILE.py:NAME`, or `langgraph.json:NAME`, in a form that works from any folder."""
    file, _, name = reference.rpartition(":")
    if not ((file.endswith(".py") and name.isidentifier()) or (file.endswith(".json") and name)):
        raise UsageError(f"{reference!r} should be FILE.py:NAME, such as shop.py:agent.")
    return f"{Path(file).expanduser().resolve()}:{name}"


def load_object(reference: str) -> Any:
    file, _, name = absolute(reference).rpartition(":")
    module = load_file(file)
    if not hasattr(module, name):
        raise UsageError(f"{file} defines no {name}. Name one of its top-level variables.")
    return getattr(module, name)


def load_file(file: str | Path) -> ModuleType:
    """Import a file once. As with `python FILE.py`, it can import its neighbours."""
    path = Path(file).expanduser().resolve()
    name = f"loopcap_user_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    spec = spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise UsageError(f"There is no Python file {path}. Check the path.")
    with _loading:
        if name not in sys.modules:
            sys.path.insert(0, str(path.parent))
            sys.modules[name] = module_from_spec(spec)
            try:
                spec.loader.exec_module(sys.modules[name])
            except Exception as error:
                del sys.modules[name]
                frames = traceback.extract_tb(error.__traceback__)
                lines = [
                    f", line {frame.lineno}" for frame in frames if frame.filename == str(path)
                ]
                cause = redact(f"{type(error).__name__}: {error}")
                raise UsageError(f"Cannot load {path}{''.join(lines[-1:])}: {cause}") from error
        return sys.modules[name]
