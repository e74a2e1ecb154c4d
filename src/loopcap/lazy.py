"""Importing on first use, so that a command loads only what it needs."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any


class _NotImported:
    """Nothing is an instance or a subclass of this."""


def class_of(module: str, name: str) -> Any:
    """Return a class to test values against. Until its module is imported, none can match."""
    return getattr(sys.modules.get(module), name, _NotImported)


def exports(package: str, **homes: str) -> Callable[[str], object]:
    """A package's `__getattr__`. Each keyword is a name, and the submodule that defines it."""

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return find
