"""A download carries on through dropped connections and a busy hub."""

import hashlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
import random
import threading
import time

from agent_lessons.kit.errors import LessonError
from agent_lessons.services.models import hub
from huggingface_hub import constants
import pytest

WEIGHTS = random.Random(1).randbytes(100_000)


class Unsteady(BaseHTTPRequestHandler):
    """Each request meets the next fault: a status, "silence", "drop", "short", or None."""

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        fault = self.server.faults.pop(0) if self.server.faults else None
        if fault == "silence":
            return
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if self.server.ranges else 0
        body = b"" if isinstance(fault, int) else WEIGHTS[start:]
        self.send_response(fault if isinstance(fault, int) else 206 if start else 200)
        self.send_header("Retry-After", "30")
        self.send_header("ETag", f'"{hashlib.sha256(WEIGHTS).hexdigest()}"')
        self.send_header("X-Repo-Commit", "0" * 40)
        if fault != "short":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            body = body[:5_000] if fault else body
            self.server.served += len(body)
            self.wfile.write(body)

    def do_GET(self):
        self.do_HEAD()


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Unsteady) as server:
        server.faults, server.ranges, server.served, server.waits = [], True, 0, []
        url = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(time, "sleep", server.waits.append)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetch(tmp_path):
    def fetched():
        progress = []
        path = hub.download(hub.look_up("a/b", "model.gguf"), tmp_path, progress.append)
        return path.read_bytes(), sum(progress)

    return fetched


@pytest.mark.parametrize("fault", ["drop", "short", "silence", 429, 503])
def test_one_fault_in_the_download_costs_no_byte(server, fetch, fault):
    server.faults = [None, fault]
    assert fetch() == (WEIGHTS, len(WEIGHTS))
    assert (server.served, len(server.waits)) == (len(WEIGHTS), 1)
    if fault == 429:
        assert server.waits[0] >= 30


@pytest.mark.parametrize("fault", ["silence", 429, 503])
def test_the_look_up_is_tried_again_too(server, fetch, fault):
    server.faults = [fault, fault]
    assert fetch()[0] == WEIGHTS


def test_any_number_of_drops_will_do_while_each_try_brings_more(server, fetch):
    server.faults = [None, *["drop"] * 15]
    assert fetch()[0] == WEIGHTS
    assert server.served == len(WEIGHTS)


@pytest.mark.parametrize(
    ("fault", "words"), [("drop", "carries on"), ("silence", "carries on"), (429, "in a while")]
)
def test_it_gives_up_when_no_try_brings_more(server, fetch, fault, words):
    server.faults, server.ranges = [None, *[fault] * 99], False
    with pytest.raises(LessonError, match=words):
        fetch()
    assert len(server.waits) == 5


def test_a_missing_file_is_not_waited_for(server, fetch):
    server.faults = [404]
    with pytest.raises(hub.NotOnHubError):
        fetch()
    assert server.waits == []
