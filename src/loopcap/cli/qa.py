"""`loopcap qa`: ask whether a test is flaky or broken."""

from loopcap.cli.options import Sample
from loopcap.cli.output import warn
from loopcap.cli.settings import Message, Settings, with_settings
from loopcap.cli.triage import Branch, Reports
from loopcap.errors import UsageError
from loopcap.text import brief


@with_settings
def qa(
    settings: Settings,
    question: Message = None,
    reports: Reports = None,
    sample: Sample = False,
    branch: Branch = "",
) -> None:
    """Ask whether a test is flaky or broken."""
    from loopcap.agents.qa.agent import facts_of, qa_agent
    from loopcap.agents.qa.ci import ci_labels
    from loopcap.cli.talk import talk

    agent = qa_agent(reports, sample=sample, branch=branch or ci_labels().branch, db=settings.db)
    triage = facts_of(agent).triage
    for note in triage.notes:
        warn(note)
    if not triage.findings:
        raise UsageError(
            "There are no test results to ask about. Give --reports PATH or --sample, "
            "or run `loopcap tests import PATH`."
        )
    talk(agent, question, settings, show=lambda _, result: brief(result, 80))
