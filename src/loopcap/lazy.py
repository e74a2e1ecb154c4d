"""Exports that are imported on first use, so that `loopcap --help` need not load LangGraph."""

from collections.abc import Callable
from importlib import import_module


def exports(package: str, **homes: str) -> Callable[[str], object]:
    """A package's `__getattr__`. Each keyword is a name, and the submodule that defines it."""

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return find
