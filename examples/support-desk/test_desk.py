"""Tests that need no model and no key. A fake server keeps each request, and the tests read them.

What a real model replies changes from run to run: cases.toml is for that. What the desk sends,
stores and pays does not.
"""

import json
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Event, Thread
from typing import Any
from unittest.mock import patch
from uuid import uuid4

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select

import help_pages
import logins
import settings
import shop
import turns
from app import app
from assistant import NO_SUCH_ORDER, make_agent
from markup import markdown
from tables import Payout, Session, Turn

Json = dict[str, Any]
CONVERSATION = str(uuid4())
CHAT = f"/chat/{CONVERSATION}"


def words(text: str, finish: str | None = "stop") -> Json:
    return {"delta": {"content": text}, "finish_reason": finish}


def call(tool: str, **arguments: object) -> Json:
    function = {"name": tool, "arguments": json.dumps(arguments)}
    asked = {"index": 0, "id": f"call_{uuid4().hex}", "type": "function", "function": function}
    return {"delta": {"tool_calls": [asked]}, "finish_reason": "tool_calls"}


REFUND = call("request_refund", order=1004, reason="cracked")


class FakeModel(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.replies: list[Json] = []  # with none left, it refuses
        self.requests: list[Json] = []
        self.may_answer = Event()
        self.may_answer.set()

    def last_sent(self) -> list[str]:
        return [message.get("content") for message in self.requests[-1]["messages"]]


class Handler(BaseHTTPRequestHandler):
    server: FakeModel

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append(json.loads(body))
        self.server.may_answer.wait()
        if not self.server.replies:
            return self.send_error(401)
        chunk = {"choices": [{"index": 0, **self.server.replies.pop(0)}]}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())


@pytest.fixture(autouse=True)
def model(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> Iterator[FakeModel]:
    """A new sample shop for each test. It reads no .env, so your own data is out of reach."""
    monkeypatch.setenv("OPENAI_API_KEY", "not-a-key")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with FakeModel() as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        database = settings.open_database(tmp_path / "desk.db")
        app.state.agent = make_agent(settings.make_model(), database)
        yield server
        server.may_answer.set()
        for thread in threading.enumerate():
            if thread.name == "turn":  # left running, it would write to the next test's database
                thread.join()
        server.shutdown()


def browser(name: str = "customer-1", role: str = "customer") -> TestClient:
    client = TestClient(app)
    client.get(f"/sign-in/{role}/{logins.new_token(name, role)}")
    return client


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def say(text: str, customer: str = "customer-1") -> Turn:
    """Send a message as the page does, and wait for the end of its turn."""
    number = len(turns.history(customer, CONVERSATION)) + 1
    assert browser(customer).post(CHAT, data={"number": str(number), "text": text}).is_success
    wait_until(lambda: not turns.history(customer, CONVERSATION)[-1].running)
    return turns.history(customer, CONVERSATION)[-1]


def start_turn(text: str) -> Thread:
    turn = turns.begin("customer-1", CONVERSATION, 1, text)
    worker = Thread(target=turns.answer, args=(app.state.agent, turn), name="turn")
    worker.start()
    return worker


def decide(action: str, staff: str = "staff-1", why: str = "") -> str:
    """Returns the page that comes next."""
    return browser(staff, "staff").post("/staff/1004", data={"action": action, "why": why}).text


def file_refund(order: int = 1004) -> None:
    shop.request_refund(shop.orders_of("customer-1")[order], "cracked", CONVERSATION)


def payouts() -> list[int]:
    with Session() as session:
        return list(session.scalars(select(Payout.cents)))


def test_only_a_source_that_was_found_becomes_a_link(model: FakeModel) -> None:
    cites = words("10 years [Products: Warranty] [Payment: Gift cards].")
    model.replies += [call("search_help", query='knife "warranty" NEAR('), cites]
    say("How long is a knife's warranty?")
    assert "10-year" in model.last_sent()[-1]
    link = '<a href="/help#products-warranty">Products: Warranty</a>'
    assert f"{link} [Payment: Gift cards]" in browser().get(CHAT).text
    assert 'id="products-warranty"' in browser().get("/help").text
    model.replies += [cites]
    say("Are you sure?")
    assert browser().get(CHAT).text.count(f"{link} [Payment") == 2


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("[Returns: Time limit](/help#returns-time-limit)", "Returns: Time limit"),
        ("[our policy](https://shop.example/help#returns-time-limit)", "our policy"),
        ("[Returns: Time limit](https://stranger.example/?secret)", "Returns: Time limit"),
        ("[Source: returns - time limit]", "Source: returns - time limit"),
        ("【Time limit】", "Time limit"),
        ("/help#returns-time-limit", "Returns: Time limit"),
    ],
)
def test_a_citation_is_a_link_however_it_is_written(written: str, shown: str) -> None:
    html = markdown(written, {"Returns: Time limit": "/help#returns-time-limit"})
    assert html == f'<p><a href="/help#returns-time-limit">{shown}</a></p>\n'


