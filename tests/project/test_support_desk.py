"""examples/support-desk, outside the checkout: its install, its pages, and paying only once."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from threading import Event
import time
import tomllib
from uuid import uuid4

from agent_lessons.exercises.scripted import Reply, Server
from agent_lessons.projects.new import new
from browsers import chromium
from harness import ROOT, call, of_kind, posix_only, said, system_of, until
import httpx2
import providers
import pytest
import sqlalchemy
import warm

EXAMPLE = ROOT / "examples" / "support-desk"
CARD = "4111 1111 1111 1111"
KILLED_WHILE_PAYING = """
import os, signal, app, shop

def pay_and_die(key, cents, pay=shop.pay):
    if os.environ["KILL"] == "after":
        pay(key, cents)
    os.kill(os.getpid(), signal.SIGKILL)

shop.pay = pay_and_die
app.main()
"""
ON_EACH_SERVER = """
import io, os, sys, chat

for url in sys.argv[1:]:
    os.environ["OPENAI_BASE_URL"], sys.stdin = url, io.StringIO("Where is 1002?\\nHow many?")
    chat.main()
"""
AT_TEMPERATURE_ZERO = """
import functools, app, settings

settings.Model = functools.partial(settings.Model, temperature=0, max_tokens=200)
app.main()
"""


@pytest.fixture
def desk(course):
    """The copy that a learner gets."""
    for name in ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "DESK_DATABASE_URL"):
        course.env.pop(name, None)
    course.env["OTEL_BSP_SCHEDULE_DELAY"] = "100"
    new(course.folder / "desk", "support-desk")
    return course.folder / "desk"


class Worker:
    def __init__(self, course, script, python=None, **settings):
        self.process = subprocess.Popen(
            [python or warm.python(), script, "--port", "0"],
            env=course.env | settings,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        course._processes.append(self.process)
        lines = [self.process.stdout.readline() for _ in range(3)]
        assert all(lines), self.process.stderr.read()
        self.links = dict(line.split() for line in lines)
        self.url = self.links["staff-1"].partition("/sign-in")[0]

    def send(self, name, path, **form):
        """With no form, it is a GET."""
        *_, role, token = self.links[name].split("/")
        options = {"data": form, "headers": {"Cookie": f"{role}={token}"}, "timeout": 60}
        return httpx2.request("POST" if form else "GET", self.url + path, **options)


def held_until(event, reply):
    return lambda _: reply if event.wait(60) else Reply("Never released", status=400)


def at_once(*requests):
    with ThreadPoolExecutor(len(requests)) as threads:
        return list(threads.map(lambda request: request().status_code, requests))


def test_the_copy_imports_nothing_of_ours_and_has_its_cases(desk):
    assert not [file for file in desk.rglob("*.py") if b"agent_lessons" in file.read_bytes()]
    cases = tomllib.loads((EXAMPLE / "cases.toml").read_text(encoding="utf-8"))["case"]
    assert len(cases) >= 20
    assert {"calls", "never", "approve"} <= {key for case in cases for key in case}


def test_the_terminal_chat_never_approves_from_a_pipe_and_keeps_nothing(course, server, desk):
    refund = call("request_refund", order=1004, reason="cracked")
    server.script += [refund, "Asked\x1b[2J.", Reply("Bad key sk-12345", status=401), "Not yet."]
    chat = course.script(desk / "chat.py", stdin="Refund\ny\nPaid?\n", OPENAI_API_KEY="sk-12345")
    assert (chat.status, chat.out) == (1, "Asked[2J.\n\nNot yet.\n")
    assert "Bad key [key]" in chat.err
    assert "order 1004 is waiting" in system_of(server.requests[-1])
    assert not list(desk.glob("desk.db*"))


def test_lessons_test_plays_the_staff_on_a_new_copy(course, server, forking, desk):
    case = '[[case]]\nsay = ["Refund 1004", "Well?"]\ncalls = [{ tool = "request_refund" }]\n'
    course.write("cases.toml", f"{case}approve = true\n{case}")
    server.script += [call("request_refund", order=1004, reason="cracked"), "Asked.", "Done."] * 2
    assert "2 of 2 cases passed" in course.lessons("test", desk / "chat.py").out
    assert "order 1004 is approved and paid" in system_of(server.requests[2])
    assert "order 1004 is refused" in system_of(server.requests[5])


def test_tool_turns_work_on_each_provider(course, desk):
    script = [call("look_up_order", order=1002), "Shipped.", call("list_orders"), "Five."]
    with ExitStack() as stack:
        servers = [stack.enter_context(Server(*script)) for _ in range(4)]
        for server, name in zip(servers, ["Gemini", "DeepSeek", "Mistral", "OpenAI"], strict=True):
            server.provider = providers.PROFILES[name]()
        urls = [server.settings()["OPENAI_BASE_URL"] for server in servers]
        chat = course.script(
            course.write("desk/each.py", ON_EACH_SERVER), *urls, PHOENIX_COLLECTOR_ENDPOINT=""
        )
    assert (chat.out, chat.err) == ("Shipped.\nFive.\n" * 4, "")
    for server in servers:
        assert "Order 1002: Chef's knife, 62.50 EUR, shipped." in said(server.requests[-1])


def test_a_database_of_the_first_release_opens_whole(course, server, desk):
    with closing(sqlite3.connect(desk / "desk.db")) as database:
        database.executescript((ROOT / "tests/fixtures/support-desk.sql").read_text("utf-8"))
        [(conversation,)] = database.execute("SELECT DISTINCT conversation FROM turns")
    worker, chat = Worker(course, desk / "app.py", TZ="UTC"), f"/chat/{conversation}"
    staff = worker.send("staff-1", "/staff").text
    for words in ("1004 is approved and paid", "Decided by staff-1", "1005 is waiting", "stiff"):
        assert words in staff
    assert staff.count("Requested on") == 1  # of a decided refund, that time was not kept
    worker.send("staff-1", "/staff/1005", action="refuse", why="It works.")
    worker.send("customer-1", chat, number=3, text="Well?")
    page = until(lambda: "Reply 1." in (page := worker.send("customer-1", chat).text) and page)
    for words in ("Refund 1004", "I have asked.", "The reason: It works.", "31 Dec 2026"):
        assert words in page
    assert said(server.requests[0])[0] == "Refund 1004"


@pytest.mark.slow
@pytest.mark.xdist_group("model")  # a group is begun early, and this is the longest test
def test_a_question_and_a_paid_refund_on_the_default_local_model(small, desk):
    small.env["LESSONS_LOCAL_MODEL"] = ""
    dotenv = small.lessons("env", "--format", "dotenv", timeout=1800)
    assert dotenv.status == 0, dotenv.err
    small.write("desk/.env", f"{dotenv.out}DESK_MODEL_TIMEOUT=900\n")
    small.env = {name: value for name, value in small.env.items() if "OPENAI" not in name}
    worker, chat = (
        Worker(small, small.write("desk/cold.py", AT_TEMPERATURE_ZERO)),
        f"/chat/{uuid4()}",
    )

    def say(number, text):
        worker.send("customer-1", chat, number=number, text=text)
        while "Working" in (page := worker.send("customer-1", chat).text):
            time.sleep(1)  # the model needs the cores
        assert '<p class="problem">' not in page, page
        return page

    page = say(1, "Where is order 1004?")
    assert "Looked up an order" in page
    assert "delivered" in page.partition('class="reply"')[2].lower()
    assert "order 1004 is waiting" in say(2, "Please refund order 1004: it arrived cracked.")
    worker.send("staff-1", "/staff/1004", action="approve")
    assert "order 1004 is approved and paid" in worker.send("customer-1", chat).text
    with closing(sqlite3.connect(desk / "desk.db")) as database:
        assert database.execute("SELECT * FROM payouts").fetchall() == [("refund-1004", 3400)]


@pytest.mark.slow
@posix_only
def test_a_refund_is_paid_once_across_retries_two_workers_and_kills(stored, server, desk):
    url = stored.env["DESK_DATABASE_URL"] = stored.env.get("LESSONS_DATABASE_URL", "")
    engine = sqlalchemy.create_engine(url or f"sqlite:///{desk / 'desk.db'}")

    def sql(statement):
        with engine.begin() as connection:
            result = connection.exec_driver_sql(statement)
            return dict(result.all()) if result.returns_rows else None

    def books():
        return sql("SELECT number, state FROM refunds"), sql("SELECT key, cents FROM payouts")

    def decide(worker, order, action):
        return lambda: worker.send("staff-1", f"/staff/{order}", action=action)

    def say(worker, number, text, customer="customer-1"):
        return lambda: worker.send(customer, chat, number=number, text=text)

    def wait_for(worker, text, customer="customer-1"):
        until(lambda: text in (page := worker.send(customer, chat).text) and "Working" not in page)

    def two_workers():
        with ThreadPoolExecutor(2) as threads:
            return list(threads.map(Worker, [stored] * 2, [desk / "app.py"] * 2))

    # Both start at once: on an empty database, and then on one that lacks a column.
    two_workers()
    sql("ALTER TABLE turns DROP COLUMN said_at")
    one, two = two_workers()
    chat = f"/chat/{uuid4()}"

    # One message reaches both workers, and the model asks twice. Then eight approvals race.
    server.script += [call("request_refund", order=1004, reason="cracked")] * 2 + ["Asked."]
    assert at_once(*[say(worker, 1, f"Refund {CARD}") for worker in (one, two) * 3]) == [303] * 6
    wait_for(two, "Asked.")
    assert (len(server.requests), books()) == (3, ({1004: "waiting"}, {}))
    approvals = [decide(worker, 1004, "approve") for worker in (one, two) * 4]
    assert at_once(*approvals) == [303] * 8
    assert books() == ({1004: "paid"}, {"refund-1004": 3400})

    # A worker is killed between the tool and the reply. The other has the history and the refund.
    killed = Event()
    server.script += [call("request_refund", order=1005, reason="stiff")]
    server.respond = held_until(killed, "Lost.")
    say(one, 2, "And 1005")()
    until(lambda: len(server.requests) == 5)
    one.process.kill()
    one.process.communicate()
    killed.set()
    sql("UPDATE turns SET alive_at = alive_at - 60")  # rather than wait for it to count as silent
    wait_for(two, "was interrupted")
    server.script += [call("request_refund", order=1005, reason="again"), "Still waiting."]
    say(two, 3, "And 1005")()
    wait_for(two, "Still waiting.")
    assert "order 1005 is waiting" in system_of(server.requests[5])
    assert said(server.requests[5])[0] == "Refund [card number]"
    server.script += [call("request_refund", order=2001, reason="leaks"), "Asked."]
    say(two, 1, "Refund 2001", "customer-2")()
    wait_for(two, "Asked.", "customer-2")

    # A worker is killed after an approval, before the money moves. Staff try again, many times.
    dying = stored.write("desk/dying.py", KILLED_WHILE_PAYING)
    with pytest.raises(httpx2.TransportError):
        decide(Worker(stored, dying, KILL="before"), 1005, "approve")()
    assert (books()[0][1005], "refund-1005" in books()[1]) == ("approved", False)
    assert "Try again" in two.send("staff-1", "/staff").text
    retries = [decide(two, 1005, action) for action in ("approve", "refuse") * 2]
    assert at_once(*retries) == [303] * 4

    # And one is killed just after the money has moved. The next start finishes its work.
    with pytest.raises(httpx2.TransportError):
        decide(Worker(stored, dying, KILL="after"), 2001, "approve")()
    assert (books()[0][2001], books()[1]["refund-2001"]) == ("approved", 8900)
    Worker(stored, desk / "app.py")
    paid = {"refund-1004": 3400, "refund-1005": 2190, "refund-2001": 8900}
    assert books() == ({1004: "paid", 1005: "paid", 2001: "paid"}, paid)
    engine.dispose()


@pytest.mark.slow
@posix_only
def test_it_installs_and_passes_its_own_tests(course, desk):
    command = ["uv", "run", "--python", sys.executable, "pytest", "-q"]
    done = subprocess.run(command, cwd=desk, env=course.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert not list(desk.glob(".venv/lib/*/site-packages/agent_lessons*"))
    shutil.rmtree(desk / ".venv")


@pytest.fixture
def phone():
    with chromium(viewport={"width": 360, "height": 640}, color_scheme="dark") as context:
        yield context


class Tab:
    def __init__(self, phone, url):
        from playwright.sync_api import expect

        expect.set_options(timeout=30_000)
        self.page, self.expect = phone.new_page(), expect
        self.page.goto(url)
        self.box = self.page.get_by_label("Your message")

    def button(self, name):
        return self.page.get_by_role("button", name=name).first

    def say(self, text):
        self.expect(self.button("Send")).to_be_enabled()
        self.box.fill(text)
        self.box.press("Enter")

    def shows(self, text):
        self.expect(self.page.get_by_text(text).last).to_be_in_viewport()

    def click_twice(self, name, meanwhile):
        """Two clicks on one spot, whatever has come to be there."""
        self.button(name).hover()
        for wait in (meanwhile, lambda: None):
            self.page.mouse.down()
            self.page.mouse.up()
            wait()


@pytest.mark.slow
@posix_only
def test_the_customers_page_loses_nothing_and_keeps_no_card(course, server, desk, phone):
    worker, asked_for = Worker(course, desk / "app.py", OPENAI_API_KEY="sk-12345"), []
    phone.on("request", lambda request: asked_for.append(request.url))
    tab = Tab(phone, worker.links["customer-1"])
    page, expect = tab.page, tab.expect

    # A slow turn takes a double click, shows its step, survives a reload, and ends with a citation.
    long_reply = f"**30 days** [Returns: Time limit]\n\n{'x' * 900}\n\nThe end. <img src=x>"
    server.script += [call("search_help", query="return time limit")]
    server.respond = held_until(released := Event(), long_reply)
    tab.box.fill(f"Can I return it to {CARD}?")
    tab.click_twice("Send", lambda: tab.shows("Searched the help pages"))
    page.reload()
    tab.shows("Can I return it to [card number]?")
    released.set()
    tab.shows("The end. <img src=x>")
    expect(page.locator(".reply strong")).to_have_text("30 days")
    expect(tab.box).to_be_focused()
    assert page.evaluate("[...document.all].every(e => e.getBoundingClientRect().right <= 360)")

    # A quick double click sends once, and Back does not bring the card back.
    server.script += [Reply("Once upon", finish="length")]
    tab.box.fill(CARD)
    tab.button("Send").dblclick()
    tab.shows("This reply was cut off.")
    page.locator(".reply a").click()
    expect(page.locator(":target")).to_contain_text("within 30 days")
    page.go_back()
    expect(tab.box).to_have_value("")
    expect(page.locator("article")).to_have_count(2)

    # The model hangs. A second tab that is behind keeps its message, and so does Stop.
    other = Tab(phone, page.url)
    other.page.route(
        page.url, lambda to: to.abort() if to.request.method == "GET" else to.fallback()
    )
    server.respond = held_until(released := Event(), "Never seen.")
    tab.say("Tell me a story.")
    until(lambda: len(server.requests) == 4)
    other.say("Me too")
    other.shows("Not sent. Another message came first.")
    expect(other.box).to_have_value("Me too")
    other.page.close()
    expect(tab.box).to_have_value("")
    tab.box.fill("A draft")
    tab.button("Stop").dblclick()
    tab.shows("You stopped this reply.")
    released.set()
    page.once("dialog", lambda leave: leave.dismiss())
    page.get_by_role("link", name="New conversation").click(no_wait_after=True)
    expect(tab.box).to_have_value("A draft")

    tab.box.fill("")
    page.get_by_role("link", name="New conversation").click()
    tab.shows("Ask about delivery")
    page.get_by_text("Your conversations").click()
    page.get_by_role("link", name="Can I return it").click()
    tab.shows("You stopped this reply.")
    server.script += ["Yes."]
    tab.say("Are you there?")
    tab.shows("Yes.")

    until(lambda: len(of_kind(server, "AGENT")) == 4)
    worker.process.send_signal(signal.SIGINT)
    assert worker.process.communicate(timeout=60) == ("", "")
    tab.say("Hello?")
    tab.shows("Not sent. The desk cannot be reached.")
    expect(tab.box).to_have_value("Hello?")
    assert all(url.startswith(worker.url) for url in asked_for)

    runs = {(run.project, run.attributes["user.id"]) for run in of_kind(server, "AGENT")}
    assert runs == {("support-desk", "customer-1")}
    assert [span.name for span in of_kind(server, "TOOL")] == ["search_help"]
    stored = b"".join(file.read_bytes() for file in desk.glob("desk.db*")).decode(errors="replace")
    for kept in (str([span.source for span in server.spans]), str(server.requests), stored):
        assert "[card number]" in kept
        assert not any(secret in kept for secret in (CARD, "sk-12345"))
    assert "Never seen" not in str(server.requests)


@pytest.mark.slow
def test_a_click_decides_only_the_refund_that_was_read(course, server, desk, phone):
    worker = Worker(course, desk / "app.py")
    refunds = [call("request_refund", order=n, reason="broken") for n in (2001, 1004, 1005)]
    server.script += [refunds[0], "Asked.", *refunds[1:], "Asked."]
    worker.send("customer-2", f"/chat/{uuid4()}", number=1, text="Refund 2001")
    until(lambda: len(server.script) == 3)
    worker.send("customer-1", f"/chat/{uuid4()}", number=1, text="Refund 1004 and 1005")
    until(lambda: not server.script)

    server.respond = held_until(released := Event(), "Too late.")  # a model that hangs
    impatient = Worker(course, desk / "app.py", DESK_MODEL_TIMEOUT="1")
    customer = Tab(phone, impatient.links["customer-1"])
    customer.say("Any news?")
    customer.shows("The assistant could not answer.")
    released.set()

    staff, colleague = Tab(phone, worker.links["staff-1"]), Tab(phone, worker.links["staff-1"])
    staff.click_twice("Approve", lambda: staff.shows("order 2001 is approved and paid"))
    colleague.button("Refuse").click()
    colleague.shows("order 2001 is approved and paid")
    colleague.shows("Decided by staff-1")
    staff.page.reload()
    staff.shows("2 to do")
    staff.page.go_back()
    staff.page.get_by_text("The conversation").first.click()
    staff.expect(staff.page.get_by_text("Refund 1004 and 1005").first).to_be_visible()
    staff.page.locator("#refund-1004").get_by_role("button", name="Approve").dblclick()
    staff.shows("order 1004 is approved and paid")
    staff.page.get_by_role("link", name="1 to do").click()
    staff.page.get_by_label("Why not?").fill("It has been used.")
    staff.page.keyboard.press("Enter")
    for tab in (staff, customer):
        tab.shows(re.compile("order 1005 is refused .* It has been used."))

    customer.button("Sign out").click()
    customer.shows("You are signed out.")
    customer.page.go_back()
    customer.shows("You are not signed in.")
