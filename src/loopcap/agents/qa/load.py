"""The one way in: triage the sample, some reports, or the imported history."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from loopcap.agents.qa.batch import merge, read_batch
from loopcap.agents.qa.history import History
from loopcap.agents.qa.sources import Paths
from loopcap.agents.qa.triage import Triage
from loopcap.errors import UsageError

if TYPE_CHECKING:
    from loopcap.store.database import Database

_SAMPLE = Path(__file__).with_name("sample.csv")


def load_triage(
    reports: "str | os.PathLike[str] | Paths | None" = None,
    *,
    sample: bool = False,
    db: "str | os.PathLike[str] | Database | None" = None,
    branch: str = "",
    default_branch: str = "",
) -> Triage:
    """Reports and the sample are read afresh and never stored."""
    if sample and reports:
        raise UsageError("The sample is kept apart from your reports. Use one or the other.")
    if not (sample or reports):
        from loopcap.agents.qa import store
        from loopcap.store.database import Database

        return Triage(store.load(Database.open(db), branch, default_branch))
    batch = read_batch(
        [reports] if isinstance(reports, str | os.PathLike) else reports or [_SAMPLE]
    )
    return Triage(
        History.of(merge(batch.parts), branch, default_branch), batch.notes, batch.damaged
    )