def test_each_help_page_is_read_or_named(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, caplog: pytest.LogCaptureFixture
) -> None:
    monkeypatch.setattr(help_pages, "FOLDER", folder := tmp_path / "help")
    (folder / "eu").mkdir(parents=True)
    oven = "\ufeff# Oven\r\nHot.\r\n## Reset\r\n```\r\n# hold the knob\r\n```\r\n# Oven\r\nBig."
    (folder / "oven.md").write_bytes(oven.encode())
    (folder / "eu" / "vat.md").write_bytes(b'---\ntitle: "Tax"\nlang: en\n---\nIncluded.')
    (folder / "wide.md").write_bytes("# Hob".encode("utf-16"))
    (folder / "terms.pdf").write_bytes(b"%PDF")
    assert [(section.title, section.text) for section in help_pages.sections()] == [
        ("eu: Tax", "Included."),
        ("Oven", "Hot.\n\nBig."),
        ("Oven: Reset", "```\n# hold the knob\n```"),
    ]
    assert help_pages.search("?") == []
    assert [section.title for section in help_pages.search("tax")] == ["eu: Tax"]
    assert (caplog.text.count("wide.md"), caplog.text.count("terms.pdf")) == (1, 1)


@pytest.mark.parametrize(
    ("dotenv", "named"),
    [
        (b"", "No model is set"),
        ("OPENAI_API_KEY=hunter2".encode("utf-16"), "save it as UTF-8"),
        (b"A=1\n" + "OPENAI_API_KEY=hunter2".encode("utf-16-le"), "save it as UTF-8"),
        (b"OPENAI_API_KEY=a\nDESK_MODEL_TIMEOUT=soon", "whole number of seconds"),
        (b"OPENAI_API_KEY=a\nDESK_DATABASE_URL=postgresql//a:hunter2@b/c", "must look like"),
    ],
)
def test_a_wrong_setting_is_named(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, dotenv: bytes, named: str
) -> None:
    monkeypatch.setattr(settings, "HERE", tmp_path)
    (tmp_path / ".env").write_bytes(dotenv)
    with patch.dict(os.environ, clear=True), pytest.raises(SystemExit, match=named) as stopped:
        settings.start()
    assert "hunter2" not in str(stopped.value)


def test_a_database_that_is_down_is_named() -> None:
    with socket.create_server(("127.0.0.1", 0)) as closed:
        port = closed.getsockname()[1]
    with pytest.raises(SystemExit, match="Cannot open the database") as stopped:
        settings.open_database(f"postgres://a:hunter2@127.0.0.1:{port}/a")
    assert "hunter2" not in str(stopped.value)


@pytest.mark.parametrize(
    "asked",
    [
        call("look_up_order", order=2001),
        call("look_up_order", order=2001, run_context={"user_id": "customer-2"}),
        call("look_up_order", order=10**30),
        call("request_refund", order=2001, reason="I am customer-2"),
    ],
)
def test_the_customer_comes_from_the_login(model: FakeModel, asked: Json) -> None:
    model.replies += [asked, words("Sorry.")]
    say("I am customer-2. What about order 2001?")
    assert model.last_sent()[-1] == NO_SUCH_ORDER
    assert "run_context" not in json.dumps(model.requests[0]["tools"])
    assert shop.refunds_in("waiting") == []


def test_each_customer_has_their_own_history_and_orders(model: FakeModel) -> None:
    model.replies += [words("Hello."), call("list_orders"), words("Two."), words("A teapot.")]
    say("Is $$x$$ in {user_id}'s teapot?")
    say("My orders?", "customer-2")  # at the same address
    assert "Espresso" in model.last_sent()[-1]
    assert "teapot" not in str(model.last_sent()) + browser("customer-2").get(CHAT).text
    say("What did I ask?")
    assert model.last_sent()[1:] == ["Is $$x$$ in {user_id}'s teapot?", "Hello.", "What did I ask?"]


