"""Lesson 22, over HTTP and in a browser."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
import json
import re
import shlex
import shutil
import signal
import subprocess
import threading

from agent_lessons.debugger.served import ServedLesson
from agent_lessons.exercises.scripted import Reply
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


def approve(served, run, user="ada", change=None, **others):
    tools = json.dumps([tool | {"confirmed": True} | (change or {}) for tool in run["tools"]])
    fields = {"tools": tools, "user_id": user, "session_id": run["session_id"], "stream": "false"}
    return served.http.post(f"{served.runs}/{run['run_id']}/continue", data=fields | others)


def shown(served, name="trip"):
    return served.http.get("/chat/session", params={"user": "ada", "name": name}).json()


def hold(server, reply):
    """The model's next reply waits for the event."""
    released = threading.Event()
    server.respond = lambda _: reply if released.wait(120) else "Never released."
    return released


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
        served.http.get("/chat/session?user=ada", headers={"Authorization": "Bearer wrong"}),
        served.http.get("/chat/live?id=any", headers={"Authorization": ""}),
        post(served.runs, data=fields, headers={"Origin": "https://os.agno.com"}),
        post(served.runs, data=fields, headers={"Origin": "null"}),
        post(served.runs, data=fields | {"message": "x" * 20_000}),
        post(served.runs, content=iter([b"message=hi"])),
        post(served.runs, data={"message": "who am I?", "stream": "false"}),
        post(served.runs, data={"message": "who am I?"}),
        served.http.get("/chat/session?user=%00"),
    ]
    statuses = [401] * 5 + [403] * 2 + [413] * 2 + [400] * 3
    assert [answer.status_code for answer in refused] == statuses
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


def test_a_repeated_approval_is_a_409_and_no_turn(course, server, serve):
    server.script += [BOOK]
    paused = (served := serve()).say("Book Porto", "ada", "trip")
    released = hold(server, "Not booked.")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(approve, served, paused, change={"confirmed": False}, session_id="trip")
        until(lambda: len(server.requests) == 2 or first.done())
        repeats = [approve(served, paused, stream=stream) for stream in ("true", "false")]
        assert shown(served)["approval"] is None
        released.set()
    repeats += [approve(served, paused, stream=stream) for stream in ("true", "false")]
    assert first.result().json()["content"] == "Not booked."
    assert [answer.status_code for answer in repeats] == [409] * 4
    assert (bookings(course), len(course.turns())) == (0, 2)
    assert ["step", 'Refused book_ticket(city="Porto")'] in shown(served)["lines"]


def test_only_the_stored_call_runs_and_only_until_a_new_message(course, server, serve):
    server.script += [BOOK, BOOK, "Booked."]
    old = (served := serve()).say("Book Porto", "ada", "trip")
    new = served.say("Yes, please book it", "ada", "trip")
    assert approve(served, old).status_code == 409
    assert served.http.post(f"{served.runs}/{new['run_id']}/cancel").is_success  # a late Stop
    assert approve(served, new, change={"tool_args": {"city": "Braga"}}).is_success
    assert (course.home / "files" / "served.txt").read_text() == "One ticket to Porto\n"


def test_a_session_is_read_back_by_the_name_that_made_it(course, server, serve):
    served, names = serve(), {"session_id": "first"}
    made = {user: served.say(f"I am {user}", user, "first") for user in ("ada", "b:o")}
    for user, run in made.items():
        one = f"{served.runs}/{run['run_id']}"
        for path in ("/sessions/first", "/sessions/first/runs", served.runs, one):
            answer = served.http.get(path, params=names | {"user_id": user})
            assert [other for other in made if f"I am {other}" in answer.text] == [user], path
    assert served.http.get("/sessions/first", params={"user_id": "cy"}).status_code == 404
    assert "add user_id" in served.http.get(served.runs, params=names).json()["detail"]
    assert served.http.get(f"/sessions/{made['ada']['session_id']}").is_success


def test_a_caller_is_told_that_a_reply_was_cut_off(server, serve):
    server.script += [Reply("Once upon", finish="length")] * 2
    [note] = (served := serve()).say("A story", "ada", "trip")["metadata"]["notes"]
    stream = served.http.post(served.runs, data={"message": "Another", "user_id": "ada"})
    assert "cut off" in note
    assert json.loads(stream.text.rpartition("data: ")[2])["metadata"]["notes"] == [note]
    assert ["note", note] in shown(served)["lines"]


