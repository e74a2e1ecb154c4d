"""The run, commit and branch that a CI system announces."""

import os
from typing import NamedTuple


class Labels(NamedTuple):
    """What reports do not say about themselves."""

    run: str = ""
    commit: str = ""
    branch: str = ""
    env: str = ""


def ci_labels() -> Labels:
    """Read the variables of GitHub Actions, GitLab CI or Jenkins."""
    if _first("GITHUB_RUN_ID", "GITHUB_SHA"):
        run, attempt = _first("GITHUB_RUN_ID"), _first("GITHUB_RUN_ATTEMPT")
        return Labels(
            f"{run}.{attempt}" if run and attempt not in ("", "1") else run,
            _first("GITHUB_SHA"),
            _first("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "GITHUB_REF").removeprefix("refs/heads/"),
        )
    if _first("CI_PIPELINE_ID", "CI_COMMIT_SHA"):
        branch = _first("CI_COMMIT_REF_NAME", "CI_COMMIT_BRANCH")
        return Labels(_first("CI_PIPELINE_ID"), _first("CI_COMMIT_SHA"), branch)
    branch = _first("CHANGE_BRANCH", "BRANCH_NAME", "GIT_BRANCH").removeprefix("origin/")
    return Labels(_first("BUILD_TAG", "BUILD_NUMBER"), _first("GIT_COMMIT"), branch)


def _first(*names: str) -> str:
    return next(filter(None, map(os.environ.get, names)), "")