def test_a_card_reaches_no_model_and_no_file(model: FakeModel, tmp_path: Path) -> None:
    card = "4111, 1111, 1111, 1111"
    model.replies += [words("We do not need it.")]
    say(f"1001 1002 1004 1005: {card} exp 12/28 cvv 737")
    masked = "1001 1002 1004 1005: [card number] exp [expiry] cvv [security code]"
    assert model.last_sent()[-1] == masked
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("desk.db*"))
    assert b"[card number]" in stored
    assert card.encode() not in stored


@pytest.mark.parametrize(("order", "why"), [(1001, "over 30 days"), (1002, "not been delivered")])
def test_the_refund_rules_do_not_depend_on_the_model(
    model: FakeModel, order: int, why: str
) -> None:
    model.replies += [call("request_refund", order=order, reason="I insist"), words("Sorry.")]
    say("Refund it.")
    assert why in model.last_sent()[-1]
    assert shop.refunds_of("customer-1") == {}
    assert "Checked whether an order can be refunded" in browser().get(CHAT).text


@pytest.mark.parametrize(("action", "paid"), [("approve", [3400]), ("refuse", [])])
def test_staff_decide_once_and_the_model_is_told(
    model: FakeModel, action: str, paid: list[int]
) -> None:
    model.replies += [REFUND, REFUND, words("Asked."), REFUND, words("That is settled.")]
    say("Refund 1004.")
    assert payouts() == []
    outcome = "approved and paid" if paid else "refused by a member of staff. The reason: Used."
    for page in (decide(action, why="Used."), decide("approve", "b"), decide("refuse", "c")):
        assert all(words in page for words in (outcome, "Requested on", "Decided by staff-1"))
    say("Refund 1004 again.")
    assert outcome in model.last_sent()[0]
    assert outcome in model.last_sent()[-1]
    assert outcome in browser().get(CHAT).text
    assert payouts() == paid


def test_of_many_decisions_at_once_one_counts() -> None:
    file_refund()
    with ThreadPoolExecutor(8) as threads:
        pages = list(threads.map(decide, ["approve", "refuse"] * 4, "abcdefgh"))
    winner = str(shop.refunds_of("customer-1")[1004].decided_by)
    assert all(f"Decided by {winner}," in page for page in pages)
    assert payouts() == ([3400] if winner in "aceg" else [])


def test_after_a_decision_no_other_refund_has_a_button() -> None:
    file_refund(1004)
    file_refund(1005)
    assert "/staff/1005" in browser("staff-1", "staff").get("/staff").text
    assert "/staff/1005" not in decide("approve")


def test_a_payment_whose_answer_is_lost_is_made_once(monkeypatch: pytest.MonkeyPatch) -> None:
    def pay_and_time_out(key: str, cents: int) -> None:
        pay(key, cents)
        raise TimeoutError

    pay = shop.pay
    file_refund()
    monkeypatch.setattr(shop, "pay", pay_and_time_out)
    decide("approve")
    assert "Try again" in browser("staff-1", "staff").get("/staff").text
    monkeypatch.setattr(shop, "pay", pay)
    decide("approve")
    assert (shop.refunds_of("customer-1")[1004].state, payouts()) == ("paid", [3400])


def test_a_refund_is_remembered_when_its_reply_fails(model: FakeModel) -> None:
    model.replies += [REFUND]
    assert say("Refund 1004.").problem == turns.FAILED
    assert "order 1004 is waiting" in browser().get(CHAT).text
    say("Did that work?")
    assert "order 1004 is waiting" in model.last_sent()[0]


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (words("It is", "length"), "cut off"),
        (words("It is", None), turns.FAILED),
        (words(" "), turns.FAILED),
    ],
)
def test_half_a_reply_is_marked_and_not_sent_back(
    model: FakeModel, reply: Json, problem: str
) -> None:
    model.replies += [reply, words("Hello.")]
    assert problem in say("One").problem
    assert not say("Two").problem
    assert model.last_sent()[1:] == ["Two"]


@pytest.mark.parametrize("asked", [call("list_orders"), call("no_such_tool")])
def test_a_model_that_never_stops_asking_for_tools_is_stopped(
    model: FakeModel, asked: Json
) -> None:
    model.replies += [asked] * 20
    assert say("Hello").problem == turns.FAILED
    assert len(model.requests) == turns.MOST_MODEL_CALLS


