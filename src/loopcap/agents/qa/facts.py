"""A judged history, with the names and filter values that questions can use."""

import re
from collections import Counter
from functools import cached_property

from loopcap.agents.qa.filters import suite_of
from loopcap.agents.qa.load import Source
from loopcap.agents.qa.names import Names
from loopcap.agents.qa.rules import traits


class Facts:
    def __init__(self, source: Source) -> None:
        self.source, self.triage = source, source.triage()
        self.tests = dict.fromkeys(finding.test for finding in self.triage.findings)
        self.names = Names(self.tests)

    @cached_property
    def choices(self) -> dict[str, list[str]]:
        """The values that each filter can take. A trait that environments share is one too."""
        envs = sorted(filter(None, self.triage.history.results))
        shared = Counter(trait for env in envs for trait in set(traits(env)))
        envs += sorted(
            t for t, number in shared.items() if 1 < number < len(envs) and t not in envs
        )
        suites = sorted({suite_of(test) for test in self.tests} - {""})
        groups = {re.sub(r"(\.|/| > |::)[^./>:]*$", "", suite) for suite in suites}
        suites += sorted(groups.difference(suites)) if len(groups) > 1 else []
        return {"branch": self.triage.history.branches, "env": envs, "suite": suites}
