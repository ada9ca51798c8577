"""Lesson 22, over HTTP and in a browser."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
import json
import shlex
import shutil
import subprocess
import threading

from agent_lessons.commands.child import ServedLesson
from agent_lessons.testing import Reply
from harness import call, of_kind, path_of, posix_only, roots, said, until
import httpx2
import psutil
import pytest

BOOK = call("book_ticket", city="Porto")


@pytest.fixture
def serve(course, forking):
    log = course.folder / "served.log"
    with ExitStack() as stack:
        stderr = stack.enter_context(log.open("ab"))
        yield lambda port=0: stack.enter_context(
            ServedLesson(path_of("22"), course.env, stderr, port)
        )
    assert "Traceback" not in log.read_text(encoding="utf-8")


def stop(served):
    served.process.terminate()
    served.process.wait(30)
    return httpx2.URL(served.url).port


def approve(served, run, user="ada"):
    tools = json.dumps([tool | {"confirmed": True} for tool in run["tools"]])
    fields = {"tools": tools, "user_id": user, "session_id": run["session_id"], "stream": "false"}
    return served.http.post(f"{served.runs}/{run['run_id']}/continue", data=fields)


def bookings(course):
    file = course.home / "files" / "served.txt"
    return file.read_text().count("\n") if file.exists() else 0


@posix_only
def test_each_request_is_one_trace_and_one_turn_of_its_own_user(course, server, serve):
    served = serve()
    curl = shlex.split(served.printed.strip().splitlines()[0])
    answer = subprocess.run(curl, capture_output=True, check=True, env=course.env)
    assert json.loads(answer.stdout)["content"] == "Reply 1."
    served.say("from Bo", "bo", "first")
    served.say("Ada again", "ada", "first")
    assert [len(said(request)) for request in server.requests] == [1, 1, 3]
    turns = course.turns()
    assert [(turn.user, turn.session) for turn in turns] == [
        (u, "first") for u in ("ada", "bo", "ada")
    ]
    assert turns[2].calls[0].request == server.requests[2]
    stop(served)
    assert [(root.trace_id, root.attributes["user.id"]) for root in roots(server)] == [
        (turn.trace_id, turn.user) for turn in turns
    ]
    assert "2 conversations" in course.lessons("reset", "--lesson", "22", "--yes").out


def test_no_key_another_origin_and_a_large_body_are_refused(course, server, serve):
    served, fields = serve(), {"message": "hi", "user_id": "ada"}
    post = served.http.post
    refused = [
        post(served.runs, data=fields, headers={"Authorization": ""}),
        post(served.runs, data=fields, headers={"Authorization": "Bearer wrong"}),
        served.http.get("/sessions", headers={"Authorization": ""}),
        post(served.runs, data=fields, headers={"Origin": "https://os.agno.com"}),
        post(served.runs, data=fields, headers={"Origin": "null"}),
        post(served.runs, data=fields | {"message": "x" * 20_000}),
        post(served.runs, content=iter([b"message=hi"])),
        post(served.runs, data={"message": "who am I?", "stream": "false"}),
    ]
    assert [answer.status_code for answer in refused] == [401, 401, 401, 403, 403, 413, 413, 400]
    port = httpx2.URL(served.url).port
    listening = [c.laddr for c in psutil.net_connections() if c.status == "LISTEN"]
    assert {address.ip for address in listening if address.port == port} == {"127.0.0.1"}
    assert "is in use" in course.run("22", flags=["--port", port]).err
    stop(served)
    assert (server.requests, server.spans, course.turns()) == ([], [], [])


@posix_only
def test_an_approval_survives_a_restart_and_counts_once(stored, server, serve):
    server.script += [BOOK, "Booked."]
    paused = (served := serve()).say("Book Porto", "ada", "trip")
    assert (paused["status"], bookings(stored)) == ("PAUSED", 0)
    stop(served)
    served = serve()
    assert approve(served, paused, user="bo").is_error
    assert approve(served, paused).json()["content"] == "Booked."
    assert "not waiting" in approve(served, paused).text
    assert bookings(stored) == 1
    stop(served)
    asked, approved = (turn for turn in stored.turns() if not turn.error)
    assert approved.said == 'Approved book_ticket(city="Porto")'
    assert [span.trace_id for span in of_kind(server, "TOOL")] == [approved.trace_id]
    assert asked.reply.strip().startswith("Waiting for approval")


def test_a_failed_run_is_an_error_that_keeps_its_booking_and_is_not_approved_again(
    course, server, serve
):
    server.script += [BOOK, Reply("Out of credit", status=400)]
    paused = (served := serve()).say("Book Porto", "ada", "trip")
    assert "Out of credit" in approve(served, paused).json()["detail"]
    assert approve(served, paused).status_code == 409
    served.say("Hello", "ada", "trip")
    history = ["Book Porto", "", "Booked a ticket to Porto.", "Hello"]
    assert (bookings(course), said(server.requests[-1])) == (1, history)


@pytest.mark.slow
def test_thirty_users_at_once_on_two_workers(course, server, postgres, serve):
    course.env["LESSONS_DATABASE_URL"] = postgres.new_database()
    workers, all_there = [serve(), serve()], threading.Barrier(30, timeout=120)

    def respond(request):
        all_there.wait()
        return f"To {said(request)[-1]}"

    def chat(n):
        return [
            workers[(n + t) % 2].say(f"{n}.{t}", f"user {n}", "same")["content"] for t in range(3)
        ]

    server.respond = respond
    with ThreadPoolExecutor(30) as pool:
        replies = list(pool.map(chat, range(30)))
    assert replies == [[f"To {n}.{t}" for t in range(3)] for n in range(30)]
    histories = sorted(said(request)[::2] for request in server.requests[60:])
    assert histories == sorted([f"{n}.{t}" for t in range(3)] for n in range(30))
    logged = sorted((turn.user, turn.said, len(turn.calls)) for turn in course.turns())
    assert logged == sorted((f"user {n}", f"{n}.{t}", 1) for n in range(30) for t in range(3))
    until(lambda: len(roots(server)) == 90)


@pytest.mark.slow
def test_the_page_streams_asks_links_and_survives_a_reload(course, server, serve):
    from playwright.sync_api import expect, sync_playwright

    markup, served, asked_for = "<img src=x onerror=alert(1)> <b>Hello</b>", serve(), []
    server.script += [markup, Reply("Out of credit", status=400), BOOK, "Booked."]
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("request", lambda request: asked_for.append(request.url))
        page.goto(served.link)
        page.evaluate("""() => {
            window.pieces = 0
            const count = all => pieces += all.filter(c => c.target.className == "reply").length
            new MutationObserver(count).observe(document.body, {childList: true, subtree: true})
        }""")

        def say(message):
            page.get_by_label("Your message").fill(message)
            page.get_by_role("button", name="Send").click()

        say("Hi <i>there</i>")
        expect(page.get_by_role("link", name="trace")).to_have_count(1)
        expect(page.locator(".reply")).to_have_text(markup)
        assert page.evaluate("pieces") >= len(markup.split())
        assert page.locator("main img, main b, main i").count() == 0
        say("Book Porto")
        expect(page.locator(".error")).to_contain_text("Out of credit")
        expect(page.get_by_label("Your message")).to_have_value("Book Porto")
        say("Book Porto")
        expect(page.locator(".approval")).to_contain_text('book_ticket({"city":"Porto"})')

        serve(stop(served))
        page.reload()
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_role("link", name="trace")).to_have_count(3)
        expect(page.locator(".reply")).to_have_text([markup, "Booked."])
        links = [link.get_attribute("href") for link in page.get_by_role("link").all()]
    assert links == [turn.link for turn in course.turns() if not turn.error]
    assert bookings(course) == 1
    assert all(url.startswith(f"{served.url}/") for url in asked_for)
