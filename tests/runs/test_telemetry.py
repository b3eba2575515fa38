"""Traces, metrics and logs, as a collector on loopback receives them."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from support.model import KEY, MODEL, calls, fails
from support.runs import region, stage

READ = calls("read_file", path="a.txt")


def values(item):
    return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in item.attributes}


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Receive)
        self.received = []

    def _all(self, signal, request, items):
        requests = [request.FromString(body) for path, body in self.received if path == f"/v1/{signal}"]
        group = signal.replace("traces", "spans")
        resources = [resource for it in requests for resource in getattr(it, f"resource_{group}")]
        assert all(values(it.resource)["service.name"] == "probes" for it in resources)
        return [item for it in resources for scope in getattr(it, f"scope_{group}") for item in getattr(scope, items)]

    def spans(self, name=""):
        return [span for span in self._all("traces", ExportTraceServiceRequest, "spans") if name in span.name]

    def logs(self):
        return self._all("logs", ExportLogsServiceRequest, "log_records")

    def metric(self, name):
        """The last value of each series, by the values of its attributes in the order of their names."""
        metrics = [it for it in self._all("metrics", ExportMetricsServiceRequest, "metrics") if it.name == name]
        points = [point for it in metrics for point in getattr(it, it.WhichOneof("data")).data_points]
        return {
            tuple(value for _, value in sorted(values(it).items())): getattr(it, "count", 0)
            or it.as_int
            or it.as_double
            for it in points
        }


class Receive(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append((self.path, self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def collector(runs):
    def turn_on(extra="enabled = true", **sections):
        endpoint = f'endpoint = "http://127.0.0.1:{server.server_port}/"'
        runs.configure(tables=f'[observability]\nservice_name = "probes"\n{endpoint}\n{extra}', **sections)

    runs.agent(stage(tools=["read_file", "ask_user_text"]))
    (runs.work / "a.txt").write_text("PRIVATE")
    with Collector() as server:
        server.turn_on = turn_on
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


async def test_a_run_is_one_trace_with_its_counts_and_its_log(runs, collector):
    runs.agent(stage("first", ["read_file"]), stage("second"))
    collector.turn_on()
    record = (await runs.run(READ, calls("read_file", path="absent"), "Read.", "Done.")).record
    await runs.stop()

    [run], stages, inferences = (collector.spans(f"agent.{name}") for name in ("run", "stage", "inference"))
    assert values(run) == {
        "leviath.run.id": record.run_id,
        "leviath.agent.name": "probe",
        "leviath.model": f"anthropic/{MODEL}",
        "leviath.recovered": False,
        "leviath.status": "complete",
        "leviath.tokens.prompt": record.prompt_tokens,
        "leviath.tokens.completion": record.completion_tokens,
        "leviath.tool_calls": 2,
        "leviath.empty_output": False,
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": "probe",
        "gen_ai.conversation.id": record.run_id,
    }
    assert {span.trace_id for span in [*collector.spans(), *collector.logs()]} == {run.trace_id}
    named = [(it.parent_span_id, values(it)["leviath.stage.name"], values(it)["leviath.stage.index"]) for it in stages]
    assert named == [(run.span_id, "first", 0), (run.span_id, "second", 1)]
    assert [it.parent_span_id for it in inferences] == [stages[0].span_id] * 3 + [stages[1].span_id]
    for spans, name in (stages, "leviath.tokens.completion"), (inferences, "gen_ai.usage.output_tokens"):
        assert sum(values(span)[name] for span in spans) == record.completion_tokens
    assert [values(span)["leviath.success"] for span in collector.spans("agent.tool_call")] == [True, False]

    assert collector.metric("leviath.tokens.total")[MODEL, "anthropic", "completion"] == record.completion_tokens
    expected = {
        "cost.total": {(MODEL, "anthropic"): pytest.approx(record.cost_usd)},
        "tool_calls.total": {("ok", "read_file"): 1, ("error", "read_file"): 1},
        "runs.total": {(False, "complete"): 1},
        "stage_duration": {("first",): 1, ("second",): 1},
        "inference_latency": {("anthropic",): 4},
        **{name: {(): 0} for name in ("agents.active", "tool_lane.busy", "tool_lane.queued", "tool_lane.parked")},
    }
    assert {name: collector.metric(f"leviath.{name}") for name in expected} == expected
    assert collector.logs()[-1].body.string_value == "complete"
    assert not any(word.encode() in body for _, body in collector.received for word in ("PRIVATE", "Do it.", KEY))


async def test_captured_input_holds_each_message_once(runs, collector):
    collector.turn_on("enabled = true\ncapture_model_input = true")
    await runs.run(READ, READ, "Done.")
    await runs.stop()
    first, second, third = map(values, collector.spans("agent.inference"))
    assert "Do it." in first["gen_ai.system_instructions"] and "gen_ai.system_instructions" not in second
    call, result = json.loads(third["gen_ai.input.messages"])
    assert call["parts"][0]["name"] == "read_file" and "PRIVATE" in result["parts"][0]["response"]
    assert "Done." in [record.body.string_value for record in collector.logs()]


async def test_one_run_can_ask_for_its_input_to_be_captured(runs, collector):
    collector.turn_on()
    await runs.run("Done.")
    await runs.run("Done.", capture_model_input=True)
    await runs.stop()
    assert ["gen_ai.input.messages" in values(span) for span in collector.spans("agent.inference")] == [False, True]


async def test_a_restart_keeps_the_trace_and_a_fork_counts_only_its_own(runs, collector):
    collector.turn_on()
    await runs.spawn(READ, calls("ask_user_text", prompt="Well?"), "Done.", "Done again.")
    await runs.question()
    await runs.restart()
    await runs.answer("Yes.")
    await runs.wait()
    await runs.wait(run=(await runs.runtime.fork(runs.latest)).run_id)
    await runs.stop()
    before, after, fork = spans = collector.spans("agent.run")
    assert before.trace_id == after.trace_id != fork.trace_id
    states = [(values(span)["leviath.status"], values(span)["leviath.recovered"]) for span in spans]
    assert states == [("waiting_input", False), ("complete", True), ("complete", False)]
    assert len(collector.spans("agent.inference")) == 4


async def test_a_failed_call_and_an_open_circuit_are_told(runs, collector):
    collector.turn_on(limits="provider_failures_before_open = 1")
    await runs.run(fails(400), status="error")
    await runs.run(fails(402), status="paused")
    await runs.stop()
    faults = [(values(it)["leviath.success"], values(it)["error.type"]) for it in collector.spans("agent.inference")]
    assert faults == [(False, "model_error"), (False, "credits_exhausted")]
    assert collector.metric("leviath.provider.circuit.open") == {("anthropic",): 1}
    assert collector.metric("leviath.provider.circuit.opened.total") == {("anthropic", "credits_exhausted"): 1}


@pytest.mark.parametrize(
    ("settings", "is_printed"),
    [("", False), ('enabled = true\nexporter = "none"', False), ('enabled = true\nexporter = "stdout"', True)],
)
async def test_only_otlp_reaches_the_collector(runs, collector, capsys, settings, is_printed):
    collector.turn_on(settings)
    await runs.run("Done.")
    await runs.stop()
    printed = capsys.readouterr()
    assert (collector.received, printed.out, "agent.run" in printed.err) == ([], "", is_printed)


async def test_without_the_extra_a_run_works_and_says_what_to_install(runs, collector, monkeypatch):
    monkeypatch.setitem(sys.modules, "leviath.runs.telemetry.reader", None)
    collector.turn_on()
    await runs.run("Done.")
    assert "pip install '.[telemetry]'" in runs.started.warnings[-1]


async def test_a_summary_is_a_compaction_span(runs, collector):
    scrap = region("scrap", "temporary", seed={"literal": "Old."})
    edge = {"transform": "custom", "transform_config": {"compact": ["scrap"]}}
    runs.agent(scrap, stage("first", transitions={"next": edge}), stage("next"))
    collector.turn_on()
    await runs.run("Chatter.", "In short.", "Done.")
    await runs.stop()
    assert [values(span)["leviath.success"] for span in collector.spans("agent.compaction")] == [True]