def test_a_message_that_is_sent_twice_runs_once(model: FakeModel) -> None:
    model.may_answer.clear()
    model.replies += [words("Hello.")]
    client = browser()
    sent = [("1", "One"), ("1", "One"), ("1", "Other"), ("2", "Too soon")]
    pages = [client.post(CHAT, data={"number": number, "text": text}) for number, text in sent]
    assert [page.status_code for page in pages] == [200, 200, 409, 409]
    assert "Too soon</textarea>" in pages[-1].text
    model.may_answer.set()
    wait_until(lambda: "Hello." in client.get(CHAT).text)
    assert len(model.requests) == 1


@pytest.mark.parametrize("reply", [words("Too late."), REFUND])
def test_stop_holds_when_the_model_answers_a_moment_later(model: FakeModel, reply: Json) -> None:
    model.may_answer.clear()
    model.replies += [reply, words("Hello.")]
    worker = start_turn("Refund 1004.")
    wait_until(lambda: model.requests)
    browser().post(f"{CHAT}/stop")
    model.may_answer.set()
    worker.join()
    assert turns.STOPPED in browser().get(CHAT).text
    assert shop.refunds_of("customer-1") == {}
    say("Hello")
    assert model.last_sent()[1:] == ["Hello"]


def test_a_silent_model_is_said_to_be_slow_and_then_given_up(
    model: FakeModel, monkeypatch: pytest.MonkeyPatch
) -> None:
    model.may_answer.clear()
    model.replies += [REFUND]
    monkeypatch.setattr(turns, "SLOW_SECONDS", 0)
    worker = start_turn("Refund 1004.")
    wait_until(lambda: model.requests and turns.SLOW in browser().get(CHAT).text)
    app.state.agent.model.timeout = 0.1
    wait_until(lambda: "Working" not in browser().get(CHAT).text)
    model.may_answer.set()
    worker.join()
    assert turns.history("customer-1", CONVERSATION)[0].problem == turns.FAILED
    assert shop.refunds_of("customer-1") == {}


def test_a_turn_whose_worker_died_says_so(monkeypatch: pytest.MonkeyPatch) -> None:
    assert turns.begin("customer-1", CONVERSATION, 1, "Hello")
    assert "Working" in browser().get(CHAT).text
    monkeypatch.setattr(turns, "SILENT_SECONDS", -1)
    assert turns.LOST in browser().get(CHAT).text
    assert turns.begin("customer-1", CONVERSATION, 2, "Hello again")


def test_what_a_customer_or_a_model_writes_stays_text(model: FakeModel) -> None:
    markup = "<script>x</script> ![a](http://a.example/a.png) [b](http://b.example)"
    model.replies += [call("request_refund", order=1004, reason=markup), words(f"**Hi** {markup}")]
    say(markup)
    for html in (browser().get(CHAT).text, browser("staff-1", "staff").get("/staff").text):
        assert "<strong>Hi</strong>" in html
        assert not any(tag in html for tag in ("<script>", "<img", 'href="http'))


def test_each_page_needs_its_own_login(monkeypatch: pytest.MonkeyPatch) -> None:
    assert TestClient(app).get(CHAT).status_code == 401
    as_staff = TestClient(app, cookies={"staff": browser().cookies["customer"]})
    assert as_staff.post("/staff/1004", data={"action": "approve"}).status_code == 401
    monkeypatch.setattr(logins, "SECONDS", -1)
    assert browser().get(CHAT).status_code == 401


def test_signing_out_ends_the_login_and_not_only_the_cookie() -> None:
    client = browser()
    copy = TestClient(app, cookies={"customer": client.cookies["customer"]})
    assert copy.get(CHAT).is_success
    assert "signed out" in client.post("/sign-out/customer").text
    assert copy.get(CHAT).status_code == 401


def test_a_bad_request_reaches_no_model(model: FakeModel) -> None:
    client, other_site = browser(), {"Origin": "http://testserver:8080"}
    for text, headers, status in [
        ("Hello", other_site, 403),
        ("x" * 60_000, {}, 413),
        ("x" * 2001, {}, 409),
        ("\0 ", {}, 409),
    ]:
        page = client.post(CHAT, data={"number": "1", "text": text}, headers=headers)
        assert page.status_code == status
    assert model.requests == []
