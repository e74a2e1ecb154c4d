"""Files from the Hugging Face hub. A file that is already here never touches the network."""

from pathlib import Path

from loopcap.errors import ModelError
from loopcap.text import brief


class NotOnHubError(ModelError):
    """The hub answered, and does not give that repository or file."""


def cached(repo: str, name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(repo, name)
    return Path(found) if isinstance(found, str) else None


def fetch(repo: str, name: str) -> Path:
    """Return the file's path, downloading it with a progress bar if need be."""
    if found := cached(repo, name):
        return found
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repo, name))
    except Exception as error:
        raise _explained(error, f"{repo}/{name}") from error


def size(repo: str, name: str) -> int:
    """Return the file's size in bytes, without downloading it."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    try:
        return get_hf_file_metadata(hf_hub_url(repo, name)).size or 0
    except Exception as error:
        raise _explained(error, f"{repo}/{name}") from error


def file_names(repo: str) -> list[str]:
    from huggingface_hub import model_info

    try:
        return [file.rfilename for file in model_info(repo).siblings or []]
    except Exception as error:
        raise _explained(error, repo) from error


def _explained(error: BaseException, what: str) -> ModelError:
    # The hub's client wraps a refusal in an error about its own cache.
    for cause in (error, error.__cause__):
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if status in (401, 403, 404):
            return NotOnHubError(
                f"Hugging Face does not give {what} (HTTP {status}). "
                "Check the name, and set HF_TOKEN if the model is private or gated."
            )
    return ModelError(
        f"Cannot download {what} from Hugging Face: {brief(str(error), 160)} "
        "It is needed once. Check the network, the free disk space and HF_HUB_OFFLINE, "
        "then try again."
    )
