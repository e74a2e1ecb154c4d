"""Naming the extra to install, wherever loopcap imports a package that is missing."""

import sys
from types import FrameType

from loopcap.errors import UsageError

# The modules that loopcap imports from each extra.
MODULES = {
    "anthropic": ["langchain_anthropic"],
    "documents": ["dateutil", "lxml", "mammoth", "openpyxl", "snowballstemmer"],
    "langchain": ["langchain"],
    "local": [
        "filelock",
        "gguf",
        "huggingface_hub",
        "numpy",
        "onnxruntime",
        "tokenizers",
        "xllamacpp",
    ],
    "mcp": ["mcp", "mcp_types"],
    "pdf": ["pdfminer", "pdfplumber"],
    "postgres": ["psycopg"],
    "server": ["ag_ui", "fastapi", "jwt", "starlette", "uvicorn"],
    "temporal": ["temporalio"],
}
_EXTRA_OF = {module: extra for extra, modules in MODULES.items() for module in modules}
_PURPOSES = {"local": ", which has the embedded model and the embeddings for search"}


class MissingExtraError(UsageError, ModuleNotFoundError):
    """A part of loopcap was used whose packages are not installed."""


class LastFinder:
    """Comes last in `sys.meta_path`, so Python asks it only about modules that nobody found.

    It answers only loopcap's own import statements. Other packages see no difference.
    """

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if (extra := _EXTRA_OF.get(name)) and _importer(sys._getframe(1)) == __package__:
            raise MissingExtraError(
                f"{name} is not installed. Install loopcap's `{extra}` extra"
                f"{_PURPOSES.get(extra, '')}."
            )


def _importer(frame: FrameType) -> str:
    while frame.f_back and frame.f_code.co_filename.startswith("<frozen importlib._bootstrap"):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def version() -> str:
    """Return the installed version, of loopcap or of loopcap-slim."""
    from importlib import metadata

    try:
        return metadata.version("loopcap")
    except metadata.PackageNotFoundError:
        return metadata.version("loopcap-slim")
