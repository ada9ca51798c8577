"""Tests that need no model and no key. A fake server keeps each request, and the tests read them.

What a real model replies changes from run to run. What your code sends it does not.
"""

import json
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread
from typing import Any

import pytest

import agent

Json = dict[str, Any]
BOOK = {"name": "book_ticket", "arguments": '{"city": "Porto"}'}
ASKS_TO_BOOK = {"tool_calls": [{"id": "call_1", "type": "function", "function": BOOK}]}


class FakeModel(HTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.replies: list[Json] = []  # the messages to answer with. With none left, it refuses.
        self.requests: list[Json] = []

    def last_sent(self) -> list[str]:
        return [message.get("content") for message in self.requests[-1]["messages"]]


class Handler(BaseHTTPRequestHandler):
    server: FakeModel

    def do_POST(self) -> None:
        self.server.requests.append(
            json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        )
        status, body = 401, dict[str, Any](error={"message": "Wrong key"})
        if self.server.replies:
            message = {"role": "assistant", **self.server.replies.pop(0)}
            status, body = 200, {"choices": [{"index": 0, "message": message}]}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture
def model(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> Iterator[FakeModel]:
    with FakeModel() as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "test")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(agent, "HERE", tmp_path)  # keeps the tests out of your own agent.db
        yield server
        server.shutdown()


def test_the_conversation_is_sent_again_after_a_restart(model: FakeModel) -> None:
    model.replies += [{"content": "Hello, Ada."}, {"content": "Ada."}]
    agent.answer(agent.make_agent("monday"), "I am Ada.")
    agent.answer(agent.make_agent("monday"), "Who am I?")
    assert model.last_sent()[1:] == ["I am Ada.", "Hello, Ada.", "Who am I?"]


def test_another_session_is_not_sent(model: FakeModel) -> None:
    model.replies += [{"content": "Hello, Ada."}, {"content": "I do not know."}]
    agent.answer(agent.make_agent("monday"), "I am Ada.")
    agent.answer(agent.make_agent("tuesday"), "Who am I?")
    assert model.last_sent()[1:] == ["Who am I?"]


@pytest.mark.parametrize(("yes", "told"), [(True, "Booked a ticket"), (False, "did not allow")])
def test_a_booking_needs_a_yes(
    model: FakeModel, monkeypatch: pytest.MonkeyPatch, yes: bool, told: str
) -> None:
    monkeypatch.setattr(agent, "allowed", lambda call: yes)
    model.replies += [ASKS_TO_BOOK, {"content": "Very well."}]
    assert agent.answer(agent.make_agent("monday"), "Book Porto.")
    assert model.requests[0]["tools"][0]["function"]["name"] == "book_ticket"
    assert told in model.last_sent()[-1]
    assert (agent.HERE / "bookings.txt").exists() == yes


def test_a_booking_is_not_forgotten_when_its_reply_fails(
    model: FakeModel, monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]
) -> None:
    monkeypatch.setattr(agent, "allowed", lambda call: True)
    model.replies += [ASKS_TO_BOOK]
    assistant = agent.make_agent("monday")
    assert not agent.answer(assistant, "Book Porto.")
    assert "done before it failed: Booked a ticket to Porto" in capsys.readouterr().err
    agent.answer(assistant, "Did that work?")
    assert "One ticket to 'Porto'" in model.last_sent()[0]


def test_a_line_is_sent_as_it_was_typed(model: FakeModel) -> None:
    agent.answer(agent.make_agent("monday"), "Is $$x$$ in {current_session_id}?")
    assert model.last_sent()[-1] == "Is $$x$$ in {current_session_id}?"


def test_an_error_is_not_taken_for_a_reply(
    model: FakeModel, capsys: pytest.CaptureFixture[str]
) -> None:
    assert not agent.answer(agent.make_agent("monday"), "Hello.")
    assert "Wrong key" in capsys.readouterr().err
