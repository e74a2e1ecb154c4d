"""`loopcap doctor`."""

from dataclasses import asdict
from typing import Annotated

import typer

from loopcap.cli.options import AsJson
from loopcap.cli.output import print_json, say
from loopcap.cli.settings import ModelChoice, with_settings

_SUMMARIES = {
    "fault": "Something between loopcap and the model is broken. Each fault above has its cure.",
    "weak": "Nothing is broken, but this model is too weak for some of an agent's work.",
    "ok": "This model is ready.",
}


@with_settings
def doctor(
    settings: ModelChoice,
    timeout: Annotated[float, typer.Option(min=0, help="Seconds for each request.")] = 120,
    as_json: AsJson = False,
) -> None:
    """Try a model with a few requests, and say what works. Exit 1 on a fault.

    About seven requests try a call, parallel calls, a result sent back, streaming, typed output,
    the context window (to 5,000 words only) and the price. A `fault` is a broken set-up, and `weak`
    means that the model did poorly.
    """
    from loopcap.blocking import blocking
    from loopcap.models.checkup import Checkup, Finding
    from loopcap.models.guard import ModelGuard

    chosen = settings.model, settings.base_url, settings.api_key_env, settings.price
    guard = ModelGuard(*chosen, settings=settings.for_load_model())
    checkup = Checkup(guard, timeout, settings.max_reply_tokens)
    findings: list[Finding] = []

    async def check() -> None:
        async for finding in checkup.findings():
            findings.append(finding)
            if not as_json:
                say(f"{finding.verdict:5}  {finding.check:16}  {finding.detail}")

    blocking(check())
    verdicts = {finding.verdict for finding in findings}
    worst = next((verdict for verdict in _SUMMARIES if verdict in verdicts), "ok")
    read, written = checkup.input_tokens, checkup.output_tokens
    if as_json:
        used = {"requests": checkup.requests, "input_tokens": read, "output_tokens": written}
        checks = [asdict(finding) for finding in findings]
        print_json({"model": guard.name, "verdict": worst, "checks": checks, "usage": used})
    else:
        say("")
        say(f"{guard.name}: {_SUMMARIES[worst]} The checks used {read + written:,} tokens.")
    raise typer.Exit(worst == "fault")