@posix_only
def test_ctrl_c_ends_each_request_with_its_reason(course, server, serve):
    served, released = serve(), hold(server, "Too late.")
    with ThreadPoolExecutor() as pool:
        fields = [{"message": "Hi", "user_id": "ada", "stream": s} for s in ("true", "false")]
        answers = [pool.submit(served.http.post, served.runs, data=each) for each in fields]
        until(lambda: len(server.requests) == 2)
        served.process.send_signal(signal.SIGINT)
        assert all("Cancelled" in answer.result().text for answer in answers)
    assert served.process.wait(60) == 0
    released.set()
    assert [turn.error for turn in course.turns()] == ["Cancelled. The turn is not kept."] * 2
    printed = (course.folder / "served.log").read_text(encoding="utf-8")
    assert ("ERROR" in printed, "--continue" in printed) == (False, False)


@posix_only
def test_another_worker_shows_a_booking_whose_worker_is_busy_and_then_killed(stored, server, serve):
    server.script += [BOOK]
    one, two, released = serve(), serve(), hold(server, "Never seen.")
    paused = one.say("Book Porto", "ada", "trip")
    with ThreadPoolExecutor() as pool:
        pool.submit(approve, one, paused)
        until(lambda: len(server.requests) == 2)
        during = shown(two)
        one.process.kill()
    released.set()
    until(lambda: not shown(two)["elsewhere"])
    after = shown(two, name="")
    assert (during["elsewhere"], during["approval"], after["approval"]) == (True, None, None)
    assert ["step", "Result: Booked a ticket to Porto."] in after["lines"]
    assert "has no reply" in dict(after["lines"])["note"]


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


