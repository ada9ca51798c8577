"""A second tracing back end gets the spans, however its address is written."""

from concurrent.futures import ThreadPoolExecutor

from agent_lessons.services.background import free_port
from agent_lessons.tracing.other_back_end import other_back_end
from opentelemetry.sdk.trace import TracerProvider
import pytest

ENDPOINT, FOR_TRACES = "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"


def export_spans(how_many=1):
    warnings, provider = [], TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(other_back_end(warnings.append))
    for _ in range(how_many):
        provider.get_tracer("test").start_span("a span").end()
        provider.force_flush()
    provider.shutdown()
    return warnings


@pytest.mark.parametrize("name", [ENDPOINT, FOR_TRACES])
@pytest.mark.parametrize("form", ["{}", "http://{}/", "{}/v1/traces", '"http://{}/v1/traces/"'])
def test_over_http(server, monkeypatch, name, form):
    monkeypatch.setenv(name, form.format(f"127.0.0.1:{server.server_port}"))
    assert export_spans() == []
    assert [span.name for span in server.spans] == ["a span"]


def test_a_path_of_its_own_is_kept(server, monkeypatch):
    for name in (ENDPOINT, FOR_TRACES):
        monkeypatch.setenv(name, f"{server.url}/otel")
        export_spans()
    assert [headers["path"] for headers in server.headers] == ["/otel/v1/traces", "/otel"]


@pytest.mark.parametrize("form", ["{}", "http://{}/v1/traces"])
def test_over_grpc(monkeypatch, form):
    import grpc

    received = []
    export = grpc.unary_unary_rpc_method_handler(lambda body, _: received.append(body) or b"")
    service = "opentelemetry.proto.collector.trace.v1.TraceService"
    handler = grpc.method_handlers_generic_handler(service, {"Export": export})
    collector = grpc.server(ThreadPoolExecutor(1), [handler])
    port = collector.add_insecure_port("127.0.0.1:0")
    collector.start()
    monkeypatch.setenv(ENDPOINT, form.format(f"127.0.0.1:{port}"))
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "30")
    try:
        assert export_spans() == []
    finally:
        collector.stop(0)
    assert b"a span" in received[0]


def test_one_that_is_down_gets_one_warning_and_nothing_is_printed(monkeypatch, capfd):
    monkeypatch.setenv(ENDPOINT, f"127.0.0.1:{free_port()}")
    [warning] = export_spans(2)
    assert ENDPOINT in warning
    assert capfd.readouterr() == ("", "")
