"""The spans that a real collector on loopback receives."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.server.helpers import KEY, PuppetServer, Server, completion
from tests.support.needs import need_module
from tests.support.upstream import upstream

connect = need_module("websockets.sync.client").connect
protocol = need_module("opentelemetry.proto.collector.trace.v1.trace_service_pb2")
TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
TRACED = {"traceparent": f"00-{TRACE}-{CALLER}-01"}


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/v1/traces":
            for resource in protocol.ExportTraceServiceRequest.FromString(body).resource_spans:
                self.server.spans.extend(span for scope in resource.scope_spans for span in scope.spans)
        self.send_response(200)
        self.end_headers()


@contextmanager
def collecting():
    """Gives the variables that name a collector, and its spans."""
    with HTTPServer(("127.0.0.1", 0), Collector) as collector, ThreadPoolExecutor() as threads:
        collector.spans, url = [], f"http://127.0.0.1:{collector.server_port}"
        threads.submit(collector.serve_forever, 0.01)
        try:
            env = {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "NO_PROXY": "127.0.0.1", "FRAMEWIRE_WORKERS": "1"}
            yield env, collector.spans
        finally:
            collector.shutdown()


def facts(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}


def named(spans, name):
    return [span for span in spans if span.name == name]


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    """The spans of one server's life, its first job, and the headers that its upstream got."""
    with (
        collecting() as (env, spans),
        upstream(completion("Fine.")) as model,
        PuppetServer(
            tmp_path_factory.mktemp("traced"), "--upstream", model.url, "--workers", 1, env=env, key=KEY
        ) as server,
    ):
        job = server.http.post("/v1/videos", json={"prompt": "p", "n": 2, "seed": 5}, headers=TRACED).json()
        server.finished(job)
        chat = {"messages": [{"role": "user", "content": "Well?"}]}
        server.http.post("/v1/chat/completions", json=chat, headers=TRACED | {"baggage": "tenant=a"})
        server.http.post("/v1/videos/sync", json={"prompt": "fail"})
        server.http.get("/v1/files/absent", params={"limit": 1, "api_key": KEY})
        for path in ("/health", "/metrics", "/nowhere"):
            server.http.get(path)
        with connect(f"{server.socket_url}/v1/realtime/video?api_key={KEY}", proxy=None):
            pass
    return spans, job, {name.lower(): value for name, value in model.requests[0]["headers"].items()}


def test_spans_continue_the_callers_trace_with_one_for_each_output(traced):
    spans, job, _ = traced
    spans = [span for span in spans if span.trace_id.hex() == TRACE]
    (request,), outputs = named(spans, "POST /v1/videos"), named(spans, "generate output")
    assert (request.parent_span_id.hex(), request.kind) == (CALLER, request.SPAN_KIND_SERVER)
    assert [span.parent_span_id for span in outputs] == [request.span_id] * 2
    assert [(each["framewire.output.id"], each["framewire.seed"]) for each in map(facts, outputs)] == [
        (f"{job['id']}:0", 5),
        (f"{job['id']}:1", 6),
    ]


def test_an_upstream_is_passed_the_trace_and_the_baggage(traced):
    spans, _, headers = traced
    (request,) = named(spans, "POST /v1/chat/completions")
    assert headers["traceparent"].split("-")[1:3] == [TRACE, request.span_id.hex()]
    assert headers["baggage"] == "tenant=a"


def test_a_span_tells_the_route_and_only_the_servers_failure_is_an_error(traced):
    spans, _, _ = traced
    (refused,) = (span for span in spans if facts(span).get("url.path") == "/v1/files/absent")
    assert refused.name == f"GET {facts(refused)['http.route']}" != "GET /v1/files/absent"
    expected = {"http.request.method": "GET", "http.response.status_code": 404, "server.address": "127.0.0.1"}
    assert facts(refused).items() >= (expected | {"url.query": "limit=1&api_key=REDACTED"}).items()
    (failed,) = named(spans, "POST /v1/videos/sync")
    assert (refused.status.code, failed.status.code) == (0, failed.status.STATUS_CODE_ERROR)
    assert facts(failed)["error.type"] == "500"
    assert [facts(span)["url.path"] for span in named(spans, "GET")] == ["/nowhere"]


def test_a_socket_has_a_span_but_polling_has_none_and_none_holds_the_key(traced):
    spans, _, _ = traced
    assert len(named(spans, "WS /v1/realtime/video")) == 1
    assert not {facts(span).get("url.path") for span in spans} & {"/health", "/metrics"}
    assert KEY not in str(spans)


@pytest.mark.parametrize(
    ("name", "value", "warns"),
    [("OTEL_TRACES_EXPORTER", "none", False), ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", True)],
)
def test_export_can_be_switched_off_and_a_wrong_setting_costs_only_the_spans(tmp_path, name, value, warns):
    with collecting() as (env, spans), Server(tmp_path, "--workers", 1, env=env | {name: value}) as server:
        assert server.http.get("/stats").status_code == 200
    assert (spans, name in server.log) == ([], warns)
