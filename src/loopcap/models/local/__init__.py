"""The model that runs on this computer, on llama.cpp."""

from loopcap.models.local.model import EmbeddedModel

__all__ = ["EmbeddedModel"]
