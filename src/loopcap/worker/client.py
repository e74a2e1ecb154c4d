"""Reaching Temporal, and the names that a thread and an agent have there."""

import hashlib
import json
import logging
import re
from datetime import timedelta
from functools import cache
from pathlib import PurePath

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.runtime import (
    LogForwardingConfig,
    LoggingConfig,
    Runtime,
    TelemetryConfig,
    TelemetryFilter,
)
from temporalio.service import RPCError

from loopcap.errors import LoopcapError, UsageError
from loopcap.store.records import Spec
from loopcap.text import brief, redact
from loopcap.worker.workflow import WAKE, ThreadWorkflow

RPC_TIMEOUT = timedelta(seconds=5)
_MAX_ID_BYTES = 255  # the least that Temporal's databases take


async def connect(address: str) -> Client:
    """Connect with Temporal's own settings: the TEMPORAL_* variables, and temporal.toml."""
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal()) or "/" in host:
        raise UsageError(f"--temporal takes HOST:PORT, such as localhost:7233, not {address!r}.")
    try:
        settings = ClientConfig.load_client_connect_config()
    except (RuntimeError, OSError) as error:
        raise UsageError(f"Cannot read Temporal's settings: {_cause(error)}.") from None
    settings["target_host"] = address
    try:
        client = await Client.connect(**settings, runtime=_runtime())
        asked = DescribeNamespaceRequest(namespace=client.namespace)
        await client.workflow_service.describe_namespace(asked, timeout=RPC_TIMEOUT)
    except (RuntimeError, ValueError, RPCError) as error:
        raise unusable(address, error) from None
    return client


def unusable(address: str, error: BaseException) -> LoopcapError:
    return LoopcapError(
        f"Cannot use Temporal at {address}: {_cause(error)}. Check that it is running, and "
        "TEMPORAL_NAMESPACE, TEMPORAL_API_KEY and the TEMPORAL_TLS variables."
    )


def queue_of(spec: Spec) -> str:
    """An agent's task queue. Its file may lie anywhere, but a ready agent's data must match."""
    identity = json.dumps([PurePath(spec.source or "").name, spec.options], sort_keys=True)
    return f"loopcap/{spec.name[:40]}-{_digest(identity)[:8]}"


async def wake(client: Client, queue: str, thread_id: str) -> None:
    """Start the thread's workflow, or make the one that is running look again."""
    workflow_id = f"{queue}/{thread_id}"
    if len(workflow_id.encode()) > _MAX_ID_BYTES:
        workflow_id = f"{queue}/{_digest(thread_id)}"
    await client.start_workflow(
        ThreadWorkflow.run,
        thread_id,
        id=workflow_id,
        task_queue=queue,
        start_signal=WAKE,
        rpc_timeout=RPC_TIMEOUT,
    )


@cache
def _runtime() -> Runtime:
    """By default Temporal's core prints every retry of every call, in colour, past `logging`."""
    forwarding = LogForwardingConfig(logging.getLogger("temporalio"))
    only_errors = LoggingConfig(TelemetryFilter("ERROR", "ERROR"), forwarding)
    return Runtime(telemetry=TelemetryConfig(logging=only_errors))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _cause(error: BaseException) -> str:
    """The SDK's core nests the cause deep in the dump of a Rust value."""
    said = re.findall(r'message: "([^"]+)"', str(error)) or [str(error)]
    return brief(redact(said[-1]), 300).rstrip(".")
