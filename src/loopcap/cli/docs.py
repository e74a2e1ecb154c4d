"""`loopcap docs`."""

import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loopcap.cli.options import Sample
from loopcap.cli.output import warn
from loopcap.cli.settings import Settings, with_settings
from loopcap.errors import UsageError
from loopcap.text import count

if TYPE_CHECKING:
    from loopcap.agents.docs.retriever import Retriever

From = Annotated[
    list[Path] | None,
    typer.Option("--from", metavar="PATH...", help="Files or folders of documents."),
]
_MANY = 200


@with_settings
def docs(
    settings: Settings,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[QUESTION]", help="Leave it out to open a chat.")
    ] = None,
    paths: From = None,
    sample: Sample = False,
    index: Annotated[
        bool, typer.Option("--index", help="Finish the index, with its embeddings, first.")
    ] = False,
) -> None:
    """Look things up in documents, and calculate."""
    question, paths = message_and_paths(words, paths)
    if not paths and not sample:
        raise UsageError("Name your documents with --from PATH, or try --sample.")
    retriever = open_documents(paths, sample, shows_embedding=index)
    if index:
        retriever.embed()
        warn(f"The index is complete, with {count(len(retriever), 'passage')}.")
        if question is None:
            return

    from loopcap.agents.docs.agent import docs_agent
    from loopcap.agents.docs.tools import show
    from loopcap.cli.talk import talk

    talk(docs_agent(retriever, db=settings.db), question, settings, show=show)


def message_and_paths(
    words: list[str] | None, paths: list[Path] | None
) -> tuple[str | None, list[Path]]:
    """An option takes one value, so the further paths of `--from a b` arrive as arguments."""
    more = [word for word in words or () if paths and word.strip() and os.path.lexists(word)]
    rest = [word for word in words or () if word not in more]
    if len(rest) > 1:
        raise UsageError(
            f"There is no file or folder {min(rest, key=len)!r}. "
            "Check the path, or put quotes around the whole question."
        )
    return next(iter(rest), None), [*(paths or ()), *map(Path, more)]


def open_documents(paths: list[Path], sample: bool, shows_embedding: bool = False) -> "Retriever":
    from loopcap.agents.docs.retriever import SAMPLE, Retriever

    progress = _Progress()
    retriever = Retriever(*paths, *[SAMPLE] * sample, progress=progress)
    progress.is_background = not shows_embedding
    for problem in retriever.skipped.values():
        warn(f"Skipped: {problem}")
    for problem in retriever.warnings:
        warn(problem)
    if not len(retriever):
        raise UsageError(
            f"There is nothing to read in {', '.join(map(str, paths))}. "
            "Give Markdown, text, HTML, CSV, XLSX, DOCX or PDF files."
        )
    return retriever


class _Progress:
    """One line on a terminal, and a line every few seconds in a log. Quick work shows nothing."""

    def __init__(self) -> None:
        self.is_background = False
        self._due = time.monotonic() + 0.5
        self._shown = self._told = False

    def __call__(self, stage: str, done: int, total: int) -> None:
        line = f"{stage}: {done:,} of {total:,}"
        if self.is_background:  # The trace has the terminal now.
            if total > _MANY and stage.startswith("Embedding") and not self._told:
                self._told = True
                warn(f"{line}. Until then, search is by keywords; --index finishes the job.")
        elif time.monotonic() > self._due or (done == total and (self._shown or total > _MANY)):
            live = sys.stderr.isatty()
            print(
                f"\r{line}" if live else line,
                end="" if live and done < total else "\n",
                file=sys.stderr,
                flush=True,
            )
            self._due, self._shown = time.monotonic() + (0.1 if live else 5), done < total
