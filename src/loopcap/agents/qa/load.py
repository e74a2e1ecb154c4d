"""The one way in: triage the sample, some reports, or the imported history."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from loopcap.agents.qa.batch import Batch, merge, read_batch
from loopcap.agents.qa.history import History
from loopcap.agents.qa.sources import Paths
from loopcap.agents.qa.triage import Triage
from loopcap.errors import UsageError

if TYPE_CHECKING:
    from loopcap.store.database import Database

EMPTY = "There are no test results yet. Run `loopcap tests import PATH`, or give --reports."
_SAMPLE = Path(__file__).with_name("sample.csv")


class Source:
    """Where results come from. Reports and the sample are read once, and never stored."""

    def __init__(
        self,
        reports: "str | os.PathLike[str] | Paths | None" = None,
        *,
        sample: bool = False,
        db: "str | os.PathLike[str] | Database | None" = None,
        branch: str = "",
        default_branch: str = "",
    ) -> None:
        if sample and reports:
            raise UsageError("The sample is kept apart from your reports. Use one or the other.")
        self._db, self._branch, self._default_branch = db, branch, default_branch
        self._is_stored = not (sample or reports)
        paths = [reports] if isinstance(reports, str | os.PathLike) else reports or [_SAMPLE]
        batch = Batch() if self._is_stored else read_batch(paths)
        self._runs, self.notes, self.damaged = merge(batch.parts), batch.notes, batch.damaged

    def history(self, branch: str = "", *, timed: bool = False) -> History:
        """Read the default branch and then one other, with the durations if `timed`."""
        branches = branch or self._branch, self._default_branch
        if not self._is_stored:
            return History.of([replace(run) for run in self._runs], *branches, timed=timed)
        from loopcap.agents.qa import store
        from loopcap.store.database import Database

        return store.load(Database.open(self._db), *branches, timed=timed)

    def triage(self) -> Triage:
        return Triage(self.history(), self.notes, self.damaged)


def load_triage(reports: "str | os.PathLike[str] | Paths | None" = None, **where: Any) -> Triage:
    """Triage a source that is needed only once, letting go of its reports first."""
    source = Source(reports, **where)
    parts = source.history(), source.notes, source.damaged
    del source
    return Triage(*parts)
