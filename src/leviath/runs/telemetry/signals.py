"""Where the three signals go, and the instruments that count."""

from __future__ import annotations

import hashlib
import sys
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.metrics import Observation
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor, ConsoleLogRecordExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import ConsoleMetricExporter, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from leviath import __version__
from leviath.config.model import Observability

EXPORT_SECS = 10  # for one request with its retries
CLOSING_SECS = 2  # a dead collector must not hold up the daemon's stop
SPANS_MILLIS = 1000
METRICS_MILLIS = 10_000
QUEUED = 32_768  # spans, and log records; past that they are dropped
SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)


def ours(values: Mapping[str, Any]) -> dict[str, Any]:
    """Attributes under our prefix, less those that have no value."""
    return {f"leviath.{name}": value for name, value in values.items() if value is not None}


class RunIds(RandomIdGenerator):
    """A trace's id follows from its run's, so that a run is one trace across restarts."""

    run_id = ""

    def generate_trace_id(self) -> int:
        return int.from_bytes(hashlib.sha256(self.run_id.encode()).digest()[:16])


class Signals:
    """It sets no global provider, so a program that embeds the runtime keeps its own."""

    def __init__(self, settings: Observability, environ: Mapping[str, str]) -> None:
        spans, metrics, logs = _exporters(settings)
        resource = Resource.create({"service.name": settings.service_name or "", "service.version": __version__})
        interval = None if "OTEL_METRIC_EXPORT_INTERVAL" in environ else METRICS_MILLIS
        self.ids = RunIds()
        tracing = TracerProvider(resource=resource, shutdown_on_exit=False, id_generator=self.ids)
        delay = None if "OTEL_BSP_SCHEDULE_DELAY" in environ else SPANS_MILLIS
        tracing.add_span_processor(BatchSpanProcessor(spans, max_queue_size=QUEUED, schedule_delay_millis=delay))
        logging = LoggerProvider(resource, shutdown_on_exit=False)
        logging.add_log_record_processor(BatchLogRecordProcessor(logs, max_queue_size=QUEUED))
        metering = MeterProvider([PeriodicExportingMetricReader(metrics, interval)], resource, shutdown_on_exit=False)
        self._shutdowns: list[Callable[[], None]] = [tracing.shutdown, logging.shutdown, metering.shutdown]
        self.tracer, self.logger = tracing.get_tracer("leviath"), logging.get_logger("leviath")
        self._meter = meter = metering.get_meter("leviath")

        self.tokens = meter.create_counter("leviath.tokens.total", "{token}")
        self.cost = meter.create_counter("leviath.cost.total", "USD")
        self.tool_calls = meter.create_counter("leviath.tool_calls.total", "{call}")
        self.runs = meter.create_counter("leviath.runs.total", "{run}")
        self.circuits_opened = meter.create_counter("leviath.provider.circuit.opened.total")
        self.circuits_open = meter.create_up_down_counter("leviath.provider.circuit.open")
        self.active = meter.create_up_down_counter("leviath.agents.active", "{run}")
        self.stage_duration, self.inference_latency = (
            meter.create_histogram(f"leviath.{name}", "s", explicit_bucket_boundaries_advisory=SECONDS)
            for name in ("stage_duration", "inference_latency")
        )
        meter.create_up_down_counter("leviath.tool_lane.parked").add(0)  # a batch that waits holds no slot

    def observe(self, name: str, read: Callable[[], int]) -> None:
        self._meter.create_observable_up_down_counter(f"leviath.{name}", [lambda _: [Observation(read())]])

    def observe_total(self, name: str, read: Callable[[], int]) -> None:
        self._meter.create_observable_counter(f"leviath.{name}.total", [lambda _: [Observation(read())]])

    def close(self) -> None:
        """Send what is left, if that can be done soon."""
        deadline = time.monotonic() + CLOSING_SECS
        threads = [threading.Thread(target=shutdown, daemon=True) for shutdown in self._shutdowns]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))


def _exporters(settings: Observability) -> tuple[Any, Any, Any]:
    if settings.exporter == "stdout":
        out = sys.stderr
        return ConsoleSpanExporter(out=out), ConsoleMetricExporter(out=out), ConsoleLogRecordExporter(out=out)
    base = f"{(settings.endpoint or '').rstrip('/')}/v1"
    return (
        OTLPSpanExporter(f"{base}/traces", timeout=EXPORT_SECS),
        OTLPMetricExporter(f"{base}/metrics", timeout=EXPORT_SECS),
        OTLPLogExporter(f"{base}/logs", timeout=EXPORT_SECS),
    )
