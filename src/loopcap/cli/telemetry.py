"""Exporting spans from the command, when OpenTelemetry's own variables ask for it."""

import os
import sys
from typing import Any

import typer

from loopcap.cli.output import warn

_PROTOCOLS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


def export_spans(context: typer.Context) -> None:
    chosen = os.environ.get("OTEL_TRACES_EXPORTER") or ("otlp" if _otlp("ENDPOINT") else "")
    names = {name.strip().lower() for name in chosen.split(",")} - {"", "none"}
    is_off = os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true"
    if not names or is_off or context.invoked_subcommand == "replay":
        return
    # These variables are often set for a whole cluster, so no fault here may stop a command.
    try:
        _start(names)
    except ImportError:
        warn("loopcap: No spans are exported. That needs loopcap's `otel` extra.")
    except Exception as error:
        warn(f"loopcap: No spans are exported. Check the OTEL_ variables: {error}")


def _start(names: set[str]) -> None:
    from opentelemetry import trace
    from opentelemetry.sdk.resources import SERVICE_NAME, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    if not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        return  # opentelemetry-instrument has set one.
    exporters = [_exporter(name) for name in sorted(names)]
    resource = Resource.create()
    if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
        resource = resource.merge(Resource({SERVICE_NAME: "loopcap"}))
    provider = TracerProvider(resource=resource)  # It sends what is left at exit.
    for exporter in exporters:
        provider.add_span_processor(BatchSpanProcessor(exporter))
    trace.set_tracer_provider(provider)


def _exporter(name: str) -> Any:
    from importlib.metadata import entry_points

    if name == "otlp":
        protocol = _otlp("PROTOCOL") or "http/protobuf"
        name = _PROTOCOLS.get(protocol, protocol)
    for found in entry_points(group="opentelemetry_traces_exporter", name=name):
        # The answer is on stdout.
        return found.load()(out=sys.stderr) if name == "console" else found.load()()
    raise LookupError(f"the exporter {name} is not installed.")


def _otlp(setting: str) -> str:
    names = (f"OTEL_EXPORTER_OTLP_TRACES_{setting}", f"OTEL_EXPORTER_OTLP_{setting}")
    return next(filter(None, map(os.environ.get, names)), "").strip()
