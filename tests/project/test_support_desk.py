"""examples/support-desk, outside the checkout: its install, its pages, and paying only once."""

from concurrent.futures import ThreadPoolExecutor
import re
import shutil
import signal
import subprocess
import sys
from threading import Event
import tomllib
from uuid import uuid4

from agent_lessons.exercises.scripted import Reply
from agent_lessons.projects.new import new
from agent_lessons.services.background import free_port
from harness import ROOT, call, of_kind, posix_only, said, system_of, until
import httpx2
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


def test_it_imports_nothing_of_ours_and_has_its_cases():
    assert not [file for file in EXAMPLE.glob("*.py") if b"agent_lessons" in file.read_bytes()]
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


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"OPENAI_BASE_URL": ""}, "No model is set"),
        ({"DESK_DATABASE_URL": "postgresql//a:hunter2@127.0.0.1/a"}, "must look like"),
        ({"DESK_DATABASE_URL": "postgres://a:hunter2@127.0.0.1:{}/a"}, "Cannot open the database"),
    ],
)
def test_a_wrong_setting_is_named(course, desk, settings, named):
    settings = {name: value.format(free_port()) for name, value in settings.items()}
    start = course.script(desk / "app.py", "--port", "0", **settings)
    assert (start.status, named in start.err, "hunter2" in start.err) == (1, True, False)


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

    one, two = Worker(stored, desk / "app.py"), Worker(stored, desk / "app.py")
    chat = f"/chat/{uuid4()}"

    # One message reaches both workers, and the model asks twice. Then eight approvals race.
    server.script += [call("request_refund", order=1004, reason="cracked")] * 2 + ["Asked."]
    assert at_once(*[say(worker, 1, f"Refund {CARD}") for worker in (one, two) * 3]) == [303] * 6
    wait_for(two, "Asked.")
    assert (len(server.requests), books()) == (3, ({1004: "waiting"}, {}))
    approvals = [decide(worker, 1004, "approve") for worker in (one, two) * 4]
    assert sorted(at_once(*approvals)) == [303] + [409] * 7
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
    retries = [decide(two, 1005, action) for action in ("pay", "pay", "approve", "refuse")]
    assert at_once(*retries) == [303, 303, 409, 409]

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
def test_it_installs_passes_its_own_tests_and_works_in_a_browser(course, server, desk):
    from playwright.sync_api import expect, sync_playwright

    def run(*command):
        done = subprocess.run(command, cwd=desk, env=course.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert " passed" in run("uv", "run", "--python", sys.executable, "pytest", "-q")
    assert not list(desk.glob(".venv/lib/*/site-packages/agent_lessons*"))
    worker = Worker(course, desk / "app.py", desk / ".venv/bin/python", OPENAI_API_KEY="sk-12345")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        phone = chromium.new_context(viewport={"width": 360, "height": 640}, color_scheme="dark")
        page, staff, asked_for = phone.new_page(), phone.new_page(), []
        phone.on("request", lambda request: asked_for.append(request.url))
        page.goto(worker.links["customer-1"])
        staff.goto(worker.links["staff-1"])

        def say(text, *replies):
            server.script += replies
            page.get_by_label("Your message").fill(text)
            page.get_by_label("Your message").press("Enter")

        def shows(text):
            expect(page.get_by_text(text)).to_be_in_viewport()
            expect(page.get_by_role("button", name="Send")).to_be_visible()

        # A slow turn shows its step, survives a reload, and ends with a citation.
        long_reply = f"**30 days** [Returns: Time limit]\n\n{'x' * 900}\n\nThe end. <img src=x>"
        server.respond = held_until(released := Event(), long_reply)
        say("Can I return it?", call("search_help", query="return time limit"))
        expect(page.get_by_text("Searched the help pages")).to_be_visible()
        page.reload()
        expect(page.get_by_role("log")).to_contain_text("Can I return it?")
        released.set()
        shows("The end. <img src=x>")
        expect(page.locator(".reply strong")).to_have_text("30 days")
        expect(page.get_by_label("Your message")).to_be_focused()
        assert page.evaluate("[...document.all].every(e => e.getBoundingClientRect().right <= 360)")
        page.locator(".reply a").click()
        expect(page.locator(":target")).to_contain_text("within 30 days")
        page.go_back()

        server.respond = held_until(released := Event(), "Never seen.")
        say("Tell me a story.")
        page.get_by_role("button", name="Stop").click()
        shows("You stopped this reply.")
        until(lambda: len(server.requests) == 3)
        released.set()
        say("Go on.", Reply("Once upon", finish="length"))
        shows("This reply was cut off.")

        for order, button, outcome in [(1004, "Approve", "and paid"), (1005, "Refuse", "refused")]:
            refund = call("request_refund", order=order, reason="broken")
            say(f"Refund {order} to {CARD}", refund, f"I have asked about {order}.")
            shows(f"I have asked about {order}.")
            staff.get_by_role("link", name="1 to do").click()
            staff.get_by_text("The conversation").click()
            expect(staff.get_by_text(f"Refund {order} to [card number]")).to_be_visible()
            staff.get_by_role("button", name=button).click()
            expect(staff.locator(f"#refund-{order}")).to_be_focused()
            staff.reload()
            expect(staff.get_by_role("button")).to_have_count(0)
            shows(re.compile(f"order {order} is .*{outcome}"))

        page.get_by_role("link", name="New conversation").click()
        shows("Ask about delivery")
        page.get_by_text("Your conversations").click()
        page.get_by_role("link", name="Can I return it?").click()
        shows("I have asked about 1005.")

        server.respond = held_until(released := Event(), "Too late.")
        until(lambda: len(of_kind(server, "AGENT")) == 5)
        say("One more thing.")
        expect(page.get_by_text("Working…")).to_be_visible()
        worker.process.send_signal(signal.SIGINT)
        assert worker.process.communicate(timeout=60) == ("", "")
        released.set()
        expect(page.get_by_text("cannot be reached")).to_be_visible()
        assert all(url.startswith(worker.url) for url in asked_for)

    runs = of_kind(server, "AGENT")
    assert {(run.project, run.attributes["user.id"]) for run in runs} == {
        ("support-desk", "customer-1")
    }
    assert [span.name for span in of_kind(server, "TOOL")] == [
        "search_help",
        *["request_refund"] * 2,
    ]
    stored = b"".join(file.read_bytes() for file in desk.glob("desk.db*")).decode(errors="replace")
    for kept in (str([span.source for span in server.spans]), str(server.requests), stored):
        assert "[card number]" in kept
        assert not any(secret in kept for secret in (CARD, "sk-12345"))
    assert "Never seen" not in str(server.requests)
    shutil.rmtree(desk / ".venv")
