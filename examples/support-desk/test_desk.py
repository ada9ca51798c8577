"""Tests that need no model and no key. A fake server keeps each request, and the tests read them.

What a real model replies changes from run to run: cases.toml is for that. What the desk sends,
stores and pays does not.
"""

import json
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Event, Thread
from typing import Any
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
from assistant import NO_SUCH_ORDER, Model, make_agent, mask_cards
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
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())


@pytest.fixture(autouse=True)
def model(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> Iterator[FakeModel]:
    """A new sample shop for each test. It reads no .env, so your own data is out of reach."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with FakeModel() as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        fake = Model(id="fake", base_url=f"http://127.0.0.1:{server.server_port}/v1")
        app.state.agent = make_agent(fake, settings.open_database(tmp_path / "desk.db"))
        yield server
        server.may_answer.set()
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


def decide(action: str) -> int:
    return browser("staff-1", "staff").post("/staff/1004", data={"action": action}).status_code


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


def test_help_pages_are_cut_at_headings(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(help_pages, "FOLDER", tmp_path)
    text = "\ufeff# Oven\r\nHot.\r\n## Reset\r\n```\r\n# hold the knob\r\n```\r\n"
    (tmp_path / "oven.md").write_bytes(text.encode())
    found = [(section.title, section.text) for section in help_pages.sections()]
    assert found == [("Oven", "Hot."), ("Oven: Reset", "```\n# hold the knob\n```")]
    assert help_pages.search("?") == []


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


@pytest.mark.parametrize(
    "card", ["4111111111111111", "4111 1111 1111 1111", "3782-822463-10005", "4111\u200b1111" * 2]
)
def test_a_card_reaches_no_model_and_no_file(model: FakeModel, tmp_path: Path, card: str) -> None:
    model.replies += [words("We do not need it.")]
    say(f"My card is {card}.")
    assert model.last_sent()[-1] == "My card is [card number]."
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("desk.db*"))
    assert b"[card number]" in stored
    assert card.encode() not in stored


def test_a_list_of_orders_is_no_card() -> None:
    assert mask_cards("1001, 1002, 1003, 1004") == "1001, 1002, 1003, 1004"


@pytest.mark.parametrize(("order", "why"), [(1001, "over 30 days"), (1002, "not been delivered")])
def test_the_refund_rules_do_not_depend_on_the_model(
    model: FakeModel, order: int, why: str
) -> None:
    model.replies += [call("request_refund", order=order, reason="I insist"), words("Sorry.")]
    say("Refund it.")
    assert why in model.last_sent()[-1]
    assert shop.refunds_of("customer-1") == {}


@pytest.mark.parametrize(("action", "paid"), [("approve", [3400]), ("refuse", [])])
def test_staff_decide_once_and_the_model_is_told(
    model: FakeModel, action: str, paid: list[int]
) -> None:
    model.replies += [REFUND, REFUND, words("Asked."), REFUND, words("That is settled.")]
    say("Refund 1004.")
    assert payouts() == []
    assert [decide(action), decide("approve"), decide("refuse")] == [200, 409, 409]
    say("Refund 1004 again.")
    outcome = "approved and paid" if paid else "refused"
    assert outcome in model.last_sent()[0]
    assert outcome in model.last_sent()[-1]
    assert outcome in browser().get(CHAT).text
    assert payouts() == paid


def test_of_many_approvals_at_once_one_counts() -> None:
    shop.request_refund(shop.orders_of("customer-1")[1004], "cracked", CONVERSATION)
    with ThreadPoolExecutor(8) as threads:
        assert sorted(threads.map(decide, ["approve"] * 8)) == [200] + [409] * 7
    assert payouts() == [3400]


def test_a_payment_whose_answer_is_lost_is_made_once(monkeypatch: pytest.MonkeyPatch) -> None:
    def pay_and_time_out(key: str, cents: int) -> None:
        pay(key, cents)
        raise TimeoutError

    pay = shop.pay
    shop.request_refund(shop.orders_of("customer-1")[1004], "cracked", CONVERSATION)
    monkeypatch.setattr(shop, "pay", pay_and_time_out)
    decide("approve")
    assert "Try again" in browser("staff-1", "staff").get("/staff").text
    monkeypatch.setattr(shop, "pay", pay)
    decide("pay")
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
        (words("It is", None), "cut off"),
        (words(" "), "empty"),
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
    turn = turns.begin("customer-1", CONVERSATION, 1, "Refund 1004.")
    assert turn
    worker = Thread(target=turns.answer, args=(app.state.agent, turn))
    worker.start()
    wait_until(lambda: model.requests)
    browser().post(f"{CHAT}/stop")
    model.may_answer.set()
    worker.join()
    assert turns.STOPPED in browser().get(CHAT).text
    assert shop.refunds_of("customer-1") == {}
    say("Hello")
    assert model.last_sent()[1:] == ["Hello"]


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
