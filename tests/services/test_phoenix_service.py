"""Phoenix on the machine and the network that a learner has."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address
import os
import socket
import ssl
import sys

from agent_lessons.exercises.scripted import Server
from agent_lessons.kit.errors import LessonError
from agent_lessons.services.background import Service, free_port, port_is_taken
from agent_lessons.services.phoenix_api import PhoenixApi, PhoenixNotDeletedError
from agent_lessons.settings import load_settings
from agent_lessons.storage.connection import compact
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from harness import phoenix_get, phoenix_url, until
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
import pytest


def api_at(url):
    return PhoenixApi(replace(load_settings(), phoenix_url=url))


@pytest.fixture
def private(tmp_path):
    """A collector on HTTPS, and the file of the certificate that it signed for itself."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=class"), timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    host = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    certificate = builder.add_extension(host, critical=False).sign(key, hashes.SHA256())
    pem, file, key_file = serialization.Encoding.PEM, tmp_path / "class.pem", tmp_path / "key.pem"
    file.write_bytes(certificate.public_bytes(pem))
    plain = (serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    key_file.write_bytes(key.private_bytes(pem, *plain))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file, key_file)
    collector = Server()
    collector.socket = context.wrap_socket(collector.socket, server_side=True)
    collector.url = collector.url.replace("http", "https")
    with collector:
        yield collector, str(file)


def test_a_private_certificate_is_named_and_its_file_is_used(course, private):
    collector, file = private
    course.env["PHOENIX_COLLECTOR_ENDPOINT"] = collector.url
    for words in (course.run("06", "hi").err, course.lessons("status").out):
        assert f"The certificate of {collector.url} is not trusted (self" in words
        assert "SSL_CERT_FILE" in words
        assert "does not answer" not in words
    assert not collector.spans

    course.env.update(REQUESTS_CA_BUNDLE="", CURL_CA_BUNDLE="")  # OpenTelemetry would prefer these
    course.run("06", "hi", SSL_CERT_FILE=file, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)
    assert [span.name for span in collector.spans].count("turn") == 2  # as both back ends


def test_a_file_with_no_certificates_in_it_is_named(private, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", __file__)
    with pytest.raises(LessonError, match="SSL_CERT_FILE is not a PEM file"):
        api_at(private[0].url).answers()


def test_a_member_deletes_what_a_member_may_and_learns_what_is_left(server):
    asked = []

    class ForMembers(BaseHTTPRequestHandler):
        def do_DELETE(self):
            asked.append(self.path)
            self.send_response({"projects": 403, "datasets": 204}.get(self.path.split("/")[2], 401))
            self.end_headers()

    server.RequestHandlerClass = ForMembers
    paths = ["/v1/projects/a", "/v1/datasets/b", "/v1/projects/c"]
    with pytest.raises(PhoenixNotDeletedError, match="admin") as refusal:
        api_at(server.url).delete(*paths)
    assert (asked, refusal.value.left) == (paths, paths[::2])
    with pytest.raises(LessonError, match=r"refused the key \(401"):
        api_at(server.url).delete("/v1/traces/d")


def test_a_listener_is_found_where_binding_over_it_succeeds(server, monkeypatch):
    free = free_port()
    monkeypatch.setattr(socket.socket, "bind", lambda *_: None)
    assert (port_is_taken(server.server_port), port_is_taken(free)) == (True, False)


def test_a_port_that_is_held_with_no_listener_is_taken():
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        assert port_is_taken(holder.getsockname()[1])


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's scheduling policy")
def test_phoenix_keeps_a_fair_share_of_a_busy_cpu(real_phoenix):
    process = Service(real_phoenix.home, "phoenix").running().process()
    assert os.sched_getscheduler(process.pid) == os.sched_getscheduler(0)
    assert process.nice() <= os.nice(0) + 2


def test_the_space_of_deleted_traces_comes_back_while_phoenix_runs(real_phoenix):
    url = phoenix_url(real_phoenix)
    settings = replace(load_settings(), home=real_phoenix.home, phoenix_url=url)
    api = PhoenixApi(settings)

    def send(project, spans, text):
        tracer = TracerProvider(resource=Resource({"openinference.project.name": project}))
        for _ in range(spans):
            span = tracer.get_tracer("test").start_span("turn", attributes={"input.value": text})
            span.end()
            api.send_spans(encode_spans([span]).SerializeToString())
        until(lambda: len(phoenix_get(url, f"projects/{project}/spans")) == spans)
        api.delete(f"/v1/projects/{project}")

    def size():
        return sum(file.stat().st_size for file in (settings.home / "phoenix").glob("phoenix.db*"))

    send("bulky", 10, "x" * 1_000_000)
    before = size()
    compact(settings.home / "phoenix" / "phoenix.db")
    assert size() < before - 10_000_000
    send("afterwards", 1, "Phoenix still takes spans")


def test_a_damaged_file_that_cannot_be_shrunk_is_named(tmp_path):
    (tmp_path / "phoenix").mkdir()
    (tmp_path / "phoenix" / "phoenix.db").write_text("Not a database. " * 100)
    with pytest.raises(LessonError, match="could not be made smaller"):
        compact(tmp_path / "phoenix" / "phoenix.db")