@pytest.fixture
def browser():
    """Afterwards, it checks that no page failed, or asked any other host for anything."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    asked_for, errors = [], []
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        phone = chromium.new_context(viewport={"width": 360, "height": 640}, color_scheme="dark")
        phone.on("request", lambda request: asked_for.append(httpx2.URL(request.url).host))
        phone.on("weberror", lambda failure: errors.append(failure.error))
        yield phone
    assert (set(asked_for), errors) == ({"127.0.0.1"}, [])


def opened(browser, link):
    page = browser.new_page()
    page.goto(link)
    return page


def say(page, message):
    page.get_by_label("Your message").fill(message)
    page.get_by_role("button", name="Send").click()


def contrast(page, selector):
    """WCAG's ratio between an element's text and the page."""

    def luminance(selector, style):
        colour = page.locator(selector).first.evaluate(f"e => getComputedStyle(e).{style}")
        red, green, blue = (
            ((int(part) / 255 + 0.055) / 1.055) ** 2.4 for part in re.findall(r"\d+", colour)
        )
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05

    ratio = luminance(selector, "color") / luminance("body", "backgroundColor")
    return max(ratio, 1 / ratio)


@pytest.mark.slow
def test_the_page_is_true_at_each_step_and_after_each_reload(course, server, serve, browser):
    from playwright.sync_api import expect

    page = opened(browser, (served := serve()).link)
    box, log, button = page.get_by_label("Your message"), page.locator("#lines"), page.get_by_role
    expect(page.get_by_text("Type a message below")).to_be_visible()

    server.script += [call("get_fare", city="Porto")]
    released = hold(server, "Never seen.")
    say(page, "What does Porto cost?")
    expect(log).to_contain_text('Tool: get_fare(city="Porto")')
    page.reload()
    expect(page.locator(".said")).to_have_text("What does Porto cost?")
    until(lambda: len(server.requests) == 2)
    button("button", name="Stop").click()
    expect(log.locator(".error")).to_contain_text("Cancelled")
    expect(page.locator(".said")).to_have_count(1)
    released.set()

    server.script += [Reply("Out of credit", status=400), BOOK, "Not booked.", BOOK]
    say(page, "Book Porto")
    expect(log.locator(".error")).to_contain_text("Out of credit")
    expect(box).to_have_value("Book Porto")
    box.press("Enter")
    button("button", name="Refuse").click()
    expect(log).to_contain_text('Refused book_ticket(city="Porto")')
    expect(box).to_be_focused()
    say(page, "Book it after all")
    expect(page.locator("#approval")).to_contain_text('Allow book_ticket(city="Porto")?')

    serve(stop(served))
    page.reload()
    released = hold(server, Reply("Booked, and", finish="length"))
    button("button", name="Approve").click()
    expect(log).to_contain_text("Result: Booked a ticket to Porto.")
    expect(box).to_be_focused()
    page.reload()
    expect(button("button", name="Stop")).to_be_visible()
    expect(button("button", name="Approve")).to_be_hidden()
    released.set()
    expect(page.locator(".note").last).to_contain_text("cut off")
    expect(page.locator(".reply")).to_have_text(["Not booked.", "Booked, and"])
    links = [link.get_attribute("href") for link in page.locator(".trace").all()]
    assert links == [turn.link for turn in course.turns() if "credit" not in turn.error]
    assert bookings(course) == 1


@pytest.mark.slow
def test_the_page_follows_markdown_that_stays_text_on_a_phone(server, serve, browser):
    from playwright.sync_api import expect

    markup = "<img src=x onerror=alert(1)> ![a](http://127.0.0.1:1/a) [b](javascript:alert(1))"
    reply = f"**Hello** {markup}\n\n" + "- a line\n" * 40 + f"\n```\n{'x' * 300}\n```\n\nSo far"
    page = opened(browser, serve().link.replace("user=ada", f"user={'W' * 60}"))
    released, hang_up = threading.Event(), server.shutdown_request
    server.shutdown_request = lambda connection: released.wait(120) and hang_up(connection)
    server.script += [Reply(reply, finish=None, headers={"content-length": None})]
    say(page, f"Hi <i>{'y' * 100}</i>")
    expect(page.get_by_text("So far")).to_be_in_viewport()
    expect(page.get_by_role("button", name="Stop")).to_be_in_viewport()
    released.set()
    expect(page.locator("#lines .error")).to_be_in_viewport()
    expect(page.locator(".reply strong")).to_have_text("Hello")
    expect(page.locator(".reply")).to_contain_text(markup)
    assert page.locator("main img, main i, .reply a").count() == 0
    for wide in (page.locator("html"), page.locator("main")):
        assert wide.evaluate("e => e.scrollWidth <= e.clientWidth")
    server.script += [Reply("Once upon", finish="length"), Reply("Out of credit", status=400)]
    say(page, "Go on")
    expect(page.locator(".note")).to_be_in_viewport()
    say(page, "And then?")
    expect(page.get_by_text("Out of credit")).to_be_in_viewport()
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        assert min(contrast(page, kind) for kind in (".error", ".note", ".trace", ".reply")) > 4.5


@pytest.mark.slow
def test_each_tab_has_its_session_and_any_worker_finds_them(server, serve, browser):
    from playwright.sync_api import expect

    say(one := opened(browser, (served := serve()).link), "First")
    expect(one.locator(".trace")).to_have_count(1)
    two = opened(browser, serve().link)
    expect(two.locator(".said")).to_have_text("First")
    two.get_by_role("button", name="New session").click()
    expect(two.get_by_text("Type a message below")).to_be_visible()
    say(two, "Second")
    expect(two.locator(".trace")).to_have_count(1)
    say(one, "Third")
    expect(one.locator(".trace")).to_have_count(2)
    assert [said(request)[::2] for request in server.requests[1:]] == [
        ["Second"],
        ["First", "Third"],
    ]
    two.get_by_text("Your sessions").click()
    two.get_by_role("link", name="First").click()
    expect(two.locator(".said")).to_have_text(["First", "Third"])

    for old, new, named in [("&user=ada", "", "not whole"), ("key=", "key=x", "key is wrong")]:
        page = opened(browser, served.link.replace(old, new))
        expect(page.get_by_role("alert")).to_contain_text(named)
        expect(page.get_by_role("button", name="Send")).to_be_disabled()

    released = hold(server, "Never seen.")
    say(one, "Last")
    expect(one.get_by_role("button", name="Stop")).to_be_visible()
    served.process.kill()
    expect(one.get_by_role("alert")).to_contain_text("does not answer")
    expect(one.get_by_text("Working…")).to_be_hidden()
    expect(one.get_by_label("Your message")).to_have_value("Last")
    released.set()
