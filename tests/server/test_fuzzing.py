import json
import subprocess
import sys

import pytest

from loopcap.agent import program_of
from loopcap.agents.qa.agent import qa_agent
from loopcap.server.limits import Allowance, Limits
from tests.server import agents
from tests.server.harness import serving

UNTHROTTLED = Allowance(requests_per_second=10_000, runs=1000, streams=100)
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance"


@pytest.mark.slow
@pytest.mark.parametrize("role", ["operator", "customer"])
def test_schemathesis_finds_no_500(db, clerk, tmp_path, role):
    qa = program_of(qa_agent(sample=True, model=agents.by_keyword({})))
    programs = [clerk.program(), agents.support(db), qa]
    with serving(db, programs, limits=Limits(UNTHROTTLED, UNTHROTTLED)) as api:
        customer = api.customer("c1")
        run = customer.say("Let me talk to a person")
        # Made-up ids end at a 404, so most values come from those that exist.
        real = {
            "agent": ["support", "clerk", "qa"],
            "owner": ["c1"],
            "run_id": [run["run_id"]],
            "thread_id": [run["thread_id"], api.say("refund", agent="clerk")["thread_id"]],
            "ticket_id": [api.ok("GET", "/v1/tickets")[0]["id"]],
        }
        config = [f"dictionaries.{name}.values = {json.dumps(ids)}" for name, ids in real.items()]
        config += ["[parameters]"]
        config += [
            f'"{where}" = {{ dictionary = "{name}", probability = 0.8 }}'
            for name in real
            for where in (f"path.{name}", f"body.{name}")
        ]
        (tmp_path / "schemathesis.toml").write_text("\n".join(config))
        token = (api if role == "operator" else customer).token
        argv = [sys.executable, "-m", "schemathesis.cli", "run", f"{api.url}/openapi.json"]
        argv += ["--header", f"Authorization: Bearer {token}", "--checks", CHECKS, "--seed", "1"]
        argv += ["--phases", "fuzzing", "--max-examples", "25", "--no-shrink", "--no-color"]
        argv += ["--suppress-health-check", "all"]
        if role == "customer":
            argv += ["--include-path-regex", "runs|threads|ag-ui|/me"]

        def fuzz(*more):
            done = subprocess.run([*argv, *more], cwd=tmp_path, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr

        fuzz("--exclude-method", "DELETE")
        runs = sum(thread["runs"] for thread in api.ok("GET", "/v1/threads"))
        assert runs > 2, "No request got as far as a run."
        if role == "operator":  # last, since it takes away what the other routes need
            fuzz("--include-method", "DELETE")
