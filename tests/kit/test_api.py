"""The kit's HTTP client, against a server that answers from a list."""

from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
import json
from threading import Event, Thread
import time
from types import SimpleNamespace

from agent_lessons.kit import api as module
from agent_lessons.kit.agents import capped
from agent_lessons.kit.api import Api, ApiError, path_of
from agent_lessons.kit.errors import UsageError
import httpx2
from hypothesis import given
from hypothesis import strategies as st
import pytest

KEY, SILENCE, OK = "sk/a-long-secret", None, (200, {}, '{"ok": true}')


@pytest.fixture
def remote(monkeypatch):
    remote, ended = SimpleNamespace(answers=[], asked=[], waits=[], steps=[]), Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            remote.asked.append((self.command, self.path, self.headers["Idempotency-Key"]))
            if (answer := remote.answers.pop(0)) is SILENCE:
                ended.wait()
                return
            status, headers, body = answer
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())

        do_POST = do_GET  # noqa: N815

    monkeypatch.setattr(module, "TIMEOUT", 1)
    monkeypatch.setattr(module, "time", SimpleNamespace(sleep=remote.waits.append, time=time.time))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v2"
        remote.api = Api(url, KEY, lambda *step: remote.steps.append(step))
        yield remote
        ended.set()
        server.shutdown()


def test_a_read_is_tried_again_after_a_429_and_after_a_timeout(remote):
    remote.answers += [(429, {"Retry-After": "7"}, ""), SILENCE, OK]
    assert remote.api.get("trains", "P1", to="a&b=c") == {"ok": True}
    assert remote.asked == [("GET", "/v2/trains/P1?to=a%26b%3Dc", None)] * 3
    assert remote.waits == [7, 1]


@pytest.mark.parametrize("fault", [SILENCE, (503, {}, "")])
def test_a_write_is_tried_again_only_with_its_key(remote, fault):
    remote.answers += [fault, fault, OK]
    with pytest.raises(ApiError, match="may have been made all the same"):
        remote.api.post("bookings", body={})
    assert remote.api.post("bookings", body={}, idempotency_key="k") == {"ok": True}
    assert [key for *_, key in remote.asked] == [None, "k", "k"]


def test_a_write_that_was_turned_away_is_safe_to_send_again(remote):
    remote.answers += [(429, {"Retry-After": formatdate(time.time() + 8, usegmt=True)}, ""), OK]
    assert remote.api.post("bookings", body={}) == {"ok": True}
    assert 1 <= remote.waits[0] <= 8


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        ([(429, {"Retry-After": "600"}, "")], "did nothing. Tell the user to try again in 600 s"),
        ([(429, {"Retry-After": "soon"}, "")] * 3, "try again later"),
        ([(503, {}, "")] * 3, "The API is not working. Tell"),
        ([(500, {}, "Traceback")], "The API is not working. Tell"),
        ([(404, {}, "No such station" + "." * 5000)], "404: No such station"),
        ([(401, {}, f"Bad key {KEY}")], "refused our key"),
        ([(400, {}, json.dumps(f"Bad {KEY}").replace("/", r"\/"))], r"Bad \[hidden\]"),
        ([(302, {"Location": "/elsewhere"}, "")], "302, with no JSON"),
        ([(200, {}, "<html>")], "200, with no JSON"),
        ([(200, {}, "1" * 2_100_000)], "too large"),
    ],
    ids=range(10),
)
def test_each_error_is_short_and_says_what_to_do(remote, answers, words):
    remote.answers += answers
    with pytest.raises(ApiError, match=words) as raised:
        remote.api.get("trains")
    assert (len(remote.asked), len(str(raised.value)) < 400) == (len(answers), True)
    assert "a-long-secret" not in f"{raised.value}{remote.steps}"


def test_a_key_that_the_api_quotes_in_a_result_is_hidden(remote):
    remote.answers.append((200, {}, json.dumps({"you": KEY})))
    assert remote.api.get("me") == {"you": "[hidden]"}


@given(st.text() | st.text("a./\\?#%:@;\n"))
def test_a_name_is_refused_or_stays_one_step_of_the_path(name):
    try:
        path = path_of(("trains", name))
    except ApiError:
        return
    url = httpx2.URL("https://one.example/v2/").join(path)
    assert (url.host, url.path, url.query) == ("one.example", f"/v2/trains/{name}", b"")
    assert "/" not in name


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("one.example", ""),
        ("https://me:pw@one.example", ""),
        ("https://one.example?k=1", ""),
        ("https://one.example", "two words"),
    ],
)
def test_a_wrong_url_or_key_is_refused_without_quoting_it(url, key):
    with pytest.raises(UsageError) as raised:
        Api(url, key, print)
    assert "one.example" not in str(raised.value)


@given(st.text("a\n"), st.integers(1, 20))
def test_a_cap_keeps_the_start_and_counts_the_rest(text, most):
    kept, cut, rest = capped(text, most).partition("\n(Cut: ")
    assert text.startswith(kept)
    assert 0 < len(kept) <= most or not text
    assert len(kept) + (int(rest.split()[0]) if cut else 0) == len(text)
